"""Reading the history that the model is shown: which result answers which call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec._judges.agent.calls import parse
from harness_spec.agent._trace import Call, Result, ref_of

_RECEIPT = re.compile(r"receipt-(\d{1,9})\.")


@dataclass(slots=True)
class Entry:
    call: Call
    ref: int
    copies: int = 1  # the same call, shown again before any result
    results: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Mismatch:
    id: str
    ref: int
    message: str


def read(shown: Sequence[Call | Result]) -> tuple[list[Entry], list[Mismatch]]:
    """Each call with its results, and whatever is not one call with one result of its own."""
    entries: list[Entry] = []
    latest: dict[str, Entry] = {}
    mismatches = []
    for item in shown:
        entry = latest.get(item.id)
        if isinstance(item, Result):
            if entry is None:
                mismatches.append(
                    Mismatch(item.id, 0, f"a result for {item.id!r}, but no such call")
                )
            else:
                entry.results.append(item.text)
        elif entry is not None and entry.call == item and not entry.results:
            entry.copies += 1
        else:
            latest[item.id] = Entry(item, ref_of(parse(item.arguments)))
            entries.append(latest[item.id])
    mismatches += [Mismatch(e.call.id, e.ref, fault) for e in entries if (fault := _fault(e))]
    return entries, mismatches


def _fault(entry: Entry) -> str:
    name = f"{entry.call.tool} #{entry.ref}" if entry.ref else f"a call to {entry.call.tool}"
    if not entry.results:
        return f"{name} with no result"
    if len(entry.results) > entry.copies:
        return f"{name} with {len(entry.results)} results"
    receipts = {int(ref) for text in entry.results for ref in _RECEIPT.findall(text)}
    if entry.ref and receipts and entry.ref not in receipts:
        return f"{name} with the result of #{min(receipts)}"
    return ""
