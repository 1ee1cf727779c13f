"""Keeps a little of each span, on disk if need be, and gives it back a conversation at a time."""

import marshal
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from operator import itemgetter

from harnesscheck._audit.traces.conventions import (
    AGENT,
    CANCELLED,
    MODEL,
    TOOL,
    Span,
    as_span,
)

_BATCH = 5_000
_UNSAID = Span("", "", "")[4:]  # of a span that matters only as a parent


class Groups:
    """Spans by a key. SQLite sorts them in a private temporary file, so memory stays flat."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE span (key, body)")
        self._waiting: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._count = 0

    def add(self, key: str, span: Span) -> None:
        self._waiting[key].append(span[:4] if span.role >= AGENT and not span.ending else span[:])
        self._count += 1
        if self._count % _BATCH == 0:
            self._flush()

    def __iter__(self) -> Iterator[tuple[str, list[Span]]]:
        self._flush()
        rows = self._database.execute("SELECT key, body FROM span ORDER BY key")
        for key, group in groupby(rows, itemgetter(0)):
            spans = [
                as_span(fields if len(fields) > 4 else fields + _UNSAID)
                for _, body in group
                for fields in marshal.loads(body)
            ]
            yield key.decode(errors="surrogatepass"), spans

    def close(self) -> None:
        self._database.close()

    def _flush(self) -> None:
        rows = (
            (key.encode(errors="surrogatepass"), marshal.dumps(spans))
            for key, spans in self._waiting.items()
        )
        self._database.executemany("INSERT INTO span VALUES (?, ?)", rows)
        self._waiting.clear()


def conversations(traces: Iterable[tuple[str, list[Span]]], named: Groups) -> Iterator[list[Span]]:
    """The tool and model spans of each conversation. A trace that names none stands for one."""
    for trace, spans in traces:
        alone = []
        for span in _of_interest(trace, spans):
            if span.conversation:
                named.add(span.conversation, span)
            else:
                alone.append(span)
        if alone:
            yield alone
    for _, spans in named:
        yield spans


def _of_interest(trace: str, spans: list[Span]) -> Iterator[Span]:
    """One span for each run and request, with what the spans above it say of it."""
    by_id = {span.id: span for span in reversed(spans)}  # an export may be repeated
    names = {span.conversation for span in spans} - {""}
    only = names.pop() if len(names) == 1 else ""
    above: dict[str, tuple[str, str, Span | None]] = {}
    cut_off = all(span.ending == CANCELLED for span in spans if not span.parent)
    kept, outer = [], set()
    for span in by_id.values():
        if span.role >= AGENT:
            continue
        conversation, agent, wrapper = above.get(span.parent) or _above(span.parent, by_id, above)
        if wrapper is not None and _wraps(wrapper, span):
            outer.add(wrapper.id)
            span = _merged(wrapper, span)
        conversation = only or span.conversation or conversation
        kept.append(as_span((*span[:2], conversation, *span[3:-3], trace, agent, cut_off)))
    kept = [span for span in kept if span.id not in outer] if outer else kept
    orphans = [span for span in kept if span.parent and span.parent not in by_id]
    return iter(_without_strays(kept, orphans) if orphans else kept)


def _above(
    id: str, by_id: dict[str, Span], known: dict[str, tuple[str, str, Span | None]]
) -> tuple[str, str, Span | None]:
    """From this span upward: the nearest conversation, agent, and tool or model span."""
    path = []
    while id in by_id and id not in known:
        known[id] = ("", "", None)  # so that parents in a circle end the walk
        path.append(by_id[id])
        id = by_id[id].parent
    conversation, agent, wrapper = known.get(id, ("", "", None))
    for span in reversed(path):
        conversation = span.conversation or conversation
        agent = span.id if span.role == AGENT else agent
        wrapper = span if span.role in (TOOL, MODEL) else wrapper
        known[span.id] = conversation, agent, wrapper
    return conversation, agent, wrapper


def _wraps(outer: Span, inner: Span) -> bool:
    same_call = not outer.call or not inner.call or outer.call == inner.call
    return outer is not inner and (outer.role, outer.tool) == (inner.role, inner.tool) and same_call


def _merged(outer: Span, inner: Span) -> Span:
    """The inner span counts, since a retry may happen inside the outer one."""
    if inner.role == TOOL:
        arguments = inner.arguments or outer.arguments
        return inner._replace(call=inner.call or outer.call, arguments=arguments)
    replied = outer.replied if inner.replied is None else inner.replied
    seen = outer if inner.shown is None else inner
    return inner._replace(
        replied=replied, shown=seen.shown, faults=seen.faults, suspects=seen.suspects
    )


def _without_strays(spans: list[Span], orphans: list[Span]) -> list[Span]:
    """A run whose parent is missing may be nested in another record of the same run."""
    records = defaultdict(list)
    for span in spans:
        records[span.tool, span.call].append(span)
    strays: set[str] = set()
    for span in orphans:
        if span.role == TOOL and span.call:
            others = (o for o in records[span.tool, span.call] if o.parent != span.parent)
            if any(
                o.start <= span.start and span.end <= o.end for o in others if o.id not in strays
            ):
                strays.add(span.id)
    return [span for span in spans if span.id not in strays]


def once_each(runs: list[Span]) -> list[Span]:
    """Of one tool's runs: two instrumentations may record each, with no link between the two."""
    sources = {run.source for run in runs}
    if len(sources) < 2:
        return runs
    best = max(sorted(sources), key=lambda s: sum(r.source == s and r.call != "" for r in runs))
    kept = sorted((run for run in runs if run.source == best), key=lambda run: run.start)
    starts, ends = [run.start for run in kept], list(accumulate((run.end for run in kept), max))

    def overlaps(run: Span) -> bool:
        before = bisect_right(starts, run.end)
        return before > 0 and ends[before - 1] >= run.start

    return kept + [run for run in runs if run.source != best and not overlaps(run)]
