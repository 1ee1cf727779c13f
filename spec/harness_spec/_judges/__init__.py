"""The judges: for each part, a pure function from a trace to the rules that it breaks."""
