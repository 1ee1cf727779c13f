"""Plans a search, and collects its verdicts."""
