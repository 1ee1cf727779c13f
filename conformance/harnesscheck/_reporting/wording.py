"""Sentences that every form of the report shares."""

from harness_spec import Level
from harnesscheck._core.text import plural
from harnesscheck._verify.report import Bearing, PartReport, Report, Verdict, bearing, exit_status

INTERRUPTED = "INTERRUPTED: this report is partial"
NOTHING_JUDGED = "no rule could be judged"
MEND_BASELINE = "if that is as it should be, run verify with --write-baseline"


def settings(report: Report) -> str:
    return f"spec {report.spec}, effort {report.effort}, seed {report.seed}"


def counts(part: PartReport) -> str:
    return ", ".join(
        f"{part.counts[verdict]} {'hold' if verdict is Verdict.HOLDS else verdict}"
        for verdict in Verdict
        if part.counts[verdict]
    )


def standing(part: PartReport, spec: str) -> str:
    if any(r.verdict is Verdict.VIOLATED and r.rule.level is Level.MUST for r in part.rules):
        return "not conformant"
    return "conformant" if part.conformant(spec) else "not shown to conform"


def search(part: PartReport) -> str:
    fixed, enumerated, generated = (
        part.scenarios.get(method, 0) for method in ("fixed", "enumerated", "generated")
    )
    schedules = f"all {enumerated:,} schedules to depth {part.depth}, " if part.depth else ""
    return f"{plural(fixed, 'fixed case')}, {schedules}{generated:,} generated"


def features(part: PartReport) -> str:
    return ", ".join(sorted(part.offer.features) if part.offer else ()) or "none"


def conclusion(report: Report, strict: bool) -> str:
    """What the exit status says, and why."""
    if report.interrupted:
        return INTERRUPTED
    by = {b: [r for r in report.rules if bearing(r, report, strict) is b] for b in Bearing}
    violated = sum(r.verdict is Verdict.VIOLATED for r in by[Bearing.FAILS])
    known = sum(bool(r.known) for r in by[Bearing.TOLERATED])
    broken = "violated rule" if strict else "violated MUST"
    causes = {
        broken if report.baseline_faults is None else "new violation": violated,
        "unsupported MUST": len(by[Bearing.FAILS]) - violated,
        "baseline fault": len(report.baseline_faults or ()),
        "inconclusive MUST": len(by[Bearing.UNDECIDED]),
        "violated SHOULD": len(by[Bearing.TOLERATED]) - known,
        "known violation": known,
    }
    listed = ", ".join(plural(count, noun) for noun, count in causes.items() if count)
    match exit_status(report, strict):
        case 0:
            return f"passed, with {listed}" if listed else "passed"
        case 1:
            return f"failed: {listed}"
    return f"undecided: {listed or NOTHING_JUDGED}"
