"""The conformance suite. Point `harnesscheck verify` at a `Target`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harnesscheck._targets.target import Target

__all__ = ["Target"]


def __getattr__(name: str) -> object:
    # Late, so that `harnesscheck --help` and pytest's start-up pay for none of it.
    if name == "Target":
        from harnesscheck._targets.target import Target

        return Target
    raise AttributeError(f"module 'harnesscheck' has no attribute {name!r}")
