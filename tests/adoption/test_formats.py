"""Files of format 1, as the first release wrote them. Never write these samples again."""

import json

import pytest

from harness_spec import PARTS
from harnesscheck._core import scenario_file
from harnesscheck._reporting.baseline import load as load_baseline
from harnesscheck._search.replay import Replay
from harnesscheck._search.run import SystemUnderTest
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.reference import target as reference
from tests.adoption.support import ROOT, TARGETS

SAMPLES = ROOT / "tests/formats"


def fields(value, path=""):
    """Each field's path, with the type of what it holds."""
    yield path, type(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")


def includes(now, then):
    """Later releases may add fields, and nothing else."""
    if isinstance(then, dict):
        return all(key in now and includes(now[key], item) for key, item in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(includes, now, then))
    return now == then


@pytest.mark.parametrize("part", PARTS)
def test_a_saved_scenario_opens_loses_nothing_and_replays(part):
    file = SAMPLES / f"scenario-{part}-1.json"
    saved = scenario_file.load(file)
    assert includes({"format": 1, **scenario_file.to_json(saved)}, json.loads(file.read_bytes()))
    replayed = Replay(part, saved.scenario)(SystemUnderTest.of(InProcess(reference), part))
    assert replayed.timeline.lines and replayed.failures == {}


def test_a_saved_baseline_opens():
    baseline = load_baseline(SAMPLES / "baseline-1.json")
    assert baseline.known["dispatch.error-codes"].reason == "Old clients rely on code 1."
    assert baseline.features["dispatch"] == {
        "call-budget",
        "cancel",
        "codes",
        "concurrency",
        "keys",
    }


def test_a_report_still_has_every_field_of_the_saved_one(cli, only_fixed_cases):
    flags = "--part", "dispatch", "--baseline", SAMPLES / "baseline-1.json", "--json", "-"
    now = cli("verify", f"{TARGETS}:exits", *flags).report
    then = json.loads((SAMPLES / "report-1.json").read_bytes())
    assert set(fields(then)) <= set(fields(now))
