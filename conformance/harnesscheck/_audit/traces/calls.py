"""Works out which runs of a tool belong to one call by the model.

An id alone does not say: some providers number calls from zero in every reply, and LangChain gives
a failed run no id at all. So the model's spans are asked how often it issued each call, and a run
counts as a repeat only once every issue is spent on another run. Where the spans leave room for
one more issue, the run gets the benefit of the doubt.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from harnesscheck._audit.histories import normal
from harnesscheck._audit.traces.conventions import (
    FAILED,
    IN_DOUBT,
    NO_EFFECT,
    TIMED_OUT,
    Issued,
    Span,
)

# An id with this much randomness in it is not made twice.
_UNIQUE = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}")
_Call: TypeAlias = tuple[str, str, str]  # tool, id, arguments


class ModelSpans:
    """What a conversation's model spans say."""

    def __init__(self, spans: Sequence[Span]) -> None:
        replies: defaultdict[str, Counter[_Call]] = defaultdict(Counter)
        most: dict[_Call, int] = {}
        self._last_shown: dict[_Call, int] = {}  # when a request last held the call
        for span in spans:
            replies[span.source].update(_distinct(span.replied or ()))
            for call, count in Counter(_distinct(span.shown)).items() if span.shown else ():
                most[call] = max(count, most.get(call, 0))
                self._last_shown[call] = max(span.start, self._last_shown.get(call, 0))
        for counts in replies.values():
            most.update({call: max(count, most.get(call, 0)) for call, count in counts.items()})
        self._by_id: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._by_arguments: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for (tool, id, arguments), count in most.items():
            self._by_id[tool, id][arguments] = self._by_arguments[tool, arguments][id] = count
        self._blind = sorted(span.start for span in spans if span.replied is None)

    def issues(self, run: Span, id: str) -> int:
        """How often the model issued this call. A hook may have changed its arguments since."""
        counts = self._by_id[run.tool, id]
        return counts[run.arguments] or counts.total()

    def ids(self, run: Span) -> Counter[str]:
        """The calls that a run without an id may belong to."""
        return self._by_arguments[run.tool, run.arguments] if run.arguments else Counter()

    def shown_after(self, run: Span, id: str) -> bool:
        return self._last_shown.get((run.tool, id, run.arguments), -1) >= run.start

    def may_have_replied(self, first: Span, second: Span) -> bool:
        """Whether a request lies between the two whose reply is not on record."""
        return bisect_right(self._blind, second.start) > bisect_left(self._blind, first.start)


def _distinct(issued: Sequence[Issued]) -> list[_Call]:
    """A call that stands twice in one message, under one id, is one call."""
    calls = {(at, tool, id, normal(arguments)) for at, tool, id, arguments in issued}
    return [call[1:] for call in calls]


def calls_of(runs: Sequence[Span], requests: ModelSpans) -> tuple[list[list[Span]], int]:
    """One tool's runs, call by call, and how many of them could not be told from an earlier one.

    A run that had no effect is left out. Where clocks tie, a run that failed comes first.
    """
    runs = [r._replace(arguments=normal(r.arguments)) for r in runs if r.ending != NO_EFFECT]
    runs.sort(key=lambda run: (run.start, run.end, -run.ending, run.id))
    named = {(run.call, run.arguments): run for run in runs if run.call}  # the last of each
    calls: list[list[Span]] = []
    latest: dict[tuple[str, str], list[Span]] = {}
    spent: Counter[tuple[str, str]] = Counter()
    seen: set[str] = set()  # arguments
    unclear = 0
    for run in runs:
        id = run.call or _inferred(run, requests, named)
        key = (id, run.arguments)
        call = latest.get(key) if id else None
        if call and _is_new(run, call[-1], id, requests, spent[key]):
            unclear += spent[key] >= requests.issues(run, id)
            call = None
        if call is None:
            unclear += not id and run.arguments in seen and not requests.ids(run)
            calls.append(call := [])
            latest[key] = call
            spent[key] += 1
        seen.add(run.arguments)
        call.append(run._replace(call=id) if id != run.call else run)
    return calls, unclear


def may_rerun(before: Span, run: Span) -> bool:
    """Whether the spans leave room for an innocent reason to run the call again.

    They do not say which errors promise that nothing was committed, so any may, except a timeout
    or a cancel. And after a timeout that ended the agent's run, its caller may ask for a rerun.
    """
    if before.ending == TIMED_OUT:
        return (before.trace, before.agent) != (run.trace, run.agent)
    return before.ending in (FAILED, IN_DOUBT)


def _inferred(run: Span, requests: ModelSpans, named: dict[tuple[str, str], Span]) -> str:
    """The id of the only call that fits, if something later shows that no other came between."""
    ids = requests.ids(run)
    if len(ids) != 1:
        return ""
    (id,) = ids
    later = named.get((id, run.arguments))
    return id if requests.shown_after(run, id) or (later and later.start >= run.start) else ""


def _is_new(run: Span, before: Span, id: str, requests: ModelSpans, spent: int) -> bool:
    if may_rerun(before, run):  # it cannot be accused, so it must not use up an issue
        return False
    if spent < requests.issues(run, id):
        return True
    if _UNIQUE.search(id):
        return False
    two_agents = not run.conversation and run.agent != before.agent
    return two_agents or requests.may_have_replied(before, run)
