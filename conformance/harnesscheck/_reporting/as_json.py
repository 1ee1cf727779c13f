"""The report that `verify --json` writes. It holds no timings, so equal runs give equal files."""

from harness_spec import JsonObject
from harness_spec._internal import encode
from harnesscheck._reporting import wording
from harnesscheck._reporting.saved import Files, lost_name
from harnesscheck._reporting.violations import fix_of, harms
from harnesscheck._verify.report import PartReport, Report, RuleReport


def as_json(report: Report, files: Files) -> JsonObject:
    return {
        "spec": report.spec,
        "target": report.target,
        "seed": report.seed,
        "effort": report.effort,
        "interrupted": report.interrupted,
        "baseline_faults": report.baseline_faults,
        "harms": tuple(harms(wording.violations(report))),
        "not_judged": tuple(wording.gaps(report)),
        "warnings": tuple(wording.warnings(report)),
        "parts": [_part(part, report.spec, files) for part in report.parts],
        "rules": [_rule(result, files) for result in report.rules],
    }


def _part(part: PartReport, spec: str, files: Files) -> JsonObject:
    lost: list[JsonObject] = [
        {"reason": lost.reason, "scenario": files.paths.get(lost_name(part.name, number))}
        for number, lost in enumerate(part.lost, 1)
    ]
    return {
        "name": part.name,
        "offered": part.offer is not None,
        "features": sorted(part.offer.features) if part.offer else [],
        "conformant": part.conformant(spec),
        "depth": part.depth,
        "scenarios": part.scenarios,
        "steps": part.steps,
        "lost": lost,
        "unreached": encode(part.unreached),
    }


def _rule(result: RuleReport, files: Files) -> JsonObject:
    found = result.counterexample
    return {
        "id": result.rule.id,
        "level": result.rule.level.value,
        "verdict": result.verdict.value,
        "exercised": result.exercised,
        "reason": result.reason,
        "fix": None if found is None else fix_of(found.finding),
        "origin": encode(found.origin if found else ()),
        "fix_first": result.behind,
        "known": result.known or None,
        "counterexample": files.paths.get(result.rule.id),
    }
