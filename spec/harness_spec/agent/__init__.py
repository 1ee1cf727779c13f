"""The agent part of the contract."""
