"""Attempts, timeouts, slots and cancels."""

import asyncio
import contextvars
import threading
from itertools import pairwise

import pytest

from harness_impl.dispatch import (
    Call,
    Dispatcher,
    Error,
    Kind,
    Ok,
    Tool,
    TransientError,
    current_attempt,
)
from tests.dispatch.reference_support import Script, now, on_virtual_time, started


class Unprintable(Exception):
    def __str__(self):
        raise self.args[0]


@pytest.mark.parametrize(
    ("error", "idempotent", "kind", "attempts", "unknown"),
    [
        (TransientError("busy"), False, Kind.TRANSIENT, 3, False),
        (TimeoutError("upstream"), False, Kind.TIMEOUT, 1, True),
        (TimeoutError("upstream"), True, Kind.TIMEOUT, 3, True),
        (KeyError("x"), True, Kind.INTERNAL, 1, True),
        (SystemExit(2), False, Kind.INTERNAL, 1, True),
        (asyncio.CancelledError(), True, Kind.INTERNAL, 1, True),
        (Unprintable(ValueError), False, Kind.INTERNAL, 1, True),
        (Unprintable(SystemExit), False, Kind.INTERNAL, 1, True),
        (Unprintable(asyncio.CancelledError), False, Kind.INTERNAL, 1, True),
    ],
)
@on_virtual_time
async def test_the_error_decides_the_kind_and_retries(error, idempotent, kind, attempts, unknown):
    script = Script(error)
    envelope = await Dispatcher([Tool("t", script, idempotent=idempotent)]).dispatch("t", {})
    assert (envelope.kind, envelope.code, envelope.outcome_unknown) == (kind, -32603, unknown)
    assert envelope.attempts == len(script.entries) == attempts


@on_virtual_time
async def test_a_handlers_own_timeout_keeps_its_message():
    envelope = await Dispatcher([Tool("t", Script(TimeoutError("bank is slow")))]).dispatch("t", {})
    assert envelope.message == "TimeoutError: bank is slow"


@on_virtual_time
async def test_the_wait_grows_fourfold_with_jitter_up_to_thirty_seconds():
    script = Script(TransientError())
    await Dispatcher([Tool("t", script)], max_attempts=7).dispatch("t", {})
    *waits, last = (round(b - a, 3) for a, b in pairwise(script.entries))
    for wait, least in zip(waits, [0.1, 0.4, 1.6, 6.4, 25.6], strict=True):
        assert least <= wait < least * 1.5
    assert last == 30


@pytest.mark.parametrize(("tool", "call", "wait"), [(None, None, 30), (5, None, 5), (5, 9, 9)])
@on_virtual_time
async def test_the_calls_timeout_overrides_the_tools_and_that_the_default(tool, call, wait):
    script, start = Script(takes=99), now()
    envelope = await Dispatcher([Tool("t", script, timeout=tool)]).dispatch("t", {}, timeout=call)
    assert envelope == Error(
        Kind.TIMEOUT, f"no answer within {wait} s; the outcome is unknown", 1, True
    )
    assert (now() - start, script.cancels) == (pytest.approx(wait), 1)


@on_virtual_time
async def test_a_batch_runs_eight_at_once_in_order_and_queueing_is_not_timed():
    script, start = Script(*range(20), takes=20), now()
    envelopes = await Dispatcher([Tool("t", script)]).gather(Call("t", {}) for _ in range(20))
    assert envelopes == [Ok(number, 1) for number in range(20)]
    assert [round(entry - start) for entry in script.entries] == [0] * 8 + [20] * 8 + [40] * 4


@on_virtual_time
async def test_a_stubborn_handler_times_out_on_time_and_keeps_its_slot():
    quick, start = Script(), now()
    tools = [Tool("slow", Script(takes=5, stubborn=True), timeout=1), Tool("quick", quick)]
    dispatcher = Dispatcher(tools, concurrency=1)
    assert (await dispatcher.dispatch("slow", {})).kind is Kind.TIMEOUT
    assert now() - start == pytest.approx(1)
    await dispatcher.dispatch("quick", {})
    assert quick.entries == [pytest.approx(start + 5)]


@on_virtual_time
async def test_a_late_result_of_one_attempt_is_not_taken_for_the_next():
    tool = Tool("t", Script("late", takes=1.5, stubborn=True), idempotent=True, timeout=1)
    envelope = await Dispatcher([tool], max_attempts=2).dispatch("t", {})
    assert (envelope.kind, envelope.attempts) == (Kind.TIMEOUT, 2)


@on_virtual_time
async def test_a_deadline_covers_queueing_and_the_call_never_starts():
    script = Script(takes=5)
    dispatcher = Dispatcher([Tool("t", script)], concurrency=1)
    _, late = await dispatcher.gather([Call("t", {}), Call("t", {}, deadline=2)])
    assert (late, len(script.entries)) == (Error(Kind.TIMEOUT, "the 2 s deadline passed"), 1)


@on_virtual_time
async def test_a_deadline_cuts_an_attempt_and_stops_the_retries():
    script = Script(takes=5)
    envelope = await Dispatcher([Tool("t", script, idempotent=True)]).dispatch("t", {}, deadline=2)
    await asyncio.sleep(60)
    assert (envelope.outcome_unknown, len(script.entries), script.cancels) == (True, 1, 1)


@pytest.mark.parametrize("ticks", range(1, 4))
@on_virtual_time
async def test_no_attempt_starts_after_a_cancel_and_nothing_is_left(ticks):
    script = Script(takes=1)
    dispatcher = Dispatcher([Tool("t", script)], concurrency=2)
    before = asyncio.all_tasks()
    batch = asyncio.create_task(dispatcher.gather([Call("t", {})] * 5))
    for _ in range(ticks):
        await asyncio.sleep(0)
    batch.cancel()
    entered = len(script.entries)
    await asyncio.sleep(60)
    assert len(script.entries) == script.cancels == entered
    assert (dispatcher.load, asyncio.all_tasks()) == ((0, 0, 0), before)


@on_virtual_time
async def test_a_cancel_during_the_back_off_stops_the_retry():
    script = Script(TransientError())
    (await started(Dispatcher([Tool("t", script)]).dispatch("t", {}))).cancel()
    await asyncio.sleep(60)
    assert len(script.entries) == 1


@on_virtual_time
async def test_a_task_cancelled_from_outside_before_it_begins_gives_back_its_slot():
    dispatcher = Dispatcher([Tool("t", Script())])
    caller = asyncio.create_task(dispatcher.dispatch("t", {}, key="k"))
    before = asyncio.all_tasks()
    await asyncio.sleep(0)
    (handler,) = asyncio.all_tasks() - before
    handler.cancel()
    assert ((await caller).attempts, dispatcher.load) == (0, (0, 0, 0))


@on_virtual_time
async def test_a_queued_handler_sees_its_own_callers_context_and_attempt():
    user = contextvars.ContextVar("user")

    async def handler(arguments):
        await asyncio.sleep(1)
        if current_attempt().number == 1:
            raise TransientError
        return user.get(), current_attempt()

    async def as_user(name):
        user.set(name)
        return (await dispatcher.dispatch("t", {}, key=name)).result

    dispatcher = Dispatcher([Tool("t", handler)], concurrency=1)
    results = await asyncio.gather(as_user("a"), as_user("b"))
    assert results == [("a", ("t", "a", 2)), ("b", ("t", "b", 2))]
    with pytest.raises(RuntimeError, match="only inside a tool's handler"):
        current_attempt()


@on_virtual_time
async def test_a_call_taken_up_from_an_earlier_process_backs_off_and_counts_on():
    script, start = Script(TransientError()), now()
    dispatcher = Dispatcher([Tool("t", script)])
    assert (await dispatcher.submit(Call("t", {}, attempts_made=2))).attempts == 3
    assert [0.4 <= round(entry - start, 3) < 0.6 for entry in script.entries] == [True]
    with pytest.raises(ValueError, match="leaves no attempt"):
        dispatcher.submit(Call("t", {}, attempts_made=3))


class Journal(list):
    def attempt_started(self, attempt):
        self.append(attempt.number)

    def attempt_ended(self, attempt, outcome):
        self.append(getattr(outcome, "kind", "ok"))


@on_virtual_time
async def test_an_observer_is_told_of_each_attempt():
    journal = Journal()
    await Dispatcher([Tool("t", Script(TransientError(), 1))], observer=journal).dispatch("t", {})
    assert journal == [1, "transient", 2, "ok"]


@on_virtual_time
async def test_no_handler_runs_if_the_observer_cannot_record_it():
    class Full(Journal):
        def attempt_started(self, attempt):
            raise OSError("disk full")

    script = Script()
    dispatcher = Dispatcher([Tool("t", script)], observer=Full())
    envelope = await dispatcher.dispatch("t", {}, key="k")
    assert envelope == Error(Kind.INTERNAL, "the tool was not run: OSError: disk full")
    assert (script.entries, dispatcher.load) == ([], (0, 0, 0))


def test_a_blocking_handler_times_out_keeps_its_slot_and_leaves_no_thread():
    release, threads = threading.Event(), []

    def handler(arguments):
        threads.append(threading.current_thread())
        release.wait(20)

    async def scenario():
        dispatcher = Dispatcher([Tool("t", handler, timeout=0.01)])
        envelope = await dispatcher.dispatch("t", {})
        held = dispatcher.load.running
        release.set()
        await dispatcher.drain()
        return envelope.kind, envelope.outcome_unknown, held, dispatcher.load.running

    assert asyncio.run(scenario()) == (Kind.TIMEOUT, True, 1, 0)
    threads[0].join(20)
    assert not threads[0].is_alive()


def test_as_many_blocking_handlers_run_at_once_as_there_are_slots():
    barrier = threading.Barrier(40, timeout=20)  # more than the loop's default executor has threads
    dispatcher = Dispatcher([Tool("t", lambda arguments: barrier.wait())], concurrency=40)
    envelopes = asyncio.run(dispatcher.gather([Call("t", {})] * 40))
    assert sorted(envelope.result for envelope in envelopes) == list(range(40))


def test_a_blocking_handler_may_read_its_attempt_return_a_coroutine_or_raise_stop_iteration():
    tools = [
        Tool("key", lambda arguments: current_attempt().key),
        Tool("wrapped", lambda arguments: asyncio.sleep(0, "awaited")),
        Tool("empty", lambda arguments: next(iter([]))),
    ]
    calls = [Call("key", {}, key="k"), Call("wrapped", {}), Call("empty", {})]
    key, wrapped, empty = asyncio.run(Dispatcher(tools).gather(calls))
    assert (key.result, wrapped.result, empty.kind) == ("k", "awaited", Kind.INTERNAL)


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
def test_an_eager_task_factory_changes_nothing():
    async def scenario():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        dispatcher = Dispatcher([Tool("t", Script())], concurrency=1)
        return await dispatcher.gather([Call("t", {})] * 2000), dispatcher.load

    assert asyncio.run(scenario()) == ([Ok("done", 1)] * 2000, (0, 0, 0))
