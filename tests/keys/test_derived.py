"""Keys that a tool derives from its arguments, in a dispatcher and in a session."""

import asyncio
from pathlib import Path

import pytest

from harness_impl import Call, Harness, Policy, Tool
from harness_impl.dispatch import Dispatcher, Kind, Ok
from harness_impl.loop import ScriptedPlanner
from tests.dispatch.reference_support import Script, on_virtual_time
from tests.harness.support import lines_of, step

REFUND = Call("refund", {"order": "A-17"})


def refund(handler, name="refund"):
    return Tool(name, handler, key=lambda arguments: arguments["order"])


def told(planner):
    outcomes = [outcome for past in planner.requests[-1].history for outcome in past.outcomes]
    return [outcome.value or outcome.message for outcome in outcomes]


@on_virtual_time
async def test_a_derived_key_stands_in_for_the_calls_own_and_belongs_to_its_tool():
    script = Script()
    dispatcher = Dispatcher([refund(script), refund(script, "ship")])
    asked = [("refund", "A", "1"), ("refund", "A", "2"), ("ship", "A", "1"), ("refund", "", None)]
    asked += [("refund", "", None), ("refund", None, "3"), ("refund", None, "3")]
    answers = [await dispatcher.dispatch(t, {"order": order}, key=key) for t, order, key in asked]
    assert [answer.attempts for answer in answers] == [1, 0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize(("arguments", "why"), [({}, "KeyError"), ({"order": 17}, "int, not text")])
@on_virtual_time
async def test_a_call_whose_key_cannot_be_derived_does_not_run(arguments, why):
    answer = await Dispatcher([refund(script := Script())]).dispatch("refund", arguments)
    assert (answer.kind, why in answer.message, script.entries) == (Kind.SCHEMA, True, [])


@on_virtual_time
async def test_a_key_function_cannot_alter_the_arguments():
    tool = Tool("t", lambda arguments: arguments, key=lambda arguments: arguments.pop("order"))
    assert await Dispatcher([tool]).dispatch("t", {"order": "A"}) == Ok({"order": "A"}, 1)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("takes", "heard"), [(1, "done"), (9, "no answer within 5 s; the outcome is unknown")]
)
@on_virtual_time
async def test_a_model_that_asks_again_does_not_pay_again(sqlite, tmp_path, stored, takes, heard):
    script, log = Script(takes=takes), tmp_path / "log"
    planner = ScriptedPlanner([step(REFUND, REFUND)], [step(REFUND)])
    store = sqlite if stored else None
    await Harness(planner, [refund(script)], Policy(timeout=5), log=log, key_store=store).run("go")
    assert (told(planner), len(script.entries)) == ([heard] * 3, 1)
    answers = [line for line in lines_of(log) if "attempts" in line]
    assert [(a["attempts"], a.get("shared")) for a in answers] == [(1, None), (0, True), (0, True)]
    restored = Harness.restore(planner, [refund(script)], Policy(timeout=5), log=log)
    assert len(restored.ledger) == (3 if takes == 1 else 0)


@on_virtual_time
async def test_a_cancel_answers_both_calls_that_share_a_key():
    script, planner = Script(takes=9), ScriptedPlanner([step(REFUND, REFUND)])
    harness = Harness(planner, [refund(script)])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(harness.run("go"), 1)
    await harness.resume()
    assert told(planner) == ["the call was cancelled; the outcome is unknown"] * 2
    assert (len(script.entries), script.cancels) == (1, 1)


@on_virtual_time
async def test_two_copies_of_one_log_pay_once_with_a_store(sqlite, tmp_path):
    script, logs = Script(), [tmp_path / "one", tmp_path / "two"]
    Harness(ScriptedPlanner(), [Tool("refund", script)], log=logs[0])
    logs[1].write_bytes(logs[0].read_bytes())
    for log in logs:
        planner, tools = ScriptedPlanner([step(REFUND)]), [Tool("refund", script)]
        await Harness.restore(planner, tools, log=log, key_store=sqlite).run("go")
        assert (told(planner), len(script.entries)) == (["done"], 1)


@pytest.mark.parametrize("outcome", [{"card": "hunter2-xyzzy"}, KeyError("hunter2-xyzzy")])
@on_virtual_time
async def test_what_is_kept_out_of_the_log_is_kept_out_of_the_store(sqlite, tmp_path, outcome):
    planner = ScriptedPlanner([step(Call("refund", {"order": "hunter2-xyzzy"}))])
    settings = {"log": tmp_path / "log", "redact": ["hunter2-xyzzy"], "key_store": sqlite}
    await Harness(planner, [refund(Script(outcome))], **settings).run("go")
    saved = b"".join(file.read_bytes() for file in Path(tmp_path).glob("keys.db*"))
    assert b"[redacted]" in saved and b"hunter2" not in saved
