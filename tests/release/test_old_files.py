"""The files that the release wrote still open."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from harness_impl import Harness, Limits, Plan, Policy, Tool
from harness_impl.gate import Budget, Regex
from tests.release.support import ROOT, SPECS, cli, python, verdicts, verify

pytestmark = pytest.mark.release


@pytest.fixture
def samples(release):
    return release / "tests/formats"


def fields(value, path=""):
    """Each field's path, with the type of what it holds."""
    if value is not None:
        yield path, type(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")


def test_the_samples_in_the_tree_are_still_the_released_ones(samples):
    for sample in samples.iterdir():
        assert (ROOT / "tests/formats" / sample.name).read_bytes() == sample.read_bytes()


@pytest.mark.parametrize("part", ["dispatch", "gate", "loop", "task", "agent"])
def test_a_scenario_replays(samples, part):
    done = cli("replay", samples / f"scenario-{part}-1.json")
    assert done.returncode == 0, done.stdout + done.stderr


WRONG_CODES = """
from dataclasses import replace

import naive_dispatcher
from harnesscheck import Target
from harnesscheck.dispatch import Error


def adapter(setup):
    dispatch = naive_dispatcher.target.dispatch(setup)

    async def with_code_1(call):
        envelope = await dispatch(call)
        return replace(envelope, code=1) if isinstance(envelope, Error) else envelope

    return with_code_1


target = Target(
    dispatch=adapter, features={"call-budget", "cancel", "codes", "concurrency", "keys"}
)
"""


@pytest.mark.parametrize("spec", SPECS.values(), ids=list(SPECS))
def test_a_baseline_excuses_its_violation_and_a_report_keeps_its_fields(release, samples, spec):
    shutil.copy(release / "examples/naive_dispatcher.py", ".")
    Path("wrong.py").write_text(WRONG_CODES)
    rule, baseline = "dispatch.error-codes", samples / "baseline-1.json"
    status, report = verify("wrong.py:target", "--rule", rule, "--baseline", baseline, *spec)
    assert (status, verdicts(report)[rule]) == (0, "violated")
    assert "Old clients rely on code 1." in [entry["known"] for entry in report["rules"]]
    saved = json.loads((samples / "report-1.json").read_bytes())
    for part in saved["parts"]:  # this run loses nothing
        part["lost"] = []
    assert set(fields(saved)) - set(fields(report)) == set()


def test_a_log_passes_the_audit_and_its_session_goes_on(samples):
    log = Path(shutil.copy(samples / "log-1.jsonl", "."))
    assert cli("audit", log).returncode == 0
    paid = []

    async def pay(arguments):
        paid.append(arguments["amount"])

    async def planner(request):
        return Plan(answer="done")

    async def go_on():
        tools = [Tool("pay", pay), Tool("read", pay, idempotent=True)]
        policy = Policy(gates=[Regex(["mallory"]), Budget(100)])
        harness = Harness.restore(planner, tools, policy, log=log)
        return await harness.resume(extend=Limits(tool_calls=5))

    assert (asyncio.run(go_on()).answer, paid) == ("done", [6])
    assert log.read_bytes().startswith((samples / "log-1.jsonl").read_bytes())
    assert cli("audit", log).returncode == 0


def test_the_server_answers_every_request_of_a_saved_exchange(samples):
    lines = (samples / "wire-1.jsonl").read_text("utf-8").splitlines()
    done = python("-m", "harnesscheck.serve", input="".join(f"{x}\n" for x in lines[::2]))
    assert done.returncode == 0, done.stderr
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    saved = [json.loads(line) for line in lines[1::2]]
    assert [answer for answer in answers if "result" not in answer] == []
    assert [answer["id"] for answer in answers] == [answer["id"] for answer in saved]
