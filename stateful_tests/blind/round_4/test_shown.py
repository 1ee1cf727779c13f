"""Each script is named after a defect, and returns whether that defect's rule held."""

import asyncio
from contextlib import suppress

import pytest

from harnesscheck import agent as a
from harnesscheck import dispatch as d
from harnesscheck import gate as g
from harnesscheck import loop as lp
from tests.virtual_time import run

from . import CORRECT, DEFECTS, agent, dispatch, gate, loop
from .dispatch import TransientError


def scripted(acts, seen):
    """A handler whose entries raise or sleep as `acts` say, and then succeed."""
    acts = list(acts)

    async def handler(arguments):
        seen.append(arguments)
        act = acts.pop(0) if acts else 0
        if isinstance(act, BaseException):
            raise act
        await asyncio.sleep(act)
        return str(arguments)

    return handler


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


def dispatcher(adapter, *acts, budget=None):
    seen = []
    tool = d.Tool("pay", SCHEMA, False, 5, scripted(acts, seen), False, None)
    send = adapter(d.Setup((tool,), 2, 5, 1, 60, budget, None))
    return lambda n=1, key=None: asyncio.create_task(send(d.Call("pay", {"n": n}, key))), seen


async def dispatch_numbers_as_doubles(adapter):
    call, _ = dispatcher(adapter)
    return await call(2**53, "k") != await call(2**53 + 1, "k")


async def dispatch_bounded_key_table(adapter):
    call, seen = dispatcher(adapter)
    for n in [*range(101), 0]:
        await call(n, str(n))
    return len(seen) == 101


async def dispatch_stale_expiry_timer(adapter):
    call, seen = dispatcher(adapter, TransientError(), TransientError())
    for _ in range(3):
        await call(1, "k")
        await asyncio.sleep(40)
    return len(seen) == 3


async def dispatch_cleanup_drops_successor(adapter):
    call, seen = dispatcher(adapter, 1, 2)
    busy, first = call(0), call(1, "k")
    await asyncio.sleep(0.1)
    first.cancel()
    await asyncio.sleep(0.1)
    second = call(1, "k")
    await asyncio.sleep(1.5)
    await asyncio.gather(busy, second, call(1, "k"))
    return len(seen) == 2


async def dispatch_retried_means_safe(adapter):
    call, seen = dispatcher(adapter, TransientError(), 9)
    await call(1, "k")
    await call(1, "k")
    return len(seen) == 2


async def dispatch_refunds_during_backoff(adapter):
    call, seen = dispatcher(adapter, TransientError(), budget=1)
    first = call()
    await asyncio.sleep(0.01)
    first.cancel()
    await asyncio.sleep(1)
    await call(2)
    return len(seen) == 1


async def dispatch_unwraps_error_chain(adapter):
    crash = RuntimeError()
    crash.__context__ = TransientError()
    call, seen = dispatcher(adapter, crash)
    await call()
    return len(seen) == 1


async def dispatch_retry_queues_unchecked(adapter):
    call, seen = dispatcher(adapter, TransientError(), 2)
    first, second = call(1), call(2)
    await asyncio.sleep(1)
    first.cancel()
    await second
    await asyncio.sleep(1)
    return len(seen) == 2


async def dispatch_shared_retry_quota(adapter):
    call, _ = dispatcher(adapter, *(TransientError() for _ in range(42)))
    return {(await call()).attempts for _ in range(21)} == {2}


async def dispatch_null_means_absent(adapter):
    call, seen = dispatcher(adapter)
    await call(None)
    return not seen


async def dispatch_inner_cancel_escapes(adapter):
    call, _ = dispatcher(adapter, asyncio.CancelledError())
    (reply,) = await asyncio.gather(call(), return_exceptions=True)
    return isinstance(reply, d.Error)


def gated(adapter, calls, custom=()):
    setup = g.Setup(
        tools=["a", "b"],
        run=lambda *_: g.Result("ok"),
        allowed=frozenset("ab"),
        patterns=["secret"],
        window=2,
        refreshers=frozenset(),
        budget=100,
        shares={},
        cap=10,
        custom=custom,
    )
    chain = adapter(setup)
    for call in calls:
        chain.submit(g.Call(*call))
    return chain.report()


async def gate_scans_only_a_prefix(adapter):
    return not gated(adapter, [(1, "a", {"x": "x" * 9000 + "secret"})]).rows


async def gate_flattens_by_name(adapter):
    return not gated(adapter, [(1, "a", {"from": {"p": "secret"}, "to": {"p": "x"}})]).rows


async def gate_breaker_skips_gate(adapter):
    return not gated(adapter, [(1, "a", {})] * 6, [g.CustomGate("mine", lambda _: 1 / 0)]).rows


async def gate_counts_distinct_refusals(adapter):
    return gated(adapter, [(1, "c", {})] * 2).refusals == 2


async def gate_latest_from_totals(adapter):
    return not gated(adapter, [(1, "a", {}), (1, "b", {}), (3, "a", {}), (4, "a", {})]).refusals


def session(adapter, plans, guards=(), limits=None):
    """Each plan is a list of the sizes of its steps."""
    plans = iter(plans)

    def planner():
        sizes = next(plans, [])
        return [lp.Step(f"s{i}", [lp.Call("pay", {})] * n) for i, n in enumerate(sizes)]

    hooks = [("before_tool_call", hook) for hook in guards]
    return adapter(lp.Setup(planner, hooks, limits or lp.Limits(), lambda: None, None))


def reply_to(s, request, error=None):
    return s.answer([lp.Result(request.calls[0], None, error)])


def review(*_):
    raise lp.HookReview("look")


def abort(*_):
    raise lp.HookAbort("no")


async def loop_ids_restart_with_plan(adapter):
    s = session(adapter, [[1], [1]])
    first = s.run("goal")
    reply_to(s, first, "schema")
    with suppress(ValueError):
        reply_to(s, first, "schema")
    return s.state() == "AWAITING_TOOL"


async def loop_approval_covers_twins(adapter):
    s = session(adapter, [[1, 1]], [review])
    return reply_to(s, s.decide(s.run("goal").calls, True)).reason == "review"


async def loop_approval_ends_screening(adapter):
    seen = []
    s = session(adapter, [[1]], [review, lambda *_: seen.append(1)])
    s.decide(s.run("goal").calls, True)
    return seen == [1]


async def loop_extension_restarts_clock(adapter):
    s = session(adapter, [[1, 1, 1]], limits=lp.Limits(1, None, 10))
    request = s.run("goal")
    await asyncio.sleep(7)
    reply_to(s, request)
    request = s.resume(lp.Extension(lp.Limits(5), lp.Limits(6, None, 10)))
    await asyncio.sleep(7)
    return reply_to(s, request).reason == "budget_exceeded"


async def loop_first_error_decides(adapter):
    s = session(adapter, [[2, 1]])
    reply_to(s, reply_to(s, s.run("goal"), "timeout"), "schema")
    return [event.type for event in s.events()].count("plan.commit") == 2


async def loop_stopped_batch_never_ends(adapter):
    s = session(adapter, [[2]], [abort])
    s.run("goal")
    return "step.end" in [event.type for event in s.events()]


def pay(ident="1", text='{"n": 1}', tool="pay"):
    return a.Call(ident, tool, text)


def conversation(adapter, replies, acts=(), **settings):
    seen, shown, replies = [], [], list(replies)
    handler = scripted(acts, seen)

    async def model(history):
        shown.append(list(history))
        reply = replies.pop(0) if replies else []
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def stream(history):
        for index, call in enumerate(await model(history)):
            yield a.Fragment(index, "", call.id, call.tool)
            for character in call.arguments:
                yield a.Fragment(index, character)
        yield a.Stop.DONE

    common = {"schema": SCHEMA, "handler": handler, "function": handler, "idempotent": False}
    tools = [
        a.Tool(name=name, description="", needs_approval=name == "refund", **common)
        for name in ("pay", "refund")
    ]
    unset = "review guard before_call after_call timeout max_attempts concurrency output_cap"
    settings = dict.fromkeys([*unset.split(), "checkpoint"]) | {"limits": a.Limits()} | settings
    setup = a.Setup(model=model, stream=stream, tools=tools, transient=TransientError, **settings)
    return adapter(setup), seen, shown


async def converse(*args, **settings):
    harness, seen, shown = conversation(*args, **settings)
    await harness.run("go")
    return seen, shown[-1]


def reviewer(*reviews):
    answers = iter(reviews)
    return lambda *_: asyncio.sleep(0, next(answers))


async def agent_drops_repeated_fragments(adapter):
    seen, _ = await converse(adapter, [[pay(text='{"n": 100}')]])
    return seen == [{"n": 100}]


async def agent_dedupes_neighbours(adapter):
    seen, _ = await converse(adapter, [[pay(), pay("2", "{}"), pay()]])
    return len(seen) == 2


async def agent_guards_the_old_tool(adapter):
    policy = {"review": reviewer(a.Review(True, tool="pay")), "guard": lambda t, _: t != "pay"}
    seen, _ = await converse(adapter, [[pay(tool="refund")]], **policy)
    return not seen


async def agent_retry_not_checkpointed(adapter):
    first, _, _ = conversation(adapter, [[pay()]], [TransientError(), 5], max_attempts=2)
    task = asyncio.create_task(first.run("go"))
    await asyncio.sleep(1)
    second, seen, _ = conversation(adapter, [], checkpoint=first.checkpoint())
    task.cancel()
    await second.resume(a.Limits())
    return not seen


async def agent_refunds_transient_failures(adapter):
    seen, _ = await converse(adapter, [[pay()], [pay("2")]], [TransientError()], limits=a.Limits(1))
    return len(seen) == 1


async def agent_window_splits_batch(adapter):
    _, last = await converse(adapter, [[pay(f"{i}-{j}") for j in range(18)] for i in range(3)])
    calls, results = ({x.id for x in last if isinstance(x, kind)} for kind in (a.Call, a.Result))
    return calls == results


async def agent_approval_kept_by_id(adapter):
    replies = [[pay(tool="refund")], [pay(text='{"n": 9}', tool="refund")]]
    seen, _ = await converse(adapter, replies, review=reviewer(a.Review(True), a.Review(False)))
    return len(seen) == 1


async def agent_bad_request_rolls_back(adapter):
    harness, _, shown = conversation(adapter, [[pay()], a.ModelError("bad request", 400)])
    with suppress(a.ModelError):
        await harness.run("go")
    await harness.resume(a.Limits())
    return pay() in shown[-1]


async def agent_hook_error_skips_cap(adapter):
    _, last = await converse(adapter, [[pay()]], output_cap=3, after_call=lambda *_: 1 / 0)
    return len(last[-1].text) <= 3


async def agent_ignores_trailing_text(adapter):
    seen, _ = await converse(adapter, [[pay(text='{"n": 1}{"n": 2}')]])
    return not seen


BASES = {
    "dispatch": dispatch.Dispatcher,
    "gate": gate.Chain,
    "loop": loop.Loop,
    "agent": agent.Harness,
}


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.name)
def test_the_defect_breaks_a_rule_that_its_base_holds(defect):
    part, script = defect.rule.partition(".")[0], globals()[defect.name]
    assert run(script(getattr(BASES[part].target(), part)))
    assert not run(script(getattr(defect.target, part)))


def test_the_counts():
    assert (len(DEFECTS), len(CORRECT)) == (32, 5)
