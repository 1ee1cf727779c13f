"""The report for a terminal, 80 columns wide."""

import shlex
import textwrap
from collections.abc import Iterator

from harness_spec import Level, Rule
from harnesscheck._output.saved import Files, lost_name
from harnesscheck._part import Story
from harnesscheck._report import PartReport, Report, RuleReport, Verdict
from harnesscheck._shrink import Counterexample
from harnesscheck._terminal import WIDTH, paint
from harnesscheck._text import plural, printable

_COLOURS = {
    Verdict.HOLDS: "green",
    Verdict.VIOLATED: "red",
    Verdict.UNSUPPORTED: "dim",
    Verdict.INCONCLUSIVE: "yellow",
}
_LAST_LINES = 40


def as_text(report: Report, files: Files, colour: bool) -> Iterator[str]:
    """Verdicts first, then what needs acting on, then the summary: the eye lands at the end."""
    offered = [part for part in report.parts if part.offer is not None]
    results = [result for part in offered for result in part.rules]
    for result in results:
        if result.counterexample is None:
            yield from _verdict(result, colour)
    for result in sorted(results, key=lambda result: result.rule.level is Level.MUST):
        if result.counterexample is not None:
            yield ""
            yield from violation(result.rule, result.counterexample, colour)
            yield from _replay(files.replay(result.rule.id))
    for part in offered:
        for number, lost in enumerate(part.lost, 1):
            yield ""
            yield paint("not judged", "yellow", colour) + f"    a {part.name} scenario"
            yield from (line for text in lost.reason.split("\n") for line in wrap(text, "    "))
            yield from _replay(files.replay(lost_name(part.name, number)))
    yield ""
    for part in offered:
        yield from _summary(part, report.spec)
    if absent := [part.name for part in report.parts if part.offer is None]:
        yield from wrap(f"unsupported, as the target has no such part: {', '.join(absent)}")
    if report.interrupted:
        yield paint("INTERRUPTED: this report is partial", "yellow", colour)


def violation(rule: Rule, found: Counterexample, colour: bool) -> Iterator[str]:
    yield heading(Verdict.VIOLATED, rule, colour)
    yield from wrap(rule.sentence, "    ")
    yield from timeline(found.story)
    for line in wrap(found.finding.message, "      ^ "):
        yield paint(line, "red", colour)
    yield from wrap(rule.fix, "    fix     ")


def heading(verdict: Verdict, rule: Rule, colour: bool) -> str:
    return f"{paint(f'{verdict:<12}', _COLOURS[verdict], colour)}  {rule.id} ({rule.level})"


def timeline(story: Story) -> Iterator[str]:
    if story.premise:
        yield from wrap(story.premise, "    with ")
    if len(story.lines) > _LAST_LINES:
        yield f"      ({plural(len(story.lines) - _LAST_LINES, 'earlier line')} left out)"
    for line in story.lines[-_LAST_LINES:]:
        when = "" if line.at_ms is None else f"{line.at_ms / 1000:.2f}s  "
        yield from wrap(line.text, f"{when:>13}" if when else "      ")


def wrap(text: str, label: str = "", indent: int | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * (len(label) if indent is None else indent),
        break_on_hyphens=False,
    )


def _verdict(result: RuleReport, colour: bool) -> Iterator[str]:
    yield heading(result.verdict, result.rule, colour)
    yield from (paint(line, "dim", colour) for line in wrap(result.reason, " " * 16))


def _replay(command: str | None) -> Iterator[str]:
    """Broken only between words, with backslashes, so that it can still be pasted."""
    if command is None:
        return
    line = "    replay "
    for word in map(shlex.quote, shlex.split(command)):
        if len(line) + len(word) + 3 > WIDTH:
            yield line + " \\"
            line = " " * 13
        line += " " + printable(word)
    yield line


def _summary(part: PartReport, spec: str) -> Iterator[str]:
    counts = ", ".join(
        f"{part.counts[verdict]} {'hold' if verdict is Verdict.HOLDS else verdict}"
        for verdict in Verdict
        if part.counts[verdict]
    )
    standing = "conformant" if part.conformant(spec) else "not shown to conform"
    if any(r.verdict is Verdict.VIOLATED and r.rule.level is Level.MUST for r in part.rules):
        standing = "not conformant"
    yield from wrap(f"{part.name}: {counts}; {standing}", indent=4)
    fixed, enumerated, generated = (
        part.scenarios.get(method, 0) for method in ("fixed", "enumerated", "generated")
    )
    schedules = f"all {enumerated:,} schedules to depth {part.depth}, " if part.depth else ""
    yield from wrap(f"{plural(fixed, 'fixed case')}, {schedules}{generated:,} generated", "    ")
    features = sorted(part.offer.features) if part.offer else []
    yield from wrap(", ".join(features) or "none", "    features: ")
