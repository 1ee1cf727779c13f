"""Runs a target in watched child processes, so that its hang or crash is reported."""
