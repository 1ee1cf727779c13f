"""Known violations. A baseline is a ratchet: it lets them pass, and nothing else get worse."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness_spec import PARTS, RULES, VERSION, Json, JsonObject
from harness_spec._internal import ShapeError
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import read_json, write_json
from harnesscheck._core.scenario_file import Saved, from_json, to_json
from harnesscheck._core.text import did_you_mean
from harnesscheck._isolation.pool import Runner
from harnesscheck._reporting.wording import PLACEHOLDER
from harnesscheck._search.replay import Replay, obstacle
from harnesscheck._search.tally import Lost
from harnesscheck._targets.in_process import GRANTED
from harnesscheck._verify.report import PartReport, Report, RuleReport, Verdict
from harnesscheck._verify.settings import Settings

_TRIES = 3  # a target with threads may pass a scenario once by luck


@dataclass(frozen=True, slots=True)
class KnownViolation:
    reason: str
    saved: Saved


@dataclass(frozen=True, slots=True)
class Baseline:
    features: Mapping[str, frozenset[str]] = field(default_factory=dict)  # of each offered part
    known: Mapping[str, KnownViolation] = field(default_factory=dict)  # by rule id
    strays: tuple[str, ...] = ()  # the ids in entries that name no rule
    from_1_0: bool = False  # written by that release, which did not record its spec


def load(path: str | Path) -> Baseline:
    if not Path(path).exists():
        raise UsageError(f"there is no baseline {path}; make it with --write-baseline")
    try:
        return _parse(read_json(path, "baseline"))
    except ShapeError as error:
        raise UsageError(f"{path} is not a valid baseline: {error}") from None


def save(path: str | Path, baseline: Baseline) -> None:
    known: list[JsonObject] = [
        {"rule": rule, "reason": entry.reason, **to_json(entry.saved)}
        for rule, entry in sorted(baseline.known.items())
    ]
    features = {p: sorted(baseline.features[p]) for p in PARTS if p in baseline.features}
    write_json(path, {"spec": VERSION, "features": features, "known": known})


def find_stale(baseline: Baseline, runner: Runner, settings: Settings) -> dict[str, str]:
    """Of the rules asked for, those whose entry is stale, each with the reason."""
    stale = {}
    for rule, entry in baseline.known.items():
        saved = entry.saved
        if RULES[rule] in settings.rules_of(saved.part):
            why = obstacle(saved, runner.offers.get(saved.part))
            if why or _passes(runner, saved):
                stale[rule] = why or "its scenario no longer breaks the rule"
    return stale


def applied(baseline: Baseline, stale: Mapping[str, str], report: Report) -> Report:
    """The report, with its known violations marked and the baseline's own faults listed."""

    # What the suite itself has taken back is no fault of the user's.
    excused = {part.name for part in report.parts if _taken_back(baseline, part)}
    stale = {rule: why for rule, why in stale.items() if RULES[rule].part not in excused}

    def marked(result: RuleReport) -> RuleReport:
        entry = baseline.known.get(result.rule.id)
        if entry is None or result.rule.id in stale or result.verdict is not Verdict.VIOLATED:
            return result
        return replace(result, known=entry.reason)

    faults = [f"the entry {r!r} names no rule{did_you_mean(r, RULES)}" for r in baseline.strays]
    faults += [f"the entry for {rule} is stale: {why}" for rule, why in stale.items()]
    faults += [fault for part in report.parts for fault in _withdrawn(baseline, part)]
    parts = tuple(replace(part, rules=tuple(map(marked, part.rules))) for part in report.parts)
    return replace(report, parts=parts, baseline_faults=tuple(faults))


def renewed(old: Baseline, stale: Collection[str], report: Report) -> Baseline:
    """What the report found. Reasons are kept, and so is all that the run did not look at."""
    features = dict(old.features)
    for part in report.parts:
        features.pop(part.name, None)
        if part.offer is not None:
            features[part.name] = part.offer.features - GRANTED
    known = {rule: entry for rule, entry in old.known.items() if rule not in stale}
    for result in report.rules:
        rule, found = result.rule, result.counterexample
        if found is not None and rule.id not in known:
            earlier = old.known.get(rule.id)
            reason = earlier.reason if earlier else f"{PLACEHOLDER}: {result.reason}"
            known[rule.id] = KnownViolation(reason, Saved(rule.part, found.scenario, rule.id))
    return Baseline(features, known)


def _passes(runner: Runner, saved: Saved) -> bool:
    """A scenario that hangs or crashes has not passed. The search reports it."""
    for _ in range(_TRIES):
        (result,) = runner.run([Replay(saved.part, saved.scenario)])
        if isinstance(result, Lost) or saved.rule in result.failures:
            return False
    return True


def _withdrawn(baseline: Baseline, part: PartReport) -> Iterator[str]:
    """Dropping a feature would otherwise be a quiet way to stop its rules being judged."""
    if part.name not in baseline.features:
        return
    if part.offer is None:
        yield f"the target no longer has a {part.name} part"
        return
    gone = baseline.features[part.name] - part.offer.features - _taken_back(baseline, part)
    for feature in sorted(gone):
        yield f"the target no longer declares the {part.name} feature {feature!r}"


def _taken_back(baseline: Baseline, part: PartReport) -> frozenset[str]:
    """Release 1.0 added to a framework's agent, and declared features for what it had added."""
    if part.offer is None or not baseline.from_1_0:
        return frozenset()
    return part.offer.once_assumed & baseline.features.get(part.name, frozenset())


def _parse(body: JsonObject) -> Baseline:
    entries = body.get("known")
    if not isinstance(entries, list):
        raise ShapeError('"known" must be an array of entries')
    known: dict[str, KnownViolation] = {}
    strays = []
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not isinstance(rule := entry.get("rule"), str):
            raise ShapeError(f'entry {number} must be an object with a "rule"')
        if rule in known:
            raise ShapeError(f"{rule} has two entries")
        if rule in RULES:
            known[rule] = _entry(rule, entry)
        else:
            strays.append(rule)
    return Baseline(_features(body.get("features")), known, tuple(strays), "spec" not in body)


def _entry(rule: str, body: JsonObject) -> KnownViolation:
    reason = body.get("reason")
    if not isinstance(reason, str) or not reason.strip():
        raise ShapeError(f'the entry for {rule} needs a "reason"')
    try:
        return KnownViolation(reason, from_json({**body, "part": RULES[rule].part}))
    except ShapeError as error:
        raise ShapeError(f"the entry for {rule}: {error}") from None


def _features(body: Json) -> dict[str, frozenset[str]]:
    if not isinstance(body, dict):
        raise ShapeError('"features" must be an object, with an array for each part')
    features = {}
    for part, names in body.items():
        if part not in PARTS:
            raise ShapeError(f"features: there is no part {part!r}{did_you_mean(part, PARTS)}")
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ShapeError(f"features.{part} must be an array of names")
        features[part] = frozenset(map(str, names))
    return features
