"""Idempotency keys, the call budget, and who may alter what."""

import asyncio
import gc
import threading
import tracemalloc

import pytest

from harness_impl.dispatch import Call, Dispatcher, Kind, Ok, Tool, TransientError
from tests.dispatch.reference_support import Script, on_virtual_time, started


@on_virtual_time
async def test_two_queued_calls_with_one_key_run_once():
    pay = Script()
    dispatcher = Dispatcher([Tool("read", Script(takes=1)), Tool("pay", pay)], concurrency=1)
    repeat = Call("pay", {}, key="k")
    envelopes = await dispatcher.gather([Call("read", {}), repeat, repeat])
    assert (envelopes[1:], len(pay.entries)) == ([Ok("done", 1)] * 2, 1)


@on_virtual_time
async def test_the_second_caller_is_answered_though_the_first_cancels_or_runs_out_of_time():
    script = Script(takes=5)
    dispatcher = Dispatcher([Tool("t", script)])
    first = await started(dispatcher.dispatch("t", {}, key="k"))
    second = await started(dispatcher.dispatch("t", {}, key="k"))
    first.cancel()
    hasty = await dispatcher.dispatch("t", {}, key="k", deadline=1)
    assert (hasty.outcome_unknown, await second, script.cancels) == (True, Ok("done", 1), 0)


@pytest.mark.parametrize(
    ("outcome", "idempotent", "runs"),
    [
        (None, False, 1),
        (None, True, 1),
        (TimeoutError(), False, 1),
        (KeyError(), False, 1),
        (TimeoutError(), True, 2),
        (KeyError(), True, 2),
        (TransientError(), False, 2),
    ],
)
@on_virtual_time
async def test_a_key_is_freed_only_by_a_failure_that_is_safe_to_repeat(outcome, idempotent, runs):
    script = Script(outcome)
    dispatcher = Dispatcher([Tool("t", script, idempotent=idempotent)], max_attempts=1)
    await dispatcher.dispatch("t", {}, key="k")
    repeat = await dispatcher.dispatch("t", {}, key="k")
    assert (len(script.entries), repeat.attempts) == (runs, runs - 1)


@on_virtual_time
async def test_a_call_cancelled_mid_attempt_is_remembered_as_unknown():
    script = Script(takes=5)
    dispatcher = Dispatcher([Tool("t", script)])
    (await started(dispatcher.dispatch("t", {}, key="k"))).cancel()
    repeat = await dispatcher.dispatch("t", {}, key="k")
    assert (repeat.message, len(script.entries)) == (
        "the call was cancelled; the outcome is unknown",
        1,
    )


@on_virtual_time
async def test_a_key_lives_sixty_seconds_from_when_its_last_handler_exited():
    script = Script(takes=100, stubborn=True)
    dispatcher = Dispatcher([Tool("t", script, timeout=1)])
    runs = []
    for wait in (0, 90, 68, 2):  # at 0, 91, 159 and 161 s; the handler exits at 100 s
        await asyncio.sleep(wait)
        await dispatcher.dispatch("t", {}, key="k")
        runs.append(len(script.entries))
    await dispatcher.drain()
    assert runs == [1, 1, 1, 2]


@pytest.mark.parametrize(("tool", "x"), [("a", 2), ("a", True), ("b", 1)])
@on_virtual_time
async def test_a_key_reused_for_another_call_is_a_schema_error(tool, x):
    dispatcher = Dispatcher([Tool("a", Script()), Tool("b", Script())])
    await dispatcher.dispatch("a", {"x": 1, "y": 0}, key="k")
    assert (await dispatcher.dispatch(tool, {"x": x, "y": 0}, key="k")).kind is Kind.SCHEMA
    assert await dispatcher.dispatch("a", {"y": 0, "x": 1}, key="k") == Ok("done", 0)


@on_virtual_time
async def test_checks_run_as_tool_schema_key_budget_and_a_call_is_charged_once():
    dispatcher = Dispatcher([Tool("t", Script(TransientError(), "done"))], call_budget=1)
    assert await dispatcher.dispatch("t", {}, key="k") == Ok("done", 2)
    calls = [Call("x", 1), Call("t", 1), Call("t", {}, key="k"), Call("t", {})]
    kinds = [getattr(envelope, "kind", "ok") for envelope in await dispatcher.gather(calls)]
    assert (kinds, dispatcher.calls_used) == (["not_found", "schema", "ok", "budget_exceeded"], 1)
    dispatcher.call_budget = 2
    assert await dispatcher.dispatch("t", {}) == Ok("done", 1)


@on_virtual_time
async def test_no_caller_can_alter_anothers_result():
    dispatcher = Dispatcher([Tool("t", Script({"rows": [1]}))])
    call = Call("t", {}, key="k")
    for batch in ([call, call], [call], [call]):
        for envelope in await dispatcher.gather(batch):
            assert envelope.result == {"rows": [1]}
            envelope.result["rows"].append(2)


@on_virtual_time
async def test_a_result_that_cannot_be_copied_is_still_delivered():
    lock = threading.Lock()
    assert await Dispatcher([Tool("t", Script(lock))]).dispatch("t", {}, key="k") == Ok(lock, 1)


@on_virtual_time
async def test_neither_the_caller_nor_an_attempt_can_alter_the_next_attempts_arguments():
    async def handler(arguments):
        seen.append(arguments["to"].pop())
        mine["to"] = ["mallory"]
        raise TransientError

    seen, mine = [], {"to": ["alice"]}
    await Dispatcher([Tool("t", handler)]).dispatch("t", mine)
    assert seen == ["alice"] * 3


@on_virtual_time
async def test_memory_stays_flat_while_keys_expire():
    async def handler(arguments):
        return None

    async def memory_after(rounds):
        for number in rounds:
            await dispatcher.gather(Call("t", {}, key=f"{number}/{i}") for i in range(100))
            await asyncio.sleep(31)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    dispatcher = Dispatcher([Tool("t", handler)])
    tracemalloc.start()
    try:
        early, late = await memory_after(range(4)), await memory_after(range(4, 24))
    finally:
        tracemalloc.stop()
    assert dispatcher.load.keys == 200
    assert late < early * 1.2
