"""The report for a terminal, 80 columns wide."""

import math
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from unicodedata import east_asian_width

from harness_spec import Rule
from harness_spec._internal import Finding
from harnesscheck._core.part import Timeline
from harnesscheck._core.text import plural, printable
from harnesscheck._reporting import wording
from harnesscheck._reporting.saved import Files, lost_name
from harnesscheck._reporting.terminal import WIDTH, paint
from harnesscheck._reporting.violations import ViolationGroup, harms
from harnesscheck._search.shrink import Counterexample
from harnesscheck._verify.report import PartReport, Report, RuleReport, Verdict, exit_status

_UNREACHED_SHOWN = 5
_COLOURS = {
    Verdict.HOLDS: "green",
    Verdict.VIOLATED: "red",
    Verdict.UNSUPPORTED: "dim",
    Verdict.INCONCLUSIVE: "yellow",
}
_LAST_LINES = 40


def as_text(
    report: Report, files: Files, colour: bool, strict: bool = False, *, fold: bool = False
) -> Iterator[str]:
    """Verdicts first, then what needs acting on, then the summary: the eye lands at the end.

    With `fold`, rules that hold or are unsupported are only counted.
    """
    quiet = (Verdict.HOLDS, Verdict.UNSUPPORTED) if fold else ()
    results = [result for part in report.offered for result in part.rules]
    if folded := Counter(result.verdict for result in results if result.verdict in quiet):
        yield paint(f"{wording.counted(folded)} (--verbose lists them)", "dim", colour)
    for result in results:
        if result.verdict not in quiet and (result.counterexample is None or result.known):
            yield from _verdict(result, colour)
    found = wording.violations(report)
    for one in reversed(found):  # the worst last, next to the summary
        yield ""
        yield from violations(one, colour)
        yield from _replay(files.replay(one.rules[0].id))
    for part in report.offered:
        yield from _lost(part, files, colour)
    if report.baseline_faults:
        yield ""
        yield from baseline_faults(report, colour)
    yield ""
    # Named, since a run that has fallen back on the reference would look like any other pass.
    yield from wrap(f"target: {report.target} ({wording.settings(report)})", indent=4)
    for part in report.offered:
        yield from _summary(part, report.spec)
    for number, gap in enumerate(wording.gaps(report)):
        yield from wrap(gap, " " * 12 if number else "not judged: ")
    yield from (paint(line, "yellow", colour) for line in warnings(report))
    tone = {0: "green", 1: "red"}.get(exit_status(report, strict), "yellow")
    for line in wrap(wording.conclusion(report, strict), indent=4):
        yield paint(line, tone, colour)
    for harm in harms(found):
        yield from (paint(line, "bold", colour) for line in wrap(harm, "  - "))


def warnings(report: Report) -> Iterator[str]:
    for warning in wording.warnings(report):
        yield from wrap(warning, "warning: ")


def account(result: RuleReport, part: PartReport, files: Files) -> Iterator[str]:
    """All that is known of one rule, for a test's failure text."""
    if result.counterexample is None:
        yield from _verdict(result, False)
    else:
        yield from violation(result.counterexample, False)
        yield from _replay(files.replay(result.rule.id))
    if result.verdict is Verdict.INCONCLUSIVE:
        yield from _lost(part, files, False)


def baseline_faults(report: Report, colour: bool) -> Iterator[str]:
    yield paint("the baseline does not fit the target", "red", colour)
    for fault in report.baseline_faults or ():
        yield from wrap(fault, "    - ")
    yield from wrap(wording.MEND_BASELINE, "    ")


def violation(found: Counterexample, colour: bool) -> Iterator[str]:
    return violations(ViolationGroup((found,)), colour)


def violations(found: ViolationGroup, colour: bool) -> Iterator[str]:
    for rule in found.rules:
        yield heading(Verdict.VIOLATED, rule, colour)
        yield from wrap(rule.sentence, "    ")
    yield from timeline_lines(found.timeline, found.findings, colour)
    for number, place in enumerate(found.origin):
        yield from wrap(str(place), " " * 12 if number else "    from    ", indent=14)
    for fix in found.fixes:
        yield from wrap(fix, "    fix     ")


def heading(verdict: Verdict, rule: Rule, colour: bool) -> str:
    return f"{paint(f'{verdict:<12}', _COLOURS[verdict], colour)}  {rule.id} ({rule.level})"


def timeline_lines(
    timeline: Timeline, findings: Sequence[Finding] = (), colour: bool = False
) -> Iterator[str]:
    """Each finding stands under the last line that it knew of."""
    if timeline.premise:
        yield from wrap(timeline.premise, "    with ")
    if len(timeline.lines) > _LAST_LINES:
        yield f"      ({plural(len(timeline.lines) - _LAST_LINES, 'earlier line')} left out)"
    waiting = sorted(findings, key=lambda finding: finding.fact)

    def marks(before: float) -> Iterator[str]:
        while waiting and waiting[0].fact < before:
            for text in wrap(waiting.pop(0).message, "      ^ "):
                yield paint(text, "red", colour)

    for line in timeline.lines[-_LAST_LINES:]:
        yield from marks(line.fact)
        when = "" if line.at_ms is None else f"{line.at_ms / 1000:.2f}s  "
        yield from wrap(line.text, f"{when:>13}" if when else "      ")
    yield from marks(math.inf)


def wrap(text: str, label: str = "", indent: int | None = None) -> list[str]:
    # textwrap counts characters, so each wide one gets a NUL to stand for its second column. One
    # column is kept spare, for a line that ends between the two.
    padded = "".join(c + "\0" if east_asian_width(c) in "WF" else c for c in printable(text))
    lines = textwrap.wrap(
        padded,
        WIDTH - ("\0" in padded),
        initial_indent=label,
        subsequent_indent=" " * (len(label) if indent is None else indent),
        break_on_hyphens=False,
    )
    return [line.replace("\0", "") for line in lines]


def wrap_lines(text: str, label: str) -> Iterator[str]:
    """For a text of several lines, such as a process's last words."""
    for number, line in enumerate(text.split("\n")):
        yield from wrap(line, " " * len(label) if number else label)


def _verdict(result: RuleReport, colour: bool) -> Iterator[str]:
    yield heading(result.verdict, result.rule, colour)
    note = f"known: {result.known}" if result.known else result.reason
    yield from (paint(line, "dim", colour) for line in wrap(note, " " * 16))


def _lost(part: PartReport, files: Files, colour: bool) -> Iterator[str]:
    for number, lost in enumerate(part.lost, 1):
        yield ""
        yield paint("not judged", "yellow", colour) + f"    a scenario of the {part.name} part"
        yield from wrap_lines(lost.reason, "    ")
        yield from _replay(files.replay(lost_name(part.name, number)))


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
    yield from wrap(
        f"{part.name}: {wording.counts(part)}; {wording.standing(part, spec)}", indent=4
    )
    yield from wrap(wording.search(part), "    ")
    yield from wrap(wording.features(part), "    features: ")
    if part.unreached:
        rest = " (--json and --html list all)" if len(part.unreached) > _UNREACHED_SHOWN else ""
        yield from wrap(wording.unreached(part) + rest, "    ")
    for place in part.unreached[:_UNREACHED_SHOWN]:
        yield from wrap(str(place), "      ", indent=8)
