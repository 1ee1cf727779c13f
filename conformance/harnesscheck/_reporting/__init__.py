"""Baselines, and a report's four forms: text, JSON, JUnit and HTML."""
