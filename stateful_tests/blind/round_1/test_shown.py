"""Each defect breaks its rule under a plain script, and the correct ones do not.

A script bears its defect's name, is handed an adapter, and returns whether the rule held.
"""

import asyncio
import contextlib
import selectors
import time
from unittest import mock

import pytest

from harnesscheck import agent, dispatch, gate, loop
from stateful_tests.blind.round_1 import CORRECT, DEFECTS, PARTS

BASES = {
    "dispatch": PARTS["dispatch"].Dispatcher,
    "gate": PARTS["gate"].Chain,
    "loop": PARTS["loop"].Loop,
    "agent": PARTS["agent"].Harness,
}
BUSY = PARTS["dispatch"].TransientError
AGENT_BUSY = PARTS["agent"].TransientError
SCRIPTS = {}


def script(function):
    SCRIPTS[function.__name__] = function
    return function


class JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the script hangs"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.jumps = JumpingSelector()
        super().__init__(self.jumps)

    def time(self):
        return self.jumps.now


def holds(name, target):
    verdict = SCRIPTS[name](getattr(target, name.split("_")[0]))
    if not asyncio.iscoroutine(verdict):
        return verdict
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(verdict)


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.name)
def test_only_the_defect_breaks_its_rule(defect):
    part = defect.rule.split(".")[0]
    assert holds(defect.name, PARTS[part].target(BASES[part])) is True
    assert holds(defect.name, defect.target) is False
    for name, target in CORRECT.items():
        if name.startswith(part):
            assert holds(defect.name, target) is True, name


class Handler:
    """Plays its acts in turn: an exception to raise, seconds to take, or a function to await."""

    def __init__(self, *acts):
        self.acts = list(acts)
        self.seen = []

    async def __call__(self, arguments):
        self.seen.append(dict(arguments))
        act = self.acts.pop(0) if self.acts else 0
        if isinstance(act, Exception):
            raise act
        await (act(arguments) if callable(act) else asyncio.sleep(act))
        return f"receipt {len(self.seen)}"


async def cancel_after(seconds, work):
    task = asyncio.ensure_future(work)
    await asyncio.sleep(seconds)
    task.cancel()
    await asyncio.wait([task])


def payer(adapter, handler, schema=None, concurrency=100, budget=None):
    tool = dispatch.Tool("pay", schema or {"type": "object"}, False, 10, handler, False, None)
    send = adapter(dispatch.Setup((tool,), 2, 10, concurrency, 60, budget, None))
    return lambda key=None, **arguments: send(dispatch.Call("pay", arguments, key))


@script
async def dispatch_sorts_only_top_level(adapter):
    pay = payer(adapter, handler := Handler(1, 1))
    await asyncio.gather(pay("k", to={"a": 1, "b": 2}), pay("k", to={"b": 2, "a": 1}))
    return len(handler.seen) == 1


@script
async def dispatch_true_equals_one(adapter):
    pay = payer(adapter, Handler())
    return (await pay("k", value=1)).result != (await pay("k", value=True)).result


@script
async def dispatch_evicts_live_keys(adapter):
    pay = payer(adapter, handler := Handler())
    for key in [*range(300), 0]:
        await pay(str(key))
    return len(handler.seen) == 300


@script
async def dispatch_folds_key_case(adapter):
    pay = payer(adapter, handler := Handler())
    await pay("aGk")
    await pay("aGK")
    return len(handler.seen) == 2


@script
async def dispatch_stale_expiry_timer(adapter):
    pay = payer(adapter, handler := Handler(BUSY("busy"), BUSY("busy")))
    for _ in range(3):
        await pay("k")
        await asyncio.sleep(40)
    return len(handler.seen) == 3


@script
async def dispatch_transient_anywhere_in_chain(adapter):
    crash = ValueError("the fallback paid, then crashed")
    crash.__context__ = BUSY("busy")
    await payer(adapter, handler := Handler(crash))()
    return len(handler.seen) == 1


@script
async def dispatch_old_schema_draft(adapter):
    schema = {"type": "object", "dependentRequired": {"amount": ["currency"]}}
    await payer(adapter, handler := Handler(), schema)(amount=1)
    return not handler.seen


@script
async def dispatch_retry_sees_edited_arguments(adapter):
    async def consume(arguments):
        arguments.pop("amount")
        raise BUSY("busy")

    await payer(adapter, handler := Handler(consume))(amount=1)
    return handler.seen == [{"amount": 1}] * 2


@script
async def dispatch_cancel_frees_slot_early(adapter):
    at_exit = []

    async def slow_to_stop(_arguments):
        try:
            await asyncio.sleep(5)
        finally:
            await asyncio.sleep(1)
            at_exit.append(len(handler.seen))

    pay = payer(adapter, handler := Handler(slow_to_stop, 3), concurrency=1)
    await cancel_after(1, pay())
    await pay()
    return at_exit == [1]


@script
async def dispatch_refunds_cancelled_calls(adapter):
    pay = payer(adapter, handler := Handler(5), budget=1)
    await cancel_after(1, pay())
    await pay()
    return len(handler.seen) == 1


@script
async def dispatch_message_from_first_argument(adapter):
    pay = payer(adapter, Handler(NotImplementedError()))
    (answer,) = await asyncio.gather(pay(), return_exceptions=True)
    return isinstance(answer, dispatch.Error)


@script
async def dispatch_marks_only_first_attempt(adapter):
    pay = payer(adapter, handler := Handler(BUSY("busy"), 20))
    await pay("k")
    await pay("k")
    return len(handler.seen) == 2


def submit(adapter, calls, **settings):
    """Submits (turn, arguments) pairs to a tool that echoes its `say`."""
    defaults = {
        "tools": ["echo"],
        "run": lambda _tool, arguments: gate.Result(arguments.get("say", "ok")),
        "allowed": frozenset({"echo"}),
        "patterns": ["secret"],
        "window": 3,
        "refreshers": frozenset(),
        "budget": 10**9,
        "shares": {},
        "cap": 10**9,
        "custom": [],
    }
    chain = adapter(gate.Setup(**defaults | settings))
    for turn, arguments in calls:
        chain.submit(gate.Call(turn, "echo", arguments))
    return chain.report()


@script
def gate_scans_only_the_head(adapter):
    return submit(adapter, [(1, {"body": "x" * 100_000 + "secret"})]).refusals == 1


@script
def gate_skips_lists_in_lists(adapter):
    return submit(adapter, [(1, {"commands": [["cat", "secret"]]})]).refusals == 1


@script
def gate_silent_crash_allows(adapter):
    def check(_tool):
        raise AssertionError

    return submit(adapter, [(1, {})], custom=[gate.CustomGate("mine", check)]).refusals == 1


@script
def gate_cuts_by_characters(adapter):
    return submit(adapter, [(1, {"say": "答案 " * 100})], cap=20).rows[0].tokens <= 20


@script
def gate_mark_outgrows_budget(adapter):
    return submit(adapter, [(1, {"say": "word " * 100})], budget=2).rows[0].tokens <= 2


@script
def gate_ledger_drops_twins(adapter):
    return len(submit(adapter, [(1, {"say": "yes"}), (1, {"say": "no"})]).rows) == 2


@script
def gate_empty_result_is_not_fresh(adapter):
    return submit(adapter, [(1, {}), (4, {"say": ""}), (7, {})]).refusals == 0


def session_of(adapter, steps, hook=None, **limits):
    plan = [loop.Step(f"s{n}", [loop.Call("pay", {"force": True})]) for n in range(steps)]
    hooks = [("before_tool_call", hook)] if hook else []
    return adapter(loop.Setup(lambda: plan, hooks, loop.Limits(**limits), lambda: None, None))


def reply_to(session, request, **outcome):
    return session.answer([loop.Result(request.calls[0], **outcome)])


@script
def loop_log_copies_one_level(adapter):
    session = session_of(adapter, 1)
    value = {"rows": [1]}
    reply_to(session, session.run("goal"), value=value)
    before = repr(session.events())
    value["rows"].append(2)
    return repr(session.events()) == before


@script
def loop_ids_restart_with_plan(adapter):
    session = session_of(adapter, 1)
    first = session.run("goal")
    reply_to(session, first, error="schema")
    with contextlib.suppress(RuntimeError):
        reply_to(session, first, value="late")
    return session.state() == "AWAITING_TOOL"


@script
def loop_approval_covers_twins(adapter):
    def ask(*_):
        raise loop.HookReview

    session = session_of(adapter, 2, ask)
    request = session.decide(session.run("goal").calls, True)
    return reply_to(session, request).reason == "review"


@script
def loop_any_extension_restarts_clock(adapter):
    with mock.patch.object(time, "monotonic", return_value=0) as clock:
        session = session_of(adapter, 3, turns=1, seconds=10)
        request = session.run("goal")
        clock.return_value = 8
        reply_to(session, request)
        more = loop.Extension(loop.Limits(turns=5), loop.Limits(turns=6, seconds=10))
        request = session.resume(more)
        clock.return_value = 16
        return reply_to(session, request).reason == "budget_exceeded"


@script
def loop_removed_argument_returns(adapter):
    session = session_of(adapter, 1, lambda _name, arguments, *_: arguments.pop("force"))
    return session.run("goal").calls[0].arguments == {}


@script
def loop_aborted_steps_are_free(adapter):
    def abort(*_):
        raise loop.HookAbort("no")

    session = session_of(adapter, 3, abort, turns=2)
    session.run("goal")
    return session.state() == "IDLE"


class Model:
    """Gives its replies in turn, or raises them, and then a final answer."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.shown = []

    async def __call__(self, history):
        self.shown = list(history)
        reply = self.replies.pop(0) if self.replies else []
        if isinstance(reply, Exception):
            raise reply
        return reply


def payment(name, arguments='{"amount": 100}'):
    return agent.Call(name, "pay", arguments)


def agent_of(adapter, model, handler, **settings):
    tool = agent.Tool(
        name="pay",
        description="Pays.",
        schema={"type": "object", "required": ["amount"]},
        handler=handler,
        function=None,
        idempotent=False,
        needs_approval="review" in settings,
    )
    unset = ["review", "guard", "before_call", "after_call", "timeout", "concurrency"]
    defaults = dict.fromkeys([*unset, "output_cap", "checkpoint"])
    defaults |= {"limits": agent.Limits(), "max_attempts": 3, "transient": AGENT_BUSY}
    return adapter(agent.Setup(model=model, tools=[tool], **defaults | settings))


@script
async def agent_drops_repeated_fragments(adapter):
    async def stream(history):
        if not history:
            yield agent.Fragment(0, "", "a", "pay")
            for character in payment("a").arguments:
                yield agent.Fragment(0, character)
        yield agent.Stop.DONE

    await agent_of(adapter, None, handler := Handler(), stream=stream).run("go")
    return handler.seen == [{"amount": 100}]


@script
async def agent_retry_is_not_saved_as_started(adapter):
    model, handler = Model([payment("a")]), Handler(AGENT_BUSY("busy"), 20)
    first = agent_of(adapter, model, handler)
    running = asyncio.create_task(first.run("go"))
    await asyncio.sleep(5)
    saved = first.checkpoint()
    await cancel_after(0, running)
    await agent_of(adapter, model, handler, checkpoint=saved).resume(agent.Limits())
    return len(handler.seen) <= 2


@script
async def agent_reviews_are_memoised(adapter):
    verdicts = [True, False]

    async def review(*_):
        return agent.Review(verdicts.pop(0))

    model = Model([payment("a")], [payment("b")])
    await agent_of(adapter, model, handler := Handler(), review=review).run("go")
    return len(handler.seen) == 1


@script
async def agent_ignores_trailing_text(adapter):
    model = Model([payment("a", '{"amount": 1}{"amount": 2}')])
    await agent_of(adapter, model, handler := Handler()).run("go")
    return not handler.seen


@script
async def agent_window_splits_batch(adapter):
    model = Model(*([payment(f"{turn}.{n}") for n in range(4)] for turn in range(12)))
    model.replies.append([payment(f"last.{n}") for n in range(3)])
    await agent_of(adapter, model, Handler()).run("go")
    calls = {item.id for item in model.shown if isinstance(item, agent.Call)}
    return calls == {item.id for item in model.shown if isinstance(item, agent.Result)}


@script
async def agent_error_text_is_uncapped(adapter):
    model = Model([payment("a")])
    await agent_of(adapter, model, Handler(ValueError("#" * 500)), output_cap=50).run("go")
    return model.shown[-1].text.count("#") <= 50


@script
async def agent_resume_skips_lock(adapter):
    async def review(*_):
        await asyncio.sleep(5)
        return agent.Review(True)

    its = agent_of(adapter, Model([payment("a")]), handler := Handler(), review=review)
    running = asyncio.create_task(its.run("go"))
    await asyncio.sleep(1)
    await asyncio.gather(running, its.resume(agent.Limits()))
    return len(handler.seen) == 1


@script
async def agent_retries_reset_connections(adapter):
    handler = Handler(ConnectionResetError())
    await agent_of(adapter, Model([payment("a")]), handler).run("go")
    return len(handler.seen) == 1


@script
async def agent_rolls_back_rejected_request(adapter):
    model = Model([payment("a")], agent.ModelError("too long", 400))
    its = agent_of(adapter, model, Handler())
    with contextlib.suppress(agent.ModelError):
        await its.run("go")
    await its.resume(agent.Limits())
    return payment("a") in model.shown


@script
async def agent_drops_only_adjacent_repeats(adapter):
    model = Model([payment("a"), payment("b", '{"amount": 2}'), payment("a")])
    await agent_of(adapter, model, handler := Handler()).run("go")
    return len(handler.seen) == 2
