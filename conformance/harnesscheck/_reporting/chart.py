"""A counterexample as a chart: a lane for each actor, a column for each moment.

Columns are moments in order, not equal spans of time: a race has all its moments at 0.00 s.
"""

from collections.abc import Iterator, Sequence

from harnesscheck._core.part import RESTARTED, Line
from harnesscheck._core.text import plural
from harnesscheck._reporting.markup import Markup, tag
from harnesscheck._search.shrink import Counterexample

_MOMENTS = 60
_STYLES = {
    "attempt": "attempt",
    "running": "attempt",
    "back-off": "back-off",
    "timeout": "timeout",
    RESTARTED: "timeout",
}


def chart(found: Counterexample) -> Iterator[Markup]:
    """The timeline ends at the violation, so its last moment is the offending one."""
    lines = found.timeline.lines
    first = max(0, len(lines) - _MOMENTS)
    if first:
        yield tag("p.quiet", f"{plural(first, 'earlier moment')} left out")
    if any(line.lane for line in lines[first:]):
        columns = f"grid-template-columns:max-content repeat({len(lines) - first},minmax(62px,1fr))"
        grid = tag("div.chart", _cells(lines, first), style=columns)
        yield tag(
            "div.scroll", grid, role="img", tabindex="0", aria_label="the list below, by lane"
        )
    yield tag("ol.moments", (_moment(lines, at) for at in range(first, len(lines))))
    for finding in filter(None, (found.finding, found.harm)):
        yield tag("p.finding", finding.message)


def _cells(lines: Sequence[Line], first: int) -> Iterator[Markup]:
    lanes = list(dict.fromkeys(line.lane for line in lines[first:] if line.lane))
    last = len(lines) - 1
    kills = [at for at, line in enumerate(lines) if line.phase == RESTARTED]

    def place(row: int, start: int, end: int) -> str:
        return f"grid-area:{row}/{max(start, first) - first + 2}/auto/{end - first + 2}"

    yield tag("div.pointer", style=f"grid-area:1/{last - first + 2}/{len(lanes) + 2}")
    for at in range(first, len(lines)):
        moved = at == first or lines[at].at_ms != lines[at - 1].at_ms
        label = "▼ here" if at == last else _time(lines[at]) if moved else ""
        yield tag("div.tick" + _blame(lines, at), label, style=place(1, at, at + 1))
    for row, lane in enumerate(lanes, 2):
        yield tag("div.lane", lane, style=f"grid-area:{row}/1")
        own = [at for at, line in enumerate(lines) if line.lane == lane]
        if own[-1] > max(own[0], first):
            yield tag("div.track", style=place(row, own[0], own[-1]))
        for at, following in zip(own, [*own[1:], len(lines)], strict=True):
            line, until = lines[at], min([following, *(kill for kill in kills if kill > at)])
            if line.phase and until > first:
                style = _STYLES.get(line.phase, "waiting")
                yield tag(f"div.bar.{style}", line.phase, style=place(row, at, until))
            if at >= first:
                dot = "div.dot" + _blame(lines, at)
                yield tag(dot, str(at + 1), title=line.text.strip(), style=place(row, at, at + 1))


def _moment(lines: Sequence[Line], at: int) -> Markup:
    line = lines[at]
    cells = tag("span.dot", str(at + 1)), tag("span.when", _time(line)), tag("code", line.text)
    return tag("li" + _blame(lines, at), cells)


def _blame(lines: Sequence[Line], at: int) -> str:
    return ".offending" if at == len(lines) - 1 else ""


def _time(line: Line) -> str:
    return "" if line.at_ms is None else f"{line.at_ms / 1000:.2f}s"
