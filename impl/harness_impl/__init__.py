"""The reference harness: the spec's decisions, with time, tasks and files added."""
