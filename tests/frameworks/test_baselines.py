"""A baseline that release 1.0 wrote for a framework's agent still passes."""

import json

import pytest

from harnesscheck._core.part import Offer
from harnesscheck._reporting import baseline as baselines
from harnesscheck._verify.report import PartReport, Report

STORED = {"format": 1, "features": {"agent": ["cancel", "recover", "restore"]}, "known": []}
STALE = {"agent.restart-never-reruns": "the target does not declare: restore"}


def faults(path, once_assumed=("recover", "restore"), features=("cancel",)):
    offer = Offer(frozenset(features), once_assumed=frozenset(once_assumed))
    report = Report("t", "1.1", 0, "quick", (PartReport("agent", offer, ()),))
    return baselines.applied(baselines.load(path), STALE, report).baseline_faults


@pytest.fixture
def path(tmp_path):
    (tmp_path / "baseline.json").write_text(json.dumps(STORED))
    return tmp_path / "baseline.json"


def test_what_the_suite_took_back_is_no_fault(path):
    assert faults(path) == ()


def test_what_the_user_takes_back_still_is(path):
    assert len(faults(path, once_assumed=())) == 3
    assert faults(path, features=()) == (
        "the target no longer declares the agent feature 'cancel'",
    )


def test_so_is_anything_once_the_baseline_has_been_written_again(path):
    baselines.save(path, baselines.load(path))
    assert len(faults(path)) == 3
