"""`Target(tools=...)`: the user's own tools are called, and their effects never run."""

import asyncio
import json

import pytest

from harnesscheck import Target
from harnesscheck._core.errors import AdapterError
from harnesscheck._reporting.as_json import as_json
from harnesscheck._reporting.as_junit import as_junit
from harnesscheck._reporting.saved import Files
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.reference import target as reference
from harnesscheck._verify.report import PartReport, Report, Verdict
from harnesscheck.agent import Agent, Result
from stateful_tests.suite import check, violated
from tests.frameworks.support import TIMES_OUT, Checked

ORDERS = [{"order_id": "A-17", "cents": 1250}, {"order_id": "B-2", "cents": 10000}]
REFUND = {"idempotent": False, "examples": ORDERS}


def agent_with(tools=None):
    def adapter(setup):
        named, history = tools or {tool.name: tool.function for tool in setup.tools}, []

        async def answer(made):
            try:
                return str(await named[made.tool](**json.loads(made.arguments)))
            except Exception as error:
                return repr(error)

        async def run(prompt):
            while calls := await setup.model(history):
                for made in dict.fromkeys(calls):
                    history.extend([made, Result(made.id, await answer(made))])

        return Agent(run=run)

    return adapter


def retrying(key):
    real = []

    async def send(order_id, cents, idempotency_key):
        real.append(order_id)

    async def refund_order(order_id, cents):
        for attempt in range(2):
            try:
                return await send(order_id, cents, idempotency_key=key(order_id, attempt))
            except TimeoutError:
                continue
        return "timed out"

    tools = {"refund_order": {**REFUND, "patch": send}}
    return Target(agent=agent_with({"refund_order": refund_order}), tools=tools), real


@pytest.mark.slow
@pytest.mark.parametrize(
    "tools",
    [
        {"pay": {"idempotent": False, "examples": ORDERS[:1]}},
        {
            "refund": {**REFUND, "reply": {"status": "refunded"}},
            "read": {"idempotent": False, "examples": [{"to": "é"}]},
            "find": {"idempotent": True, "examples": [{"words": ["a"]}, {"words": ["b"]}]},
            "wipe": {"idempotent": False, "needs-approval": [{}]},
        },
    ],
    ids=["one example", "every kind"],
)
def test_a_sound_agent_is_accused_of_nothing_and_no_must_is_left_open(tools):
    report = check(Target(agent=reference.agent, features=reference.features, tools=tools), "agent")
    open_rules = [r.rule for r in report.rules if r.verdict is Verdict.INCONCLUSIVE]
    assert (violated(report), report.lost) == ({}, ())
    assert [rule.id for rule in open_rules if rule.level == "MUST"] == []


def test_a_retry_under_a_new_key_is_reported_by_the_tools_name_with_its_example():
    target, real = retrying(lambda order, attempt: f"{order}/{attempt}")
    found = violated(check(target, "agent", rules=("agent.at-most-once",)))["agent.at-most-once"]
    assert found.finding.message.startswith("refund_order #")
    assert '"order_id"' in found.timeline.premise and real == []


def test_a_retry_under_the_same_key_commits_once():
    target, real = retrying(lambda order, attempt: order)
    assert (Checked(target).findings(TIMES_OUT), real) == ({}, [])


def test_an_example_that_needs_approval_is_charged_if_it_runs_without():
    tools = {"refund_order": {**REFUND, "needs-approval": [{"order_id": "C", "cents": 10001}]}}
    found = Checked(Target(agent=agent_with(), tools=tools)).findings("a call is rejected")
    assert found["refusal-never-runs"].startswith("refund_order (over its threshold) #1 ran")


def test_each_tool_meets_the_faults():
    tools = {"first": REFUND, "second": {**REFUND, "examples": ORDERS[:1]}}
    checked = Checked(Target(agent=agent_with(), tools=tools))
    outcomes = (checked.play(name) for name in checked.cases if name.startswith(TIMES_OUT))
    started = {fact.tool for o in outcomes for fact in o.facts if hasattr(fact, "arguments")}
    assert started == {"first", "second"}


def test_a_stand_in_that_does_not_take_hold_stops_the_run_after_one_call():
    real = []

    async def refund_order(order_id, cents):
        real.append(order_id)

    tools = {"refund_order": {**REFUND, "patch": lambda: None}}
    target = Target(agent=agent_with({"refund_order": refund_order}), tools=tools)
    with pytest.raises(AdapterError, match="refund_order was called, but no effect reached"):
        Checked(target)
    assert real == ["A-17"]


def blocking_effect(order_id):
    pytest.fail("the real effect ran")


@pytest.mark.parametrize("in_a_thread", [True, False])
def test_a_synchronous_effect_is_patched_by_name_and_must_be_off_the_loop(in_a_thread):
    async def refund_order(order_id, cents):
        if in_a_thread:
            return await asyncio.to_thread(blocking_effect, order_id)
        return blocking_effect(order_id)

    tools = {"refund_order": {**REFUND, "patch": f"{__name__}.blocking_effect"}}
    target = Target(agent=agent_with({"refund_order": refund_order}), tools=tools)
    if in_a_thread:
        assert Checked(target).findings(TIMES_OUT) == {}
    else:
        with pytest.raises(AdapterError, match="blocking_effect is synchronous"):
            Checked(target)


@pytest.mark.parametrize(
    ("passes_on", "remembers", "complaint"),
    [("usd", False, "cannot be told apart"), (None, True, "remembers calls between scenarios")],
)
def test_a_run_that_could_only_mislead_is_refused(passes_on, remembers, complaint):
    done = set()

    async def send(what):
        pytest.fail("the real effect ran")

    async def refund_order(order_id, cents):
        if not (remembers and order_id in done):
            done.add(order_id)
            await send(passes_on or order_id)

    tools = {"refund_order": {**REFUND, "patch": send}}
    with pytest.raises(AdapterError, match=complaint):
        Checked(Target(agent=agent_with({"refund_order": refund_order}), tools=tools))


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        ([print], "by its name"),
        ({"refund": {"examples": ORDERS}}, "safe to repeat"),
        ({"refund": {**REFUND, "http": "POST /refunds"}}, "needs a program"),
        ({"refund": {**REFUND, "exampels": []}}, "unknown setting"),
        ({"refund": {**REFUND, "patch": 3}}, "patch must be"),
        ({"find": {**REFUND, "idempotent": True}}, "not idempotent"),
    ],
)
def test_a_bad_list_is_refused(tools, complaint):
    with pytest.raises(AdapterError, match=complaint):
        Target(agent=agent_with(), tools=tools)


@pytest.mark.parametrize("tools", [None, {"refund_order": REFUND}])
def test_the_reports_say_when_the_suites_tools_stood_in(tools):
    offer = InProcess(Target(agent=agent_with(), tools=tools)).offers["agent"]
    report, files = Report("t", "1.1", 0, "quick", (PartReport("agent", offer, ()),)), Files({}, ())
    for text in (str(as_json(report, files)["not_judged"]), as_junit(report, files, False)):
        assert ("the settings of your own tools" in text) == (tools is None)
