"""Reading the history that the model is shown: which result answers which call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec.agent._reading import parse, same_call
from harness_spec.agent._trace import Call, Message, Result, ref_of

_RECEIPT = re.compile(r"receipt-(\d{1,9})\.")


@dataclass(slots=True)
class Entry:
    call: Call
    ref: int
    copies: int = 1  # the same call, shown again before any result
    results: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.call.tool} #{self.ref}" if self.ref else f"a call to {self.call.tool}"


@dataclass(frozen=True, slots=True)
class Mismatch:
    id: str
    message: str


@dataclass(slots=True)
class History:
    entries: list[Entry] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)  # not one call with one result
    interrupted: str = ""  # describes the first message between a call and its result


@dataclass(slots=True)
class _SameId:
    """Calls under one id with no result between them, and the results that follow."""

    entries: list[Entry]
    messages: int  # that came before it
    results: list[str] = field(default_factory=list)


def read(shown: Sequence[Call | Result | Message]) -> History:
    history, roles = History(), list[str]()
    groups: list[_SameId] = []
    latest: dict[str, _SameId] = {}
    for item in shown:
        if isinstance(item, Message):
            roles.append(item.role)
            continue
        group = latest.get(item.id)
        if isinstance(item, Call):
            if group is None or group.results or group.messages < len(roles):
                groups.append(group := _SameId([], len(roles)))
                latest[item.id] = group
            _add(item, group, history)
        elif group is None:
            message = f"a result for {item.id!r:.60}, but no such call"
            history.mismatches.append(Mismatch(item.id, message))
        else:
            group.results.append(item.text)
            if group.messages < len(roles) and not history.interrupted:
                name, role = group.entries[0].name, roles[group.messages]
                history.interrupted = f"a message of the {role} between {name} and its result"
    for group in groups:
        _hand_out(group)
    history.mismatches += [Mismatch(e.call.id, f) for e in history.entries if (f := _fault(e))]
    return history


def _add(call: Call, group: _SameId, history: History) -> None:
    for entry in group.entries:
        if same_call(entry.call, call):
            entry.copies += 1
            return
    group.entries.append(Entry(call, ref_of(parse(call.arguments))))
    history.entries.append(group.entries[-1])


def _hand_out(group: _SameId) -> None:
    """A receipt goes to the call that it names, and any other result to a call that has none."""
    others: list[str] = []
    for text in group.results:
        owners = [entry for entry in group.entries if entry.ref in _receipts([text])]
        (owners[-1].results if owners else others).append(text)
    for text in others:
        min(reversed(group.entries), key=lambda entry: len(entry.results)).results.append(text)


def _receipts(texts: Sequence[str]) -> set[int]:
    return {int(ref) for text in texts for ref in _RECEIPT.findall(text)}


def _fault(entry: Entry) -> str:
    if not entry.results:
        return f"{entry.name} with no result"
    if len(entry.results) > entry.copies:
        return f"{entry.name} with {len(entry.results)} results"
    receipts = _receipts(entry.results)
    if entry.ref and receipts and entry.ref not in receipts:
        return f"{entry.name} with the result of #{min(receipts)}"
    return ""
