"""What an exploration is: a finite world around a step function, visited state by state."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

S = TypeVar("S", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Move(Generic[S]):
    label: str
    to: S
    optional: bool = False  # it may happen, but the goal must not depend on it


class Model(Protocol[S]):
    def starts(self) -> Iterable[Move[S]]: ...

    def moves(self, state: S) -> Iterable[Move[S]]:
        """Raises `Broken` in a state that must not be reached."""

    def is_goal(self, state: S) -> bool: ...


@dataclass(frozen=True)
class Exploration(Generic[S]):
    name: str
    sentence: str
    rules: tuple[str, ...]
    bounds: str
    model: Model[S]
    on_every_path: bool  # whether the goal must be met on every path, or only stay within reach
