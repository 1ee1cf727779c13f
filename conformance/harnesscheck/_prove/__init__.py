"""Proves the theorems and lemmas of the five parts, and runs their explorations.

Only `solver` and `induction` need CrossHair, so the rest can be listed and explored without it.
"""
