"""Adapters for agent frameworks, one module each. Import only the one whose extra you have.

Each has `target_for`, which verifies an agent of your own, and `PROFILES`, the built-in targets.
"""

__all__: list[str] = []
