"""What every layer shares: `Part`, `Scenario`, errors and files."""
