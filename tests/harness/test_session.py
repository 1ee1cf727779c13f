"""What happens to a call between the planner and its tool."""

import asyncio
import subprocess
import sys
from decimal import Decimal

import pytest

import harness_impl
from harness_impl import (
    Call,
    Edit,
    Harness,
    HookAbort,
    HookReview,
    IllegalInput,
    Limits,
    Plan,
    Policy,
    Tool,
)
from harness_impl.gate import Budget, CustomGate, Regex, Row, Whitelist
from harness_impl.loop import ScriptedPlanner
from tests.dispatch.reference_support import now, on_virtual_time
from tests.harness.support import Bank, Session, pay, read, step

ONLY_ONE = CustomGate(
    "only-one", lambda call, _: None if call.arguments["amount"] == 1 else "too much"
)


@on_virtual_time
async def test_a_call_runs_under_a_key_of_session_plan_step_and_call_and_is_booked():
    session = Session([step(read(1))], [step(pay(2)), step(pay(2), pay(2))], Plan(answer="paid"))
    result = await session.harness.run("pay")
    places = ["1.1.1", "2.1.1", "2.2.1", "2.2.2"]
    assert session.bank.keys == [f"{session.harness.session}/{place}" for place in places]
    assert list(session.harness.ledger)[:2] == [Row(1, "read", 1), Row(2, "pay", 1)]
    assert (result.ending, result.answer, result.used.tool_calls) == ("goal_met", "paid", 4)


@on_virtual_time
async def test_the_planner_is_told_of_refusals_and_errors_and_the_rest_of_its_plan_is_dropped():
    batch = step(pay(1), pay("1"), Call("gone"), Call("rm"), pay(1, busy=9), pay(1, takes=99))
    session = Session([batch, step(pay(7))], gates=[Whitelist(["pay", "gone"])])
    await session.harness.run("pay")
    assert session.told == [
        "ok",
        "schema",
        "not_found",
        "refused",
        "transient",
        "timeout",
        "skipped",
    ]
    assert session.outcomes[3].message == "refused by whitelist: the tool 'rm' is not allowed"
    assert session.outcomes[5].message.endswith("the outcome is unknown")
    assert (len(session.harness.ledger), session.harness.refusals) == (1, 1)


@on_virtual_time
async def test_the_gates_see_a_call_as_the_last_hook_left_it():
    session = Session([step(pay(1))], gates=[ONLY_ONE])
    session.harness.on("before_tool_call", lambda occasion: occasion.edit({"amount": 2}))
    await session.harness.run("pay")
    assert (session.told, session.bank.entries) == (["refused"], [])


@pytest.mark.parametrize(("amount", "told"), [(1, "ok"), (2, "refused"), (True, "schema")])
@on_virtual_time
async def test_a_reviewers_edit_is_gated_and_validated(amount, told):
    def review(occasion):
        raise HookReview("a payment")

    session = Session([step(pay(5))], gates=[ONLY_ONE])
    session.harness.on("before_tool_call", review)
    pause = await session.harness.run("pay")
    await session.harness.resume(decision=Edit(pause.calls[0].id, {"amount": amount}))
    assert session.told == [told]


@on_virtual_time
async def test_arguments_that_the_loop_takes_and_the_dispatcher_does_not_are_a_schema_error():
    session = Session([step(Call("pay", None), Call("pay", '{"amount":'))], gates=[Regex(["x"])])
    await session.harness.run("pay")
    assert session.told == ["schema", "schema"]


@on_virtual_time
async def test_a_gate_cannot_alter_the_arguments_that_run():
    meddler = CustomGate("meddler", lambda call, _: call.arguments.update(amount=9))
    session = Session([step(pay(1))], gates=[ONLY_ONE, meddler])
    await session.harness.run("pay")
    assert session.bank.entries == [("pay", 1)]


@on_virtual_time
async def test_a_batch_is_gated_in_order_before_any_of_it_runs_and_then_runs_at_once():
    seen, start = [], now()
    watch = CustomGate(
        "watch", lambda call, _: seen.append((call.arguments["amount"], bank.running))
    )
    session = Session([step(pay(1, takes=9), pay(2, takes=5), pay(3, takes=7))], gates=[watch])
    bank, finished = session.bank, []
    session.harness.on("after_tool_call", lambda o: finished.append(round(now() - start)))
    await session.harness.run("pay")
    assert (seen, finished) == ([(1, 0), (2, 0), (3, 0)], [5, 7, 9])


@on_virtual_time
async def test_a_spent_budget_pauses_mid_batch_and_keeps_the_step():
    session = Session([step(pay(1, busy=2), pay(2), pay(3))], limits=Limits(tool_calls=2))
    assert (await session.harness.run("pay")).reason == "budget_exceeded"
    assert (await session.harness.resume()).reason == "budget_exceeded"
    assert ("pay", 3) not in session.bank.entries
    await session.harness.resume(extend=Limits(tool_calls=1))
    assert (session.told, session.bank.entries.count(("pay", 2))) == (["ok"] * 3, 1)


@on_virtual_time
async def test_a_run_of_refusals_pauses_the_session_and_it_can_be_closed():
    session = Session(*[[step(pay(2))]] * 9, gates=[ONLY_ONE], max_refusals=3)
    assert ((await session.harness.run("pay")).reason, session.harness.refusals) == ("refusals", 3)
    assert session.harness.close().ending == "closed"


@on_virtual_time
async def test_by_default_a_planner_that_never_stops_is_stopped():
    pause = await Harness(lambda request: [step(read(1))], Bank().tools).run("read")
    assert pause.limit == "model_requests"


@on_virtual_time
async def test_results_errors_and_refusals_are_all_cut_to_what_may_be_shown():
    wordy = CustomGate("wordy", lambda call, _: "no " * 999 if call.tool == "pay" else None)
    batch = step(read(1, reply="x" * 2**21), read(2, reply="y" * 999), pay(3), Call("z" * 999))
    session = Session([batch], gates=[wordy, Budget(50)], output_cap=30, count_tokens=len)
    await session.harness.run("read")
    assert [len(o.value or o.message) for o in session.outcomes] == [30, 20, 30, 30]
    assert session.harness.ledger.tokens == 50


@on_virtual_time
async def test_the_cap_never_cuts_off_the_warning_that_an_outcome_is_unknown():
    async def crash(arguments):
        raise OSError("x" * 99)

    planner = ScriptedPlanner([step(Call("t"))])
    await Harness(planner, [Tool("t", crash)], Policy(output_cap=46, count_tokens=len)).run("go")
    told = planner.requests[-1].history[0].outcomes[0].message
    assert told == "OSError: x\n[truncated]; the outcome is unknown"


@on_virtual_time
async def test_a_cancel_between_retries_remembers_an_earlier_timeout():
    async def flaky(arguments):
        raise errors.pop()

    errors = [harness_impl.TransientError(), TimeoutError()]
    planner = ScriptedPlanner([step(Call("t"))])
    harness = Harness(planner, [Tool("t", flaky, idempotent=True)])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(harness.run("go"), 0.3)  # in the second back-off
    await harness.resume()
    told = planner.requests[-1].history[0].outcomes[0].message
    assert (told, errors) == ("the call was cancelled; the outcome is unknown", [])


@on_virtual_time
async def test_a_policy_whose_gates_came_from_an_iterator_guards_its_second_session_too():
    bank, policy = Bank(), Policy(gates=iter([Whitelist([])]))
    for _ in range(2):
        await Harness(ScriptedPlanner([step(pay(1))]), bank.tools, policy).run("pay")
    assert bank.entries == []


@pytest.mark.parametrize("setting", [{"limits": None}, {"limits": 5}, {"gates": Budget(1)}])
def test_a_policy_names_a_setting_of_the_wrong_type(setting):
    with pytest.raises(TypeError, match=f"{next(iter(setting))} must be a"):
        Policy(**setting)


def test_a_guard_whose_body_would_never_run_is_not_taken_as_a_hook():
    with pytest.raises(TypeError, match="must be a plain function"):
        Session().harness.on("before_tool_call", lambda occasion: (yield))


class Opaque:
    def __repr__(self):
        raise ValueError


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"total": Decimal("1.50"), "to": "Zoë"}, '{"total": "1.50", "to": "Zoë"}'),
        (None, "null"),
        ({(1, 2): 3}, "{(1, 2): 3}"),
        (Opaque(), "<a Opaque that cannot be shown>"),
    ],
    ids=range(4),
)
@on_virtual_time
async def test_whatever_a_blocking_tool_returns_reaches_the_planner_as_text(result, text):
    planner = ScriptedPlanner([step(Call("t"))])
    await Harness(planner, [Tool("t", lambda arguments: result)]).run("go")
    assert planner.requests[-1].history[0].outcomes[0].value == text


@on_virtual_time
async def test_a_token_counter_that_raises_loses_no_result():
    session = Session(
        [step(pay(1, reply="<eot>"))], count_tokens=lambda text: text.index("t", 0, 1)
    )
    await session.harness.run("pay")
    assert session.told == ["<eot>"]


@on_virtual_time
async def test_a_hook_that_raises_after_a_write_costs_no_result_and_no_second_write():
    session = Session([step(pay(1), pay(2, takes=1))])
    session.harness.on("after_tool_call", lambda occasion: 1 / 0)
    assert (await session.harness.run("pay")).reason == "error"
    await session.harness.resume()
    assert (session.told, len(session.bank.entries)) == (["ok", "ok"], 2)


@on_virtual_time
async def test_an_aborted_call_reaches_neither_gate_nor_tool():
    def abort(occasion):
        raise HookAbort("not today")

    session = Session([step(pay(2))], gates=[ONLY_ONE])
    session.harness.on("before_tool_call", abort)
    await session.harness.run("pay")
    assert (session.told, session.harness.refusals, session.bank.entries) == (["aborted"], 0, [])


@on_virtual_time
async def test_after_a_cancel_each_call_has_one_result_nothing_runs_and_the_session_goes_on():
    batch = step(pay(1), pay(2, takes=9), pay(3))
    session, before = Session([batch], concurrency=1), asyncio.all_tasks()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(session.harness.run("pay"), 1)
    assert (session.bank.running, asyncio.all_tasks()) == (0, before)
    await session.harness.resume()
    assert [outcome.value or outcome.message for outcome in session.outcomes] == [
        "ok",
        "the call was cancelled; the outcome is unknown",
        "the call was cancelled before it took effect",
    ]
    assert session.bank.entries == [("pay", 1), ("pay", 2)]


@pytest.mark.parametrize("ticks", range(1, 9))
@on_virtual_time
async def test_a_cancel_at_any_moment_tells_the_truth_about_each_call(ticks):
    session = Session([step(pay(1), pay(2), pay(3), pay(4, takes=9))], concurrency=2)
    run = asyncio.create_task(session.harness.run("pay"))
    for _ in range(ticks):
        await asyncio.sleep(0)
    run.cancel()
    await asyncio.wait([run])
    await session.harness.resume()
    ran = [o for o in session.outcomes if not o.message.endswith("before it took effect")]
    assert session.bank.entries == [("pay", o.call.arguments["amount"]) for o in ran]
    assert (run.cancelled(), len(session.outcomes)) == (True, 4)


@on_virtual_time
async def test_a_session_that_is_running_cannot_be_resumed_or_closed():
    session = Session([step(pay(1, takes=2))])
    run = asyncio.create_task(session.harness.run("pay"))
    await asyncio.sleep(1)
    with pytest.raises(IllegalInput, match="is running"):
        await session.harness.resume()
    with pytest.raises(IllegalInput, match="is running"):
        session.harness.close()
    assert ((await run).ending, len(session.bank.entries)) == ("goal_met", 1)


@on_virtual_time
async def test_the_same_call_twice_in_a_batch_under_one_ref_runs_once():
    one, other = (Call("pay", {"amount": amount}, ref="t:0") for amount in (1, 2))
    session = Session([step(one, other, one), step(one)])
    await session.harness.run("pay")
    assert [amount for _, amount in session.bank.entries] == [1, 2, 1]


@pytest.mark.parametrize("reply", [None, "pay", [pay(1)], [step("pay")], [step(pay({1}))]])
@on_virtual_time
async def test_a_malformed_plan_pauses_the_session_and_runs_nothing(reply):
    bank = Bank()
    pause = await Harness(lambda request: reply, bank.tools).run("pay")
    assert (pause.reason, bank.entries) == ("error", [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": Policy(concurrency=0)}, "concurrency must be at least 1"),
        ({"policy": Policy(gates=[Budget(1), Regex([])])}, "must stand before"),
        ({"policy": Policy(count_tokens=str.split)}, "count_tokens must be a function"),
        ({"policy": Policy(max_refusals=0)}, "max_refusals must be 1 or more"),
        ({"policy": {"timeout": 5}}, "expected a Policy"),
        ({"redact": "hunter2"}, "a list of secrets"),
        ({"redact": {"API_KEY": "hunter2"}}, "not a mapping"),
        ({"redact": [""]}, "text that is not empty"),
    ],
)
def test_a_wrong_setting_is_named_before_any_file_is_made(settings, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        Harness(ScriptedPlanner(), [], log=tmp_path / "log", **settings)
    assert not any(tmp_path.iterdir())


def test_every_exported_name_exists_and_one_part_does_not_import_the_others():
    assert all(hasattr(harness_impl, name) for name in harness_impl.__all__)
    assert harness_impl.Call is harness_impl.loop.Call
    code = "import sys, harness_impl.dispatch; sys.exit('transitions' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
