import json
import shutil
from collections import Counter
from importlib.metadata import entry_points
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harnesscheck._core.errors import UsageError
from harnesscheck._isolation.pool import Here
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify import verify
from harnesscheck._verify.part_search import PartSearch
from harnesscheck.pytest import rule_tests
from tests.adoption import targets
from tests.adoption.support import ROOT, TARGETS, python

# Notes each search, and keeps it to the fixed cases.
CONFTEST = """
import os
from harnesscheck._verify import part_search

def waves(part, *rest, whole=part_search.waves):
    with open("searches", "a") as file:
        print(part.name, os.environ.get("PYTEST_XDIST_WORKER", "main"), file=file)
    return whole(part, *rest)[:1]

part_search.waves = waves
"""
NEIGHBOURS = """
import asyncio, pytest

@pytest.mark.asyncio
async def test_with_pytest_asyncio():
    await asyncio.sleep(0.001)

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
async def test_with_anyio():
    await asyncio.sleep(0.001)
"""


def run(arguments, *flags, more=""):
    """Each test's outcome and text, by its name or parameter."""
    Path("tests").mkdir()
    shutil.copy(TARGETS, "tests/mine.py")
    Path("tests/conftest.py").write_text(CONFTEST)
    Path("tests/test_it.py").write_text(
        f"from harnesscheck.pytest import rule_tests\ntest_it = rule_tests({arguments})\n{more}"
    )
    done = python("-m", "pytest", "--strict-markers", "--junitxml", "r.xml", *flags)
    assert done.returncode in (0, 1), done.stdout
    return {
        case.get("name").split("[")[-1].split("]")[0]: next(
            ((c.get("type") or c.tag, c.text or c.get("message")) for c in case), ("passed", "")
        )
        for case in ElementTree.parse("r.xml").iter("testcase")
    }


def searches():
    return Path("searches").read_text().splitlines()


@pytest.mark.slow
def test_each_rule_is_a_test_from_one_search_beside_async_tests(cli):
    tests = run("'mine.py:worse'", more=NEIGHBOURS)
    outcome, text = tests["dispatch.error-codes"]
    assert outcome == "failure" and "call #1 asks for" in text and "replay" in text
    assert tests["dispatch.key-collapses"][0] == "passed"
    assert tests["dispatch.key-expires"][0] == "pytest.xfail"
    assert "unsupported: the target has no gate part" in tests["gate.budget"][1]
    assert tests["test_with_pytest_asyncio"][0] == "passed"
    assert Counter(outcome for outcome, _ in tests.values())["failure"] == 1
    assert searches() == ["dispatch main"]
    Path("pasted.json").write_text(text.split("    file    ")[1])
    assert cli("replay", "pasted.json", "tests/mine.py:worse").status == 1


@pytest.mark.slow
def test_k_selects_rules_and_a_baseline_has_a_test_of_its_own():
    shutil.copy(ROOT / "tests/formats/baseline-1.json", "known.json")
    Path("pyproject.toml").write_text(
        '[tool.harnesscheck]\ntarget = "tests/mine.py:without_cancel"\nbaseline = "known.json"\n'
        'parts = ["dispatch"]\n[tool.pytest.ini_options]\nasyncio_mode = "auto"\n'
    )
    tests = run("", "-k", "error-codes or cancel-isolated or baseline")
    assert {name: outcome for name, (outcome, _) in tests.items()} == {
        "dispatch.error-codes": "pytest.xfail",
        "dispatch.cancel-isolated": "pytest.skip",
        "dispatch.baseline": "failure",
    }
    assert "needs the feature 'cancel'" in tests["dispatch.cancel-isolated"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [("'mine.py:nothing'", "has no 'nothing'"), ("'mine.py:sound'", "none of the parts")],
)
def test_a_run_that_can_judge_nothing_fails(arguments, complaint):
    tests = run(f"{arguments}, parts=['gate']")
    assert tests and all(o == "failure" and complaint in text for o, text in tests.values())


@pytest.mark.slow
def test_a_deep_search_has_one_shard_on_each_xdist_worker():
    tests = run("'mine.py:faulty', effort='deep', parts=['dispatch']", "-n2", "--dist=loadgroup")
    assert sorted(searches()) == ["dispatch gw0", "dispatch gw1"]
    outcome, text = tests["dispatch.error-codes-2of2"]
    assert outcome == "failure" and json.loads(text.split("    file    ")[1])["steps"]
    assert tests["dispatch.backs-off-1of2"][0] == "passed"


def test_each_verdict_becomes_its_outcome(only_fixed_cases):
    test = rule_tests(f"{TARGETS}:worse", parts=["dispatch", "gate"])
    cases = {case.id: case.values for case in test.pytestmark[0].args[1]}
    test(*cases["dispatch.key-collapses"])
    with pytest.raises(pytest.fail.Exception, match="call #1 asks for"):
        test(*cases["dispatch.error-codes"])
    with pytest.raises(pytest.xfail.Exception, match="violated SHOULD"):
        test(*cases["dispatch.key-expires"])
    with pytest.raises(pytest.skip.Exception, match="no gate part"):
        test(*cases["gate.budget"])


def test_shards_share_out_the_whole_search_and_each_has_the_fixed_cases():
    def units(shard):
        settings = verify.Settings(effort="deep", shard=shard)
        search = PartSearch(Here(InProcess(targets.sound)), "dispatch", settings)
        waves = [[repr(unit) for unit in wave] for wave in search.waves]
        return waves[:2], [unit for wave in waves[2:] for unit in wave]

    cheapest, rest = units((0, 1))
    firsts, shares = zip(*(units((number, 3)) for number in range(3)), strict=True)
    assert firsts == (cheapest,) * 3
    assert sorted(unit for share in shares for unit in share) == sorted(rest)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_there_is_no_plugin_to_slow_anybody_down():
    assert not [e for e in entry_points(group="pytest11") if "harnesscheck" in e.value]


@pytest.mark.parametrize(
    ("target", "options", "complaint"),
    [
        (targets.sound, {}, "name the target"),
        (None, {}, "name a target"),
        ("a.py", {"parts": "gate"}, "must be a list"),
        ("a.py", {"shards": 0}, "above 0"),
    ],
)
def test_a_wrong_call_fails_at_collection(target, options, complaint):
    with pytest.raises(UsageError, match=complaint):
        rule_tests(target, **options)
