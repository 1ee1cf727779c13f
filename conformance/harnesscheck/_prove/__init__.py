"""Proofs of the spec's decisions, and exhaustive exploration of small models built on them.

Only `solver` imports CrossHair, so the claims can be listed and the models run without it.
"""
