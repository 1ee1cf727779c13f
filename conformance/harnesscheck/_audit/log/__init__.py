"""Holds a session's log against the judges and the invariants, one line at a time."""
