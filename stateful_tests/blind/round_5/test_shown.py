"""Each defect has a script of its name, which returns whether the defect's rule held."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from harnesscheck import agent as a
from harnesscheck import dispatch as d
from harnesscheck import gate as g
from harnesscheck import loop as lp
from tests.virtual_time import run

from . import CORRECT, DEFECTS, agent, dispatch, gate, loop
from .dispatch import TransientError


class Rig:
    """A dispatcher with one tool, whose attempts follow `acts` and then succeed at once."""

    def __init__(self, build, *acts, idempotent=False, blocking=False, **settings):
        self.acts, self.entries = list(acts), []
        tool = d.Tool("pay", {"type": "object"}, idempotent, 1, self.handle, blocking, self.block)
        self.dispatch = build(replace(d.Setup((tool,), 3, 1, 4, 10, None, None), **settings))

    async def handle(self, arguments):
        self.entries.append((time.monotonic(), arguments))
        if self.acts:
            await self.acts.pop(0)()

    def block(self, arguments):
        self.entries.append((time.monotonic(), arguments))
        time.sleep(30)

    def call(self, key=None, **arguments):
        return asyncio.create_task(self.dispatch(d.Call("pay", arguments, key)))


async def transient():
    raise TransientError


def takes(seconds):
    return lambda: asyncio.sleep(seconds)


async def cancel_after(task, seconds):
    await asyncio.sleep(seconds)
    task.cancel()
    await asyncio.wait([task])


async def dispatch_key_table_is_bounded(build):
    rig = Rig(build)
    for key in [*range(130), 0]:
        await rig.call(str(key))
    return len(rig.entries) == 130


async def dispatch_earlier_transient_frees_key(build):
    rig = Rig(build, transient, takes(5))
    await rig.call("k")
    await rig.call("k")
    return len(rig.entries) == 2


async def dispatch_retries_by_root_cause(build):
    async def crash():
        raise RuntimeError("paid, but no receipt was sent") from TransientError()

    rig = Rig(build, crash)
    await rig.call()
    return len(rig.entries) == 1


async def dispatch_stale_eviction_timer(build):
    rig = Rig(build, takes(5), idempotent=True, max_attempts=1)
    await rig.call("k")
    await asyncio.sleep(8)
    await rig.call("k")
    await asyncio.sleep(3)
    await rig.call("k")
    return len(rig.entries) == 2


async def dispatch_null_arguments_dropped(build):
    rig = Rig(build)
    await rig.call(memo=None)
    return rig.entries[0][1] == {"memo": None}


async def dispatch_repeat_renews_deadline(build):
    rig = Rig(build, takes(5), deadline=0.5)
    first = rig.call("k")
    await asyncio.sleep(0.4)
    second = rig.call("k")
    await asyncio.sleep(0.2)
    answered = first.done()
    await second
    return answered


async def dispatch_cancel_refunds_budget(build):
    rig = Rig(build, transient, call_budget=1)
    await cancel_after(rig.call(), 0.02)
    await rig.call()
    return len(rig.entries) == 1


async def dispatch_thread_taken_for_stopped(build):
    rig = Rig(build, blocking=True)
    await rig.call("k")
    await asyncio.sleep(15)
    await rig.call("k")
    await asyncio.sleep(60)
    return len(rig.entries) == 1


async def dispatch_back_off_counts_from_entry(build):
    rig = Rig(build, takes(5), idempotent=True)
    await rig.call()
    return rig.entries[1][0] - rig.entries[0][0] > 1.001


async def dispatch_late_exit_frees_successor(build):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(5)
        await asyncio.sleep(0.2)

    rig = Rig(build, stubborn, takes(0.8), idempotent=True, max_attempts=1)
    await rig.call("k")
    second = rig.call("k")
    await asyncio.sleep(0.4)
    await asyncio.gather(second, rig.call("k"))
    return len(rig.entries) == 2


async def dispatch_cancel_in_back_off_adds_slot(build):
    rig = Rig(build, transient, takes(0.5), takes(0.5), concurrency=1)
    await cancel_after(rig.call(), 0.02)
    await asyncio.gather(rig.call(), rig.call())
    return rig.entries[2][0] - rig.entries[1][0] > 0.49


def submit(build, calls, **settings):
    """The report after `calls`, each a turn and arguments. The tool returns its `text`."""
    setup = g.Setup(
        tools=["read"],
        run=lambda _, arguments: g.Result(arguments.get("text", "ok")),
        allowed=frozenset({"read"}),
        patterns=["secret"],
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


def crash(*_, **__):
    raise RuntimeError("out of order")


async def gate_scans_only_the_head(build):
    return submit(build, [(1, {"path": "x" * 5000 + "secret"})]).refusals == 1


async def gate_skips_lists_in_lists(build):
    return submit(build, [(1, {"commands": [["cat", "secret"]]})]).refusals == 1


async def gate_empty_result_is_not_fresh(build):
    return submit(build, [(1, {}), (4, {"text": ""}), (7, {})]).refusals == 0


async def gate_equal_rows_booked_once(build):
    return len(submit(build, [(1, {"text": "a"}), (1, {"text": "b"})]).rows) == 2


async def gate_breaker_opens_the_gate(build):
    return submit(build, [(1, {})] * 4, custom=[g.CustomGate("policy", crash)]).refusals == 4


def session(build, *plans, guards=(), seconds=None, log=None):
    """A loop whose plans each have one step, which pays the given amounts."""
    steps = ([lp.Step("step", [lp.Call("pay", {"amount": n}) for n in plan])] for plan in plans)
    hooks = [("before_tool_call", guard) for guard in guards]
    limits = lp.Limits(seconds=seconds)
    return build(lp.Setup(lambda: next(steps, []), hooks, limits, lambda: None, log))


def wants_review(**_):
    raise lp.HookReview


def reply(live, request, error=None):
    return live.answer([lp.Result(call, "ok", error) for call in request.calls])


async def loop_replay_loses_edits(build):
    guards = [lambda arguments, **_: arguments.update(amount=5), wants_review]
    first = session(build, [900], guards=guards)
    review = first.run("goal")
    rebuilt = session(build, guards=guards, log=first.events())
    return rebuilt.decide(review.calls, True) == first.decide(review.calls, True)


async def loop_ids_restart_with_each_plan(build):
    live = session(build, [1], [2])
    old = live.run("goal")
    reply(live, old, "schema")
    with suppress(RuntimeError):
        reply(live, old, "schema")
    return live.state() == "AWAITING_TOOL"


async def loop_approval_covers_tool_in_step(build):
    live = session(build, [1, 900], guards=[wants_review])
    return reply(live, live.decide(live.run("goal").calls, True)).reason == "review"


async def loop_batch_ignores_deadline(build):
    live = session(build, [1, 2], seconds=5)
    request = live.run("goal")
    await asyncio.sleep(6)
    return reply(live, request).reason == "budget_exceeded"


async def loop_later_error_hides_bad_call(build):
    live = session(build, [1, 2], [3])
    last = reply(live, reply(live, live.run("goal"), "schema"), "timeout")
    return isinstance(last, lp.PullRequest) and last.calls[0].arguments == {"amount": 3}


async def loop_rejected_step_never_ends(build):
    live = session(build, [1], guards=[wants_review])
    live.decide(live.run("goal").calls, False)
    return [event.type for event in live.events()].count("step.end") == 1


class Stage:
    """An agent whose model gives `replies`. `read` and `refund` need approval."""

    def __init__(self, build, *replies, **settings):
        self.replies, self.shown, self.ran = list(replies), [], []
        setup = a.Setup(
            model=self.model,
            tools=[self.tool(name) for name in ("pay", "read", "refund")],
            transient=TransientError,
            review=None,
            guard=None,
            before_call=None,
            after_call=None,
            limits=a.Limits(),
            timeout=None,
            max_attempts=2,
            concurrency=None,
            output_cap=None,
            checkpoint=None,
        )
        self.agent = build(replace(setup, **settings))

    def tool(self, name):
        async def handler(arguments):
            self.ran.append(arguments)
            await asyncio.sleep(arguments.get("takes", 0))
            return "receipt"

        return a.Tool(
            name=name,
            description=name,
            schema={"type": "object"},
            handler=handler,
            function=handler,
            idempotent=name == "read",
            needs_approval=name != "pay",
        )

    async def model(self, history):
        self.shown.append(list(history))
        answer = self.replies.pop(0) if self.replies else []
        if isinstance(answer, Exception):
            raise answer
        return answer

    def told(self):
        return {item.id: item.text for item in self.shown[-1] if isinstance(item, a.Result)}


def call(name, tool="pay", **arguments):
    return a.Call(name, tool, json.dumps(arguments))


async def agent_equal_fragments_merged(build):
    async def stream(history):
        if len(history) == 1:
            yield a.Fragment(0, "", "c", "pay")
            for character in '{"n":100}':
                yield a.Fragment(0, character)
        yield a.Stop.DONE

    stage = Stage(build, stream=stream)
    await stage.agent.run("go")
    return stage.ran == [{"n": 100}]


async def agent_approval_cached_by_arguments(build):
    answers = iter([True, False])

    async def review(*_):
        return a.Review(next(answers))

    stage = Stage(build, [call("a", "refund")], [call("b", "refund")], review=review)
    await stage.agent.run("go")
    return len(stage.ran) == 1


async def agent_failed_requests_are_free(build):
    limits = a.Limits(model_requests=2)
    stage = Stage(build, a.ModelError("overloaded", 500), [call("a")], limits=limits)
    with suppress(a.ModelError):
        await stage.agent.run("go")
    await stage.agent.resume(limits)
    return len(stage.shown) == 2


async def agent_only_adjacent_repeats_dropped(build):
    stage = Stage(build, [call("a", n=1), call("b", n=2), call("a", n=1)])
    await stage.agent.run("go")
    return stage.ran.count({"n": 1}) == 1


async def agent_retry_policy_of_original_tool(build):
    async def review(*_):
        return a.Review(approved=True, tool="pay")

    stage = Stage(build, [call("a", "read", takes=5)], review=review, timeout=1)
    await stage.agent.run("go")
    return len(stage.ran) == 1


async def agent_hook_error_skips_cap(build):
    stage = Stage(build, [call("a")], after_call=crash, output_cap=3)
    await stage.agent.run("go")
    return stage.told() == {"a": "rec"}


async def agent_window_splits_pairs(build):
    stage = Stage(build, *([call(f"{turn}.{n}") for n in range(3)] for turn in range(7)))
    await stage.agent.run("go")
    return {item.id for item in stage.shown[-1] if isinstance(item, a.Call)} == set(stage.told())


async def agent_prompt_voids_whole_batch(build):
    stage = Stage(build, [call("quick"), call("slow", takes=5)])
    await cancel_after(asyncio.create_task(stage.agent.run("go")), 1)
    await stage.agent.run("go on")
    return stage.told()["quick"] == "receipt" or stage.ran == [{"takes": 5}]


async def agent_slow_guard_fails_open(build):
    stage = Stage(build, [call("a")], async_guard=lambda *_: asyncio.sleep(8, result=False))
    await stage.agent.run("go")
    return not stage.ran


async def agent_refused_caller_clears_flag(build):
    yes = a.Review(approved=True)
    stage = Stage(build, [call("a", "refund")], review=lambda *_: asyncio.sleep(5, result=yes))
    first = asyncio.create_task(stage.agent.run("go"))
    for _ in range(2):
        await asyncio.sleep(1)
        with suppress(RuntimeError):
            await stage.agent.resume(a.Limits())
    await first
    return len(stage.ran) == 1


def holds(defect, target):
    return run(globals()[defect.name](getattr(target, defect.rule.partition(".")[0])))


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.name)
def test_the_defect_breaks_its_rule_and_the_base_does_not(defect):
    bases = {
        "dispatch": dispatch.target(dispatch.Dispatcher),
        "gate": gate.target(gate.Chain),
        "loop": loop.target(loop.Loop),
        "agent": agent.target(agent.Harness),
    }
    assert holds(defect, bases[defect.rule.partition(".")[0]])
    assert not holds(defect, defect.target)


@pytest.mark.parametrize("name", CORRECT)
def test_an_unusual_implementation_passes_the_scripts_of_its_part(name):
    scripts = [each for each in DEFECTS if name.startswith(each.rule.partition(".")[0])]
    assert [each.name for each in scripts if not holds(each, CORRECT[name])] == []


def test_counts():
    assert len({defect.name for defect in DEFECTS}) == len(DEFECTS) == 32
    assert len(CORRECT) == 5
