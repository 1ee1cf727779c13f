"""The judge of one file that was read.

Whether a kind of record is rejected is judged on files of one line, where the verdict cannot be
mistaken. What goes wrong only beside a bad line is a fault of isolation.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from harness_spec._json import JsonObject, canonical
from harness_spec._judges.blame import Judgement
from harness_spec._judges.task.unspecified import is_plain, record_is_open
from harness_spec._rule import Rule
from harness_spec.task import _rules as rules
from harness_spec.task._line import TOO_DEEP, parse
from harness_spec.task._record import faults, quote
from harness_spec.task._trace import WasRead, text_of
from harness_spec.task._values import OPTIONAL, Fault, Task

_ISOLATED = rules.BAD_LINE_ISOLATED


@dataclass(frozen=True, slots=True)
class _Line:
    number: int
    record: JsonObject  # empty if the line holds none
    fault: Fault | None  # the first
    is_open: bool

    @property
    def id(self) -> str:
        return canonical(self.record.get("task_id"))

    @property
    def protected_by(self) -> Rule:
        """The rule that says a line without a fault is to be accepted."""
        return rules.VALID_ACCEPTED if is_plain(cast(Task, self.record)) else rules.FIELD_VALUES


class _File:
    """What holds of the whole file is worked out once, as it may have many thousand lines."""

    def __init__(
        self, judgement: Judgement, at: int, fact: WasRead, raised: bool, lines: Sequence[_Line]
    ) -> None:
        self.judgement, self.at, self.fact, self.raised = judgement, at, fact, raised
        self.lines, self._bad_lines = lines, set(fact.bad_lines)
        self._by_id: defaultdict[str, list[_Line]] = defaultdict(list)
        self._copies: defaultdict[str, list[JsonObject]] = defaultdict(list)
        for line in lines:
            self._by_id[line.id].append(line)
        for record in fact.accepted:
            self._copies[_id(record)].append(record)
        self._doubtful = {
            line.number
            for line in lines
            if line.fault or line.is_open or line.protected_by is rules.FIELD_VALUES
        }
        # A bad line that was not reported answers for itself, and may be among the accepted.
        self._fit = sum(n.is_open or not n.fault or n.number not in self._bad_lines for n in lines)

    def judge(self, earlier_ids: set[str]) -> None:
        for line in self.lines:
            same_id = self._by_id[line.id]
            if line.is_open:
                continue
            if line.fault and len(self.lines) == 1:
                self._bad_alone(line.fault)
            elif line.fault:
                self._bad_among_others(line.number, line.fault)
            elif line.id in earlier_ids or any(n.fault or n.is_open for n in same_id):
                continue
            elif len(same_id) == 1:
                self._valid(line)
            elif line is same_id[0]:
                self._repeated(same_id)

    def _valid(self, line: _Line) -> None:
        doubtful_others = len(self._doubtful) - (line.number in self._doubtful)
        beside_bad_line = len(self._by_id) < len(self.lines) or doubtful_others > 0
        copies = self._copies[line.id]
        change = _change(line.record, copies[0]) if copies else "it was not accepted"
        if not change and beside_bad_line and line.number in self._bad_lines:
            change = "it was reported as bad"
        message = f"line {line.number} is valid, but {change}"
        within = [_ISOLATED] if beside_bad_line else []
        self.judgement.check(line.protected_by, not change, self.at, message, within=within)

    def _bad_alone(self, fault: Fault) -> None:
        message = f"accepted, though {_words(fault)}"
        if self.judgement.check(fault.rule, not self.fact.accepted, self.at, message):
            self._reported([1], fault.message)

    def _bad_among_others(self, number: int, fault: Fault) -> None:
        self.judgement.exercised[_ISOLATED.id] += 1
        reported = number in self._bad_lines
        outcome = "a bad line was accepted" if reported else f"line {number} was not reported"
        holds = reported and len(self.fact.accepted) <= self._fit
        message = f"{outcome}, though {_words(fault)}"
        self.judgement.check(fault.rule, holds, self.at, message, within=[_ISOLATED])

    def _repeated(self, same_id: Sequence[_Line]) -> None:
        name = same_id[0].id
        copies = len(self._copies[name])
        message = f"{copies} records with the id {name} were accepted"
        if not self.judgement.check(rules.UNIQUE_IDS, copies <= 1, self.at, message):
            return
        if copies and not self.fact.bad_lines:
            message = f"one record with the id {name} displaced the other, and nothing was reported"
            self.judgement.check(rules.UNIQUE_IDS, False, self.at, message, unless=[_ISOLATED])
        elif copies or self.raised:
            self._reported([line.number for line in same_id], f"the id {name} is repeated")

    def _reported(self, numbers: Sequence[int], why: str) -> None:
        reported = any(number in self.fact.bad_lines for number in numbers)
        message = f"line {numbers[-1]} was not reported by its number: {why}"
        self.judgement.check(_ISOLATED, reported, self.at, message)


def judge_file(judgement: Judgement, at: int, fact: WasRead, raised: bool, ids: set[str]) -> None:
    """`ids` holds those of the earlier files, and gains this one's."""
    lines = [_line(number, text_of(line)) for number, line in enumerate(fact.lines, 1)]
    _File(judgement, at, fact, raised, lines).judge(ids)
    ids.update(line.id for line in lines)


def _line(number: int, text: str) -> _Line:
    record = parse(text)
    if isinstance(record, Fault):
        # The contract speaks neither of blank lines nor of how deep a record may be.
        is_open = not text.strip() or text[0] == "\ufeff"
        return _Line(number, {}, record, is_open or (record is TOO_DEEP and "task_id" in text))
    return _Line(number, record, next(iter(faults(record)), None), record_is_open(record))


def _id(record: JsonObject) -> str:
    return canonical(record.get("task_id"))


def _change(given: JsonObject, kept: JsonObject) -> str:
    for name in (*given, *kept):
        if name in OPTIONAL and not given.get(name) and kept.get(name) in (None, [], {}):
            continue
        if name not in given or name not in kept:
            return f"it came back {'with' if name in kept else 'without'} the field {quote(name)}"
        if canonical(given[name]) != canonical(kept[name]):
            return f"its {name} came back as {quote(kept[name])}"
    return ""


def _words(fault: Fault) -> str:
    return f"{fault.message} ({fault.field})" if fault.field else fault.message
