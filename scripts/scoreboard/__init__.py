"""The scoreboard. `python -m scripts.scoreboard --help` says how it is made."""
