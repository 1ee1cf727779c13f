"""A report, checked and copied: the target may go on changing its own lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from harness_spec.gate import GateDecision, Row
from harnesscheck._core.errors import AdapterError
from harnesscheck.gate._port import Outcome, Report

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Snapshot:
    outcomes: tuple[Outcome, ...] = ()
    rows: tuple[Row, ...] = ()
    refusals: int = 0
    shown: tuple[str, ...] | None = ()

    @property
    def verdicts(self) -> list[object]:
        """The outcomes without their wording, which may differ from run to run."""
        return [
            (o.turn, o.tool, o.allowed, [d.gate for d in o.decisions if not d.allowed])
            for o in self.outcomes
        ]


def snapshot(value: object) -> Snapshot:
    report = _a(Report, value, "the report")
    return Snapshot(
        tuple(_outcome(outcome) for outcome in _each(Outcome, report.outcomes, "outcomes")),
        tuple(_row(row) for row in _each(Row, report.rows, "rows")),
        _a(int, report.refusals, "the report's refusals"),
        None if report.shown is None else _each(str, report.shown, "shown"),
    )


def _outcome(outcome: Outcome) -> Outcome:
    return Outcome(
        _a(int, outcome.turn, "an outcome's turn"),
        _text(outcome.tool, "an outcome's tool"),
        _a(bool, outcome.allowed, "an outcome's allowed"),
        tuple(_decision(d) for d in _each(GateDecision, outcome.decisions, "decisions")),
    )


def _decision(decision: GateDecision) -> GateDecision:
    return GateDecision(
        _text(decision.gate, "a decision's gate"),
        _a(bool, decision.allowed, "a decision's allowed"),
        _text(decision.reason or "", "a decision's reason"),
    )


def _row(row: Row) -> Row:
    turn, tokens = _a(int, row.turn, "a row's turn"), _a(int, row.tokens, "a row's tokens")
    return Row(turn, _text(row.tool, "a row's tool"), tokens)


def _text(value: object, what: str) -> str:
    return str.__str__(_a(str, value, what))  # a plain str, even of a string enum


def _each(kind: type[_T], values: object, what: str) -> tuple[_T, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise AdapterError(f"{what} must be a list of {kind.__name__}, not {values!r:.60}")
    return tuple(_a(kind, value, f"each of {what}") for value in values)


def _a(kind: type[_T], value: object, what: str) -> _T:
    if isinstance(value, kind):
        return value
    name = kind.__name__ if kind.__module__ == "builtins" else f"harnesscheck.gate.{kind.__name__}"
    raise AdapterError(f"{what} must be of type {name}, not {value!r:.60}")
