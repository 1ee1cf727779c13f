"""Each script drives a port directly, and returns whether the defect's rule held."""

import asyncio
import inspect
import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from harnesscheck import agent as a
from harnesscheck import dispatch as d
from harnesscheck import gate as g
from harnesscheck import loop as lp
from tests.virtual_time import run

from . import CORRECT, DEFECTS
from .agent import Conversation
from .dispatch import Dispatcher, TransientError
from .gate import Chain
from .loop import Loop

BASES = {"dispatch": Dispatcher, "gate": Chain, "loop": Loop, "agent": Conversation}
SCRIPTS = {}


def script(function):
    SCRIPTS[function.__name__] = function
    return function


def holds(name, target):
    async def main():
        verdict = SCRIPTS[name](getattr(target, name.partition("_")[0]))
        return await verdict if inspect.isawaitable(verdict) else verdict

    return run(main())


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.name)
def test_the_defect_breaks_its_rule_and_the_base_does_not(defect):
    assert holds(defect.name, BASES[defect.name.partition("_")[0]].target()) is True
    assert holds(defect.name, defect.target) is False


@pytest.mark.parametrize("variant", CORRECT)
def test_a_correct_variant_passes_every_script_of_its_part(variant):
    names = [name for name in SCRIPTS if name.partition("_")[0] == variant.partition("_")[0]]
    assert [name for name in names if not holds(name, CORRECT[variant])] == []


def test_the_round_is_complete():
    assert sorted(defect.name for defect in DEFECTS) == sorted(SCRIPTS)
    assert (len(DEFECTS), len(CORRECT)) == (32, 5)


class Handler:
    """Acts out one `(seconds, outcome)` for each entry, and then repeats the last."""

    def __init__(self, *acts, stubborn=False):
        self.acts = acts or [(0, "paid")]
        self.stubborn = stubborn
        self.seen = []
        self.times = []

    async def handle(self, arguments):
        seconds, outcome = self.acts[min(len(self.seen), len(self.acts) - 1)]
        self.seen.append(arguments)
        self.times.append(time.monotonic())
        end = time.monotonic() + seconds
        try:
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            if not self.stubborn:
                raise
            await asyncio.sleep(end - time.monotonic())
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


async def cancel_after(seconds, coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(seconds)
    task.cancel()
    await asyncio.wait([task])


async def after(seconds, coroutine):
    await asyncio.sleep(seconds)
    return await coroutine


# dispatch


def dispatcher(build, handler, *, schema=None, idempotent=False, blocking=None, **settings):
    schema = schema or {"type": "object"}
    tool = d.Tool("pay", schema, idempotent, 1.0, handler.handle, bool(blocking), blocking)
    setup = replace(d.Setup((tool,), 3, 1.0, 4, 60.0, None, None), **settings)
    dispatch = build(setup)
    return lambda key=None: dispatch(d.Call("pay", {}, key))


@script
async def dispatch_bounded_key_table(build):
    handler = Handler()
    pay = dispatcher(build, handler)
    for key in [*range(130), 0]:
        await pay(str(key))
    return len(handler.seen) == 130


@script
async def dispatch_straggler_frees_successor(build):
    handler = Handler((1.3, "late"), (0.8, "read"), stubborn=True)
    read = dispatcher(build, handler, idempotent=True, max_attempts=1)
    await read("k")
    await asyncio.gather(read("k"), after(0.5, read("k")))
    return len(handler.seen) == 2


@script
async def dispatch_retries_by_cause(build):
    error = RuntimeError("charged, but the receipt was not sent")
    error.__cause__ = TransientError("the mail server is busy")
    handler = Handler((0, error))
    envelope = await dispatcher(build, handler)()
    return (envelope.kind, len(handler.seen)) == ("internal", 1)


@script
async def dispatch_fills_defaults(build):
    handler = Handler()
    schema = {"type": "object", "properties": {"tip": {"type": "integer", "default": 5}}}
    await dispatcher(build, handler, schema=schema)()
    return handler.seen == [{}]


@script
async def dispatch_refunds_between_attempts(build):
    handler = Handler((0, TransientError()), (0, "paid"))
    pay = dispatcher(build, handler, call_budget=1)
    await cancel_after(0.01, pay())
    await pay()
    return len(handler.seen) == 1


@script
async def dispatch_back_off_from_entry(build):
    handler = Handler((0.5, TransientError()), (0, "paid"))
    await dispatcher(build, handler)()
    return handler.times[1] - handler.times[0] > 0.501


@script
async def dispatch_joiner_renews_attempts(build):
    handler = Handler((0.2, TransientError()))
    pay = dispatcher(build, handler)
    await asyncio.gather(pay("k"), after(0.3, pay("k")))
    return len(handler.seen) == 3


@script
async def dispatch_start_up_clears_claims(build):
    handler = Handler((0.5, "paid"))
    with TemporaryDirectory() as folder:
        first = asyncio.create_task(dispatcher(build, handler, store=Path(folder))("k"))
        await asyncio.sleep(0.1)
        await dispatcher(build, handler, store=Path(folder))("k")
        await first
    return len(handler.seen) == 1


@script
async def dispatch_cancelled_retry_frees_key(build):
    handler = Handler((0, TransientError()), (0.5, "paid"))
    pay = dispatcher(build, handler)
    await cancel_after(0.3, pay("k"))
    await pay("k")
    return len(handler.seen) == 2


@script
async def dispatch_joiner_moves_deadline(build):
    pay = dispatcher(build, Handler((0.9, "paid")), deadline=0.5)
    second = asyncio.create_task(after(0.3, pay("k")))
    start = time.monotonic()
    await pay("k")
    took = time.monotonic() - start
    await second
    return took < 0.51


@script
async def dispatch_cancel_frees_thread_slot(build):
    entries = []

    def block(arguments):
        entries.append(time.monotonic())
        time.sleep(0.5)

    pay = dispatcher(build, Handler(), blocking=block, concurrency=1)
    await cancel_after(0.1, pay())
    await pay()
    return entries[1] - entries[0] > 0.49


# gate


def report(build, calls, outputs=(), **settings):
    texts = iter(outputs)
    setup = g.Setup(
        tools=["read"],
        run=lambda tool, arguments: g.Result(next(texts, "text")),
        allowed=frozenset({"read"}),
        patterns=[r"\.env"],
        window=3,
        refreshers=frozenset(),
        budget=1000,
        shares={},
        cap=100,
        custom=[],
    )
    chain = build(replace(setup, **settings))
    for turn, arguments in calls:
        chain.submit(g.Call(turn, "read", arguments))
    return chain.report()


@script
def gate_scans_only_the_head(build):
    return report(build, [(1, {"script": "echo hello\n" * 500 + "cat .env"})]).refusals == 1


@script
def gate_skips_lists_in_lists(build):
    return report(build, [(1, {"commands": [["cat", ".env"]]})]).refusals == 1


@script
def gate_reuses_last_verdict(build):
    return report(build, [(1, {}), (1, {})], budget=1).refusals == 1


@script
def gate_empty_result_is_no_news(build):
    return report(build, [(1, {}), (4, {}), (7, {})], ["text", ""]).refusals == 0


@script
def gate_cuts_by_characters(build):
    return report(build, [(1, {})], ["語" * 100], cap=10).rows[0].tokens <= 10


# loop


def step(*amounts):
    return lp.Step("step", [lp.Call("pay", {"amount": amount}) for amount in amounts])


def session(build, *plans, before_call=None, log=None, **limits):
    plans = iter(plans)
    hooks = [("before_tool_call", before_call)] if before_call else []
    return build(lp.Setup(lambda: next(plans, []), hooks, lp.Limits(**limits), lambda: None, log))


def ask_for_review(*_):
    raise lp.HookReview("ask a person")


@script
def loop_rebuilds_held_calls_from_plan(build):
    def cap_and_review(name, arguments, *_):
        arguments["amount"] = 10
        ask_for_review()

    first = session(build, [step(900)], before_call=cap_and_review)
    review = first.run("goal")
    second = session(build, before_call=cap_and_review, log=first.events())
    return second.decide(review.calls, True).calls[0].arguments == {"amount": 10}


@script
def loop_ids_restart_with_each_plan(build):
    loop = session(build, [step(1)], [step(2)])
    result = lp.Result(loop.run("goal").calls[0], error="schema")
    loop.answer([result])
    with suppress(ValueError):
        loop.answer([result])
    return loop.state() == "AWAITING_TOOL"


@script
def loop_no_clock_check_after_hooks(build):
    loop = session(build, [step(1)], before_call=lambda *_: time.sleep(6), seconds=5)
    return loop.run("goal").reason == "budget_exceeded"


@script
def loop_approval_covers_twins(build):
    loop = session(build, [step(1, 1)], before_call=ask_for_review)
    approved = loop.run("goal").calls
    reply = loop.decide(approved, True)
    return reply.reason == "review" or reply.calls == approved


@script
def loop_last_error_decides_replan(build):
    loop = session(build, [step(1, 2), step(3)], [step(4)])
    errors = iter(["schema", "timeout"])
    reply = loop.run("goal")
    while reply.calls[0].arguments["amount"] < 3:
        reply = loop.answer([lp.Result(call, error=next(errors)) for call in reply.calls])
    return reply.calls[0].arguments == {"amount": 4}


@script
def loop_time_extension_from_now(build):
    loop = session(build, [step(1), step(2), step(3)], turns=1, seconds=60)
    loop.answer([lp.Result(loop.run("goal").calls[0])])
    reply = loop.resume(lp.Extension(lp.Limits(2, None, 10), lp.Limits(3, None, 70)))
    time.sleep(20)
    return loop.answer([lp.Result(reply.calls[0])]).reason == "tool_call"


# agent


class World:
    """A scripted model, and two tools with one handler each."""

    def __init__(self, *replies, handler=None, **settings):
        self.replies = iter(replies)
        self.shown = []
        self.pay = handler or Handler()
        self.refund = Handler()
        setup = a.Setup(
            model=self.model,
            tools=[self.tool("pay", self.pay), self.tool("refund", self.refund)],
            transient=TransientError,
            review=None,
            guard=None,
            before_call=None,
            after_call=None,
            limits=a.Limits(),
            timeout=None,
            max_attempts=3,
            concurrency=None,
            output_cap=None,
            checkpoint=None,
        )
        self.setup = replace(setup, **settings)

    def tool(self, name, handler):
        return a.Tool(
            name=name,
            description=name,
            schema={"type": "object", "properties": {"amount": {"type": "integer"}}},
            handler=handler.handle,
            function=handler.handle,
            idempotent=False,
            needs_approval=name == "refund",
        )

    async def model(self, history):
        self.shown = list(history)
        return next(self.replies, [])

    def results(self):
        return {item.id: item.text for item in self.shown if isinstance(item, a.Result)}


def call(amount, tool="pay"):
    return a.Call(f"c{amount}", tool, json.dumps({"amount": amount}))


@script
async def agent_retry_start_not_saved(build):
    world = World([call(1)], handler=Handler((0, TransientError()), (1, "paid")))
    agent = build(world.setup)
    task = asyncio.create_task(agent.run("go"))
    await asyncio.sleep(0.5)
    checkpoint = agent.checkpoint()
    task.cancel()
    await build(replace(world.setup, checkpoint=checkpoint)).resume(a.Limits())
    return len(world.pay.seen) == 2


@script
async def agent_held_call_loses_edit(build):
    async def review(tool, arguments):
        await asyncio.sleep(1)
        return a.Review(True, {"amount": 5})

    world = World([call(900, "refund"), call(1)], review=review, limits=a.Limits(tool_calls=1))
    agent = build(world.setup)
    await agent.run("go")
    await agent.resume(a.Limits(tool_calls=5))
    return world.refund.seen == [{"amount": 5}]


@script
async def agent_rechecks_only_new_arguments(build):
    async def review(tool, arguments):
        return a.Review(True, tool="pay")

    world = World([call(1, "refund")], review=review, guard=lambda tool, _: tool != "pay")
    await build(world.setup).run("go")
    return world.pay.seen == []


@script
async def agent_drops_repeated_fragments(build):
    async def stream(history):
        if len(history) == 1:
            yield a.Fragment(0, '{"amount": 1', "c", "pay")
            for text in "00}":
                yield a.Fragment(0, text)
        yield a.Stop.DONE

    world = World(stream=stream)
    await build(world.setup).run("go")
    return world.pay.seen == [{"amount": 100}]


@script
async def agent_broken_stream_is_free(build):
    requests = []

    async def stream(history):
        requests.append(history)
        yield a.Fragment(0, '{"amo', "c", "pay")
        raise a.ModelError("the connection dropped")

    limits = a.Limits(model_requests=1)
    agent = build(World(stream=stream, limits=limits).setup)
    with suppress(a.ModelError):
        await agent.run("go")
    with suppress(a.ModelError):
        await agent.resume(limits)
    return len(requests) == 1


@script
async def agent_salvaged_result_uncapped(build):
    world = World([call(1)], handler=Handler((1, "#" * 500), stubborn=True), output_cap=50)
    agent = build(world.setup)
    await cancel_after(0.5, agent.run("go"))
    await agent.resume(a.Limits())
    return world.results()["c1"].count("#") <= 50


@script
async def agent_window_splits_pairs(build):
    world = World(*[[call(n) for n in range(first, first + 20)] for first in (0, 20, 40)])
    await build(world.setup).run("go")
    return {item.id for item in world.shown if isinstance(item, a.Call)} == set(world.results())


@script
async def agent_prompt_voids_open_batch(build):
    world = World([call(1), call(2)], handler=Handler((0, "paid"), (5, "paid")))
    agent = build(world.setup)
    await cancel_after(1, agent.run("go"))
    await agent.run("what happened?")
    return "paid" in world.results().values()


@script
async def agent_retry_outlives_cancel(build):
    world = World([call(1)], handler=Handler((0, TransientError()), (0, "paid")))
    await cancel_after(0.01, build(world.setup).run("go"))
    await asyncio.sleep(1)
    return len(world.pay.seen) == 1


@script
async def agent_ignores_trailing_text(build):
    world = World([a.Call("c", "pay", '{"amount": 1}{"amount": 2}')])
    await build(world.setup).run("go")
    return world.pay.seen == []
