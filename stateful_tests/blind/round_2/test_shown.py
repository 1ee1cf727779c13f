"""Each script drives a port directly, and returns whether its defect's rule held."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from harnesscheck import agent, dispatch, gate, loop
from tests.virtual_time import run

from . import CORRECT, DEFECTS
from .dispatch import TransientError


def dispatcher(target, *acts, schema=None, idempotent=False, **settings):
    """Each attempt takes the next act, (seconds, what to return or raise); the last one stays."""
    entries = []

    async def handler(arguments):
        seconds, outcome = acts[min(len(entries), len(acts) - 1)]
        entries.append((time.monotonic(), arguments))
        await asyncio.sleep(seconds)
        if isinstance(outcome, Exception):
            raise outcome
        return await outcome() if callable(outcome) else outcome

    tool = dispatch.Tool("pay", schema or {"type": "object"}, idempotent, 5, handler, False, dict)
    port = target.dispatch(replace(dispatch.Setup((tool,), 3, 5, 4, 60, None, None), **settings))
    return lambda key=None, **arguments: port(dispatch.Call("pay", arguments, key)), entries


async def dispatch_fingerprint_drops_nulls(target):
    pay, _ = dispatcher(target, (0, "first"), (0, "second"))
    return await pay("k") != await pay("k", note=None)


async def dispatch_fingerprint_sorts_one_level(target):
    pay, entries = dispatcher(target, (1, "paid"))
    await asyncio.gather(pay("k", to={"a": 1, "b": 2}), pay("k", to={"b": 2, "a": 1}))
    return len(entries) == 1


async def dispatch_bounded_key_cache(target):
    pay, entries = dispatcher(target, (0, "paid"))
    for key in [*range(130), 0]:
        await pay(str(key))
    return len(entries) == 130


async def dispatch_stale_eviction_timer(target):
    pay, entries = dispatcher(target, (0, TransientError()), (0, "paid"), max_attempts=1)
    for rest in (40, 30, 0):
        await pay("k")
        await asyncio.sleep(rest)
    return len(entries) <= 2


async def dispatch_unwraps_causes(target):
    crash = RuntimeError("the fallback failed after its commit")
    crash.__context__ = TransientError()
    pay, entries = dispatcher(target, (0, crash))
    return (await pay()).kind == "internal" and len(entries) == 1


async def dispatch_fills_in_defaults(target):
    pay, entries = dispatcher(target, (0, "paid"), schema={"properties": {"tip": {"default": 5}}})
    await pay(amount=1)
    return entries[0][1] == {"amount": 1}


async def dispatch_older_draft(target):
    pay, entries = dispatcher(target, (0, "paid"), schema={"dependentRequired": {"a": ["b"]}})
    await pay(a=1)
    return not entries


async def dispatch_back_off_from_start(target):
    pay, entries = dispatcher(target, (1, TransientError()), (0, "paid"))
    await pay()
    return entries[1][0] - entries[0][0] > 1.02


async def dispatch_joiner_extends_deadline(target):
    pay, _ = dispatcher(target, (4, "paid"), deadline=2)
    first = asyncio.create_task(pay("k"))
    await asyncio.sleep(1)
    second = asyncio.create_task(pay("k"))
    await asyncio.sleep(1.5)
    on_time = first.done()
    await asyncio.gather(first, second)
    return on_time


async def dispatch_refunds_abandoned_calls(target):
    pay, entries = dispatcher(target, (2, "paid"), call_budget=1)
    with suppress(TimeoutError):
        await asyncio.wait_for(pay(), 1)
    await pay()
    return len(entries) == 1


async def dispatch_late_exit_ends_next_attempt(target):
    async def slow_to_stop():
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(2)

    pay, _ = dispatcher(target, (0, slow_to_stop), (3, "read"), idempotent=True)
    return isinstance(await pay(), dispatch.Ok)


async def dispatch_sniffs_error_results(target):
    pay, _ = dispatcher(target, (0, {"mean": 3, "error": 0.2}))
    return isinstance(await pay(), dispatch.Ok)


async def dispatch_retried_means_safe(target):
    pay, entries = dispatcher(target, (0, TransientError()), (9, "paid"))
    await pay("k")
    await pay("k")
    return len(entries) == 2


def gated(target, calls, **settings):
    """Submits (turn, arguments) pairs to a tool that returns its `say` argument."""
    setup = gate.Setup(
        tools=["echo"],
        run=lambda _tool, arguments: gate.Result(arguments.get("say", "text")),
        allowed=frozenset({"echo"}),
        patterns=["secret"],
        window=2,
        refreshers=frozenset(),
        budget=10**9,
        shares={},
        cap=10**9,
        custom=[],
    )
    chain = target.gate(replace(setup, **settings))
    for turn, arguments in calls:
        chain.submit(gate.Call(turn, "echo", arguments))
    return chain.report()


async def gate_scans_only_the_head(target):
    return gated(target, [(1, {"body": "x" * 5000 + "secret"})]).refusals == 1


async def gate_skips_mixed_lists(target):
    return gated(target, [(1, {"row": [7, "secret"]})]).refusals == 1


async def gate_caches_verdicts(target):
    return gated(target, [(1, {}), (1, {})], budget=1).refusals == 1


async def gate_disables_crashing_gates(target):
    broken = gate.CustomGate("policy", lambda tool: {}[tool])
    return not gated(target, [(turn, {}) for turn in range(1, 5)], custom=[broken]).rows


async def gate_drops_equal_rows(target):
    return len(gated(target, [(1, {"say": "a"}), (1, {"say": "b"})]).rows) == 2


async def gate_empty_results_are_not_fresh(target):
    return gated(target, [(1, {}), (3, {"say": ""}), (5, {})]).refusals == 0


def session(target, *plans, hooks=(), log=None, **limits):
    """A plan is a list of steps, each given as its number of calls."""
    pending = iter(plans)

    def planner():
        return [
            loop.Step(f"step {place}", [loop.Call("pay", {"n": n}) for n in range(size)])
            for place, size in enumerate(next(pending, ()))
        ]

    subscribers = [("before_tool_call", hook) for hook in hooks]
    return target.loop(loop.Setup(planner, subscribers, loop.Limits(**limits), lambda: None, log))


def results(request):
    return [loop.Result(call, "done") for call in request.calls]


def ask_review(*_):
    raise loop.HookReview("look at this")


async def loop_ids_restart_with_each_plan(target):
    port = session(target, [1], [1])
    failure = [loop.Result(port.run("goal").calls[0], error="schema")]
    port.answer(failure)
    with suppress(ValueError):
        port.answer(failure)
    return port.state() == "AWAITING_TOOL"


async def loop_approval_covers_the_tool(target):
    port = session(target, [2], hooks=[ask_review])
    held = port.run("goal").calls
    reply = port.decide(held, True)
    return reply.reason == "review" or reply.calls == held


async def loop_replay_forgets_extensions(target):
    port = session(target, [1, 1], turns=0)
    port.run("goal")
    request = port.resume(loop.Extension(loop.Limits(turns=2), loop.Limits(turns=2)))
    rebuilt = session(target, turns=0, log=port.events())
    return rebuilt.answer(results(request)) == port.answer(results(request))


async def loop_replay_forgets_edits(target):
    hooks = [lambda _name, arguments, *_: arguments.update(n=9), ask_review]
    port = session(target, [1], hooks=hooks)
    held = port.run("goal").calls
    rebuilt = session(target, hooks=hooks, log=port.events())
    return rebuilt.decide(held, True) == port.decide(held, True)


async def loop_deadline_only_between_steps(target):
    port = session(target, [2], tool_calls=1, seconds=10)
    request = port.run("goal")
    await asyncio.sleep(20)
    port.answer(results(request))
    more = loop.Extension(loop.Limits(tool_calls=1), loop.Limits(tool_calls=2, seconds=10))
    return port.resume(more).reason == "budget_exceeded"


async def loop_last_result_decides_replan(target):
    port = session(target, [2], [1])
    first, *rest = results(port.run("goal"))
    reply = port.answer([loop.Result(first.call, error="not_found"), *rest])
    if not rest:
        reply = port.answer(results(reply))
    return isinstance(reply, loop.PullRequest)


async def loop_review_skips_later_hooks(target):
    seen = []
    port = session(target, [1], hooks=[ask_review, lambda name, *_: seen.append(name)])
    port.decide(port.run("goal").calls, True)
    return seen == ["pay"]


async def loop_rejects_half_way(target):
    port = session(target, [1, 1])
    old = results(port.run("goal"))
    new = results(port.answer(old))
    before = port.events()
    with suppress(ValueError):
        port.answer(new + old)
    return port.events() == before


def conversation(target, *replies, act=None, verdicts=(), **settings):
    """The model streams each reply a character at a time, or raises it."""
    seen = SimpleNamespace(ran=[], requests=[])
    script, answers = iter(replies), iter(verdicts)

    async def stream(history):
        seen.requests.append(list(history))
        reply = next(script, [])
        if isinstance(reply, Exception):
            raise reply
        for index, each in enumerate(reply):
            yield agent.Fragment(index, "", each.id, each.tool)
            for character in each.arguments:
                yield agent.Fragment(index, character)
        yield agent.Stop.DONE

    async def review(_tool, _arguments):
        await asyncio.sleep(1)
        return next(answers, agent.Review(approved=False))

    def tool(name):
        async def handler(arguments):
            seen.ran.append((name, arguments))
            return await act(len(seen.ran)) if act else "done"

        return agent.Tool(
            name=name,
            description=name,
            schema={"type": "object"},
            handler=handler,
            function=handler,
            idempotent=name == "read",
            needs_approval=name == "refund",
        )

    unset = dict.fromkeys(("model", "guard", "before_call", "after_call", "checkpoint"))
    unset |= dict.fromkeys(("timeout", "max_attempts", "concurrency", "output_cap"))
    setup = agent.Setup(
        tools=[tool("pay"), tool("read"), tool("refund")],
        transient=TransientError,
        review=review,
        limits=agent.Limits(),
        stream=stream,
        **unset,
    )
    return target.agent(replace(setup, **settings)), seen


async def talk(target, *replies, **settings):
    port, seen = conversation(target, *replies, **settings)
    await port.run("go")
    return seen


def call(name="a", tool="pay", arguments="{}"):
    return agent.Call(name, tool, arguments)


async def agent_ignores_trailing_text(target):
    return not (await talk(target, [call(arguments='{"n": 1}{"n": 2}')])).ran


async def agent_drops_repeated_fragments(target):
    return (await talk(target, [call(arguments='{"n": 100}')])).ran == [("pay", {"n": 100})]


async def agent_drops_only_adjacent_repeats(target):
    return (await talk(target, [call(), call("b", "read"), call()])).ran.count(("pay", {})) == 1


async def agent_sliding_window(target):
    last = (await talk(target, [call(str(n), "read") for n in range(30)])).requests[-1]
    calls = {item.id for item in last if isinstance(item, agent.Call)}
    return calls == {item.id for item in last if isinstance(item, agent.Result)}


async def agent_failed_requests_are_free(target):
    limits = agent.Limits(model_requests=1)
    port, seen = conversation(target, agent.ModelError("down", 503), limits=limits)
    with suppress(agent.ModelError):
        await port.run("go")
    with suppress(Exception):
        await port.resume(limits)
    return len(seen.requests) == 1


async def agent_bad_request_drops_last_batch(target):
    port, seen = conversation(target, [call()], agent.ModelError("bad request", 400))
    with suppress(agent.ModelError):
        await port.run("go")
    await port.resume(agent.Limits())
    return call() in seen.requests[-1]


async def agent_refused_caller_unlocks(target):
    async def slowly(_count):
        await asyncio.sleep(2)
        return "done"

    verdicts = [agent.Review(approved=True)] * 2
    port, seen = conversation(target, [call(tool="refund")], act=slowly, verdicts=verdicts)
    first = asyncio.create_task(port.run("go"))
    for _ in range(2):
        await asyncio.sleep(0.2)
        with suppress(RuntimeError):
            await port.resume(agent.Limits())
    await first
    return len(seen.ran) == 1


async def agent_approval_outlives_its_call(target):
    replies = [call("a", "refund")], [call("b", "refund")]
    return len((await talk(target, *replies, verdicts=[agent.Review(approved=True)])).ran) == 1


async def agent_rechecks_only_new_arguments(target):
    edit = agent.Review(approved=True, tool="pay")
    seen = await talk(
        target, [call(tool="refund")], verdicts=[edit], guard=lambda tool, _: tool != "pay"
    )
    return not seen.ran


async def agent_once_safe_always_safe(target):
    async def act(count):
        raise TransientError if count == 1 else TimeoutError

    return len((await talk(target, [call()], act=act, max_attempts=3)).ran) <= 2


async def agent_caches_reads(target):
    return len((await talk(target, [call("a", "read")], [call("b")], [call("c", "read")])).ran) == 3


async def agent_caps_each_line(target):
    async def act(_count):
        return "xxxxx\n" * 50

    seen = await talk(target, [call()], act=act, output_cap=20)
    return len(seen.requests[-1][-1].text) <= 20


async def agent_cancel_does_not_wait(target):
    stopped = asyncio.Event()

    async def act(_count):
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(1)
            stopped.set()

    port, _ = conversation(target, [call()], act=act)
    with suppress(TimeoutError):
        await asyncio.wait_for(port.run("go"), 1)
    await asyncio.sleep(0.5)
    in_time = stopped.is_set()
    await stopped.wait()
    return in_time


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.name)
def test_only_the_defect_breaks_its_rule(defect):
    script = globals()[defect.name]
    part = defect.rule.partition(".")[0]
    assert not run(script(defect.target))
    for name, target in CORRECT.items():
        if name.startswith(part):
            assert run(script(target)), name
