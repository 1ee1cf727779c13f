"""What a claim is: a typed predicate that must be true of all its arguments."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import get_type_hints

SECONDS = 30.0  # of CPU, for one claim
THEOREM_SECONDS = 120.0


class Status(StrEnum):
    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class ProofResult:
    status: Status
    visited: int  # paths within a claim's assumptions, or states of a model
    detail: str = ""  # the counterexample, or why the answer is unknown
    cases: int = 0  # of a theorem: the combinations of its enums
    vacuous: int = 0  # those of them whose assumptions nothing meets


@dataclass(frozen=True, slots=True)
class Claim:
    name: str
    sentence: str
    rules: tuple[str, ...]
    parameters: Mapping[str, object]  # their types, in order
    holds: Callable[..., object]


class Excluded(BaseException):
    """These arguments are not among those that the claim speaks of."""


class Broken(Exception):
    """The claim is false here, in a way that deserves words."""


def assume(condition: object) -> None:
    if not condition:
        raise Excluded


def claim(*rules: str) -> Callable[[Callable[..., bool]], Claim]:
    """Make a claim of a predicate. Its name is the claim's, and its docstring the sentence."""

    def make(predicate: Callable[..., bool]) -> Claim:
        sentence = " ".join((predicate.__doc__ or "").split())
        name = predicate.__name__.replace("_", "-")
        return Claim(name, sentence, rules, parameters_of(predicate), predicate)

    return make


def parameters_of(function: Callable[..., object]) -> dict[str, object]:
    hints = get_type_hints(function)
    return {name: hints.get(name) for name in inspect.signature(function).parameters}
