"""Sentences that every form of the report shares."""

from collections import Counter
from collections.abc import Iterator

from harness_spec import RULES, VERSION, Level, Rule
from harnesscheck._core.text import plural
from harnesscheck._reporting.violations import ViolationGroup, grouped
from harnesscheck._verify.report import (
    Bearing,
    PartReport,
    Report,
    Verdict,
    bearing,
    exit_status,
    fails_on_should,
    rules_of,
)

INTERRUPTED = "INTERRUPTED: this report is partial"
NOTHING_JUDGED = "no rule could be judged"
PLACEHOLDER = "not yet looked into"  # how the reason of a new baseline entry begins
MEND_BASELINE = "if that is as it should be, run verify with --write-baseline"


def settings(report: Report) -> str:
    return f"spec {report.spec}, effort {report.effort}, seed {report.seed}"


def counts(part: PartReport) -> str:
    return counted(part.counts)


def counted(verdicts: Counter[Verdict]) -> str:
    return ", ".join(
        f"{verdicts[verdict]} {'hold' if verdict is Verdict.HOLDS else verdict}"
        for verdict in Verdict
        if verdicts[verdict]
    )


def standing(part: PartReport, spec: str) -> str:
    if any(r.verdict is Verdict.VIOLATED and r.rule.level is Level.MUST for r in part.rules):
        return "not conformant"
    if part.conformant(spec):
        return "conformant"
    holding = {result.rule for result in part.rules if result.verdict is Verdict.HOLDS}
    open_musts = [
        r for r in rules_of(part.name, spec) if r.level is Level.MUST and r not in holding
    ]
    return f"{plural(len(open_musts), 'MUST')} not judged"


def search(part: PartReport) -> str:
    fixed, enumerated, generated = (
        part.scenarios.get(method, 0) for method in ("fixed", "enumerated", "generated")
    )
    schedules = f"all {enumerated:,} schedules to depth {part.depth}, " if part.depth else ""
    return f"{plural(fixed, 'fixed case')}, {schedules}{generated:,} generated"


def unreached(part: PartReport) -> str:
    return f"never reached in your code: {plural(len(part.unreached), 'line')}"


def features(part: PartReport) -> str:
    return ", ".join(sorted(part.offer.features) if part.offer else ()) or "none"


def conclusion(report: Report, strict: bool) -> str:
    """What the exit status says, and why."""
    if report.interrupted:
        return INTERRUPTED
    by = {b: [r for r in report.rules if bearing(r, report, strict) is b] for b in Bearing}
    violated = sum(r.verdict is Verdict.VIOLATED for r in by[Bearing.FAILS])
    known = sum(bool(r.known) for r in by[Bearing.TOLERATED])
    broken = "violated rule" if fails_on_should(report, strict) else "violated MUST"
    causes = {
        broken if report.baseline_faults is None else "new violation": violated,
        "unsupported MUST": len(by[Bearing.FAILS]) - violated,
        "baseline fault": len(report.baseline_faults or ()),
        "inconclusive MUST": len(by[Bearing.UNDECIDED]),
        "violated SHOULD": len(by[Bearing.TOLERATED]) - known,
        "known violation": known,
    }
    phrases = [plural(count, noun) for noun, count in causes.items() if count]
    listed = ", ".join(phrases)
    match exit_status(report, strict):
        case 0:
            if left := _unjudged(report):
                phrases.append(f"{plural(len(left), 'rule')} not judged")
            return f"passed, with {', '.join(phrases)}" if phrases else "passed"
        case 1:
            return f"failed: {listed}"
    return f"undecided: {listed or NOTHING_JUDGED}"


def violations(report: Report) -> list[ViolationGroup]:
    """Those that the baseline does not know, worst first."""
    return grouped(r.counterexample for r in report.rules if r.counterexample and not r.known)


def gaps(report: Report) -> Iterator[str]:
    """What this run cannot speak for, and the step that would close the most of it."""
    results = [result for part in report.offered for result in part.rules]
    unsupported = [result.rule for result in results if result.verdict is Verdict.UNSUPPORTED]
    declared = {part.name: part.offer.features for part in report.parts if part.offer}
    variants = {p.name: p.offer.variant for p in report.parts if p.offer and p.offer.variant}
    free = (rule for rule in unsupported if rule.part not in variants)  # to declare a feature
    lacking = (rule for rule in free if not rule.applies_to(declared[rule.part]))
    gains = Counter((rule.part, feature) for rule in lacking for feature in rule.needs)
    if unsupported:
        yield plural(len(unsupported), "unsupported rule") + "".join(
            f"; the {part} feature {feature!r} would add the most ({gain})"
            for (part, feature), gain in gains.most_common(1)
        )
    yield from (gap for variant in variants.values() for gap in variant.gaps)
    yield from (gap for part in report.parts if part.offer for gap in part.offer.gaps)
    if doubtful := sum(result.verdict is Verdict.INCONCLUSIVE for result in results):
        yield f"{plural(doubtful, 'inconclusive rule')}"
    in_spec = {rule for part in report.offered for rule in rules_of(part.name, report.spec)}
    if left_out := in_spec - {result.rule for result in results}:
        yield f"{plural(len(left_out), 'rule')} not asked for"
    if newer := {r for part in report.offered for r in rules_of(part.name, VERSION)} - in_spec:
        yield f"{plural(len(newer), 'rule')} newer than spec {report.spec}"
    if absent := [part.name for part in report.parts if part.offer is None]:
        yield f"the parts that the target lacks: {', '.join(absent)}"


def warnings(report: Report) -> Iterator[str]:
    for result in report.rules:
        if result.known.startswith(PLACEHOLDER):
            yield f"the baseline lets {result.rule.id} pass with no reason of yours: write one"
    for rule in (rule for part in report.parts for rule in part.unasked):
        yield f"{rule} was left out of this run, but a scenario failed it: {RULES[rule].harm}"


def _unjudged(report: Report) -> list[Rule]:
    judged = {r.rule for r in report.rules if r.verdict in (Verdict.HOLDS, Verdict.VIOLATED)}
    rules = (rule for part in report.offered for rule in rules_of(part.name, report.spec))
    return [rule for rule in rules if rule not in judged]
