"""The ways to reach a target: in process, or over the wire."""
