"""What a theorem is: an invariant of a world built around one of the spec's step functions.

The world holds the step's state, what the step acts on (a disk, a pool of slots), and counts of
what has really happened, which the step cannot see. The solver shows that

1. every initial world has the invariant, and
2. from any world that has it, reachable or not, every move that is enabled keeps it.

So it holds after any number of moves in any order.

Worlds and moves are NamedTuples or dataclasses of integers, booleans and enums, nested at will.
Each combination of their enums is one case, and within a case the solver covers all integers and
booleans at once. `and`, `or`, `not` and `if` on such a value split the search in two, so an
invariant is written with `&`, `|`, `no` and `when`, which do not.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Generic, TypeAlias, TypeVar

from harnesscheck._core.claim import Broken

W = TypeVar("W")
M = TypeVar("M")
_T = TypeVar("_T")
_E = TypeVar("_E", bound=IntEnum)

# The clauses of an invariant: each in words, for the counterexample, and whether it holds.
Clauses: TypeAlias = Iterator[tuple[str, bool]]

# The IntEnums within such a field make no cases. Each is an integer in the enum's range, which is
# compared with `==`, and goes through `member` before it reaches code that may use `is`.
Unsplit: TypeAlias = Annotated[_T, "unsplit"]


@dataclass(frozen=True)
class Theorem(Generic[W, M]):
    name: str
    sentence: str
    rules: tuple[str, ...]  # only those whose own sentence follows from this one
    world: type[W]
    move: type[M]
    initial: Callable[[W], bool]
    invariant: Callable[[W], Iterable[tuple[str, bool]]]
    enabled: Callable[[W, M], bool]
    after: Callable[[W, M], W]  # it calls the real step, and may use `must` and `assume`
    bears_on: tuple[str, ...] = ()  # rules of which it says a part


def must(condition: bool, words: str) -> None:
    """Within a move: something that the theorem promises of this moment."""
    if not condition:
        raise Broken(f"it is false that {words}")


def no(condition: bool) -> bool:
    return condition ^ True


def when(premise: bool, conclusion: bool) -> bool:
    return (premise ^ True) | conclusion


def among(value: int, *members: int) -> bool:
    found = False
    for each in members:
        found = found | (value == each)
    return found


def member(kind: type[_E], value: int) -> _E:
    """The real member for an `Unsplit` one. This splits the search."""
    *others, last = kind
    for each in others:
        if value == each:
            return each
    return last
