"""What an invariant's monitor is. Each part's own are in its `_invariants.py`.

An invariant is a MUST about harm in the world. Its monitor takes one fact at a time, looks at what
really ran, and knows nothing of the judges: a cancel, a restart or another fault excuses nothing.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from harness_spec._rule import Rule

_Fact = TypeVar("_Fact")


@dataclass(frozen=True, slots=True)
class Breach:
    message: str
    fix: str = ""  # advice for this very case, where the rule's own is too general


class Monitor(ABC, Generic[_Fact]):
    rule: Rule
    exercised: int = 0  # how often the invariant has been put to the test

    @abstractmethod
    def see(self, fact: _Fact) -> Breach | None:
        """The harm that this fact shows, if any. A monitor goes on after a breach."""
