"""What the reference promises beyond the rules, which `verify` judges."""

import asyncio
import gc
import json
import sys

import pytest

from harness_impl.loop import (
    Allow,
    Call,
    Edit,
    FinalResult,
    HookAbort,
    HookReview,
    IllegalInput,
    Limits,
    Loop,
    Outcome,
    Plan,
    Reject,
    ScriptedPlanner,
    Step,
)
from harness_spec.loop import Choice, Topic


def pay(*amounts):
    return Step([Call("pay", {"amount": amount}) for amount in amounts])


def loop_of(*steps, **settings):
    return Loop(ScriptedPlanner(steps), **settings)


def paid(pull):
    return [Outcome(call, "paid") for call in pull.calls]


def amounts(pull):
    return [call.arguments["amount"] for call in pull.calls]


def raising(error):
    def hook(occasion):
        raise error

    return hook


def test_a_batch_runs_as_far_as_it_fits_and_the_rest_follows_the_extension():
    loop = loop_of(pay(1, 2, 3), limits=Limits(tool_calls=2))
    first = loop.run("goal")
    assert amounts(first) == [1, 2]
    assert loop.resume(*paid(first)).limit == "tool_calls"
    rest = loop.resume(extend=Limits(tool_calls=1))
    assert [call.id for call in rest.calls] == ["1.1.3"]
    assert loop.resume(*paid(rest)).used.turns == 1


@pytest.mark.parametrize(
    ("outcomes", "error"),
    [
        (lambda a, b: [Outcome(a)], IllegalInput),
        (lambda a, b: [Outcome(a), Outcome(a)], IllegalInput),
        (lambda a, b: [Outcome(a), Outcome(Call("pay", id="9.9.9"))], IllegalInput),
        (lambda a, b: [], IllegalInput),
        (lambda a, b: [Outcome(a), Outcome(b, {1: 2})], ValueError),
        (lambda a, b: [Outcome(a), Outcome(b, float("nan"))], ValueError),
        (lambda a, b: [Outcome(a), Outcome(b, 10**5000)], ValueError),
        (lambda a, b: [Outcome(a), Outcome(b, json.loads("[" * 150 + "]" * 150))], ValueError),
    ],
)
def test_a_bad_set_of_outcomes_changes_nothing(outcomes, error):
    loop = loop_of(pay(1, 2))
    pull = loop.run("goal")
    before = list(loop.events())
    with pytest.raises(error):
        loop.resume(*outcomes(*pull.calls))
    assert (list(loop.events()), loop.pending) == (before, pull)


def test_a_call_handed_back_for_the_budget_pauses_and_is_not_counted():
    loop = loop_of(pay(1))
    pull = loop.run("goal")
    assert loop.resume(Outcome(pull.calls[0], error="budget_exceeded")).reason == "budget_exceeded"
    assert loop.used.tool_calls == 0
    assert loop.resume() == pull


def test_the_planner_is_told_of_every_call_of_a_dropped_plan():
    planner = ScriptedPlanner([pay(1, 2), pay(3)])
    loop = Loop(planner)
    one, two = loop.run("goal").calls
    loop.resume(Outcome(two, error="schema", message="no"), Outcome(one, "paid"))
    (past,) = planner.requests[1].history
    told = [(outcome.call.id, outcome.value, outcome.error) for outcome in past.outcomes]
    assert told == [("1.1.1", "paid", None), ("1.1.2", None, "schema"), ("1.2.1", None, "skipped")]


def test_the_limit_on_model_requests_stops_an_agent_that_always_replans():
    limits = Limits(model_requests=2)
    loop = Loop(lambda request: [Step()], reflect=lambda outcomes: Choice.REPLAN, limits=limits)
    assert loop.run("goal").limit == "model_requests"
    assert loop.used.model_requests == 2


def test_a_run_of_refusals_pauses_and_a_success_breaks_the_run():
    loop = loop_of(*[pay(1)] * 5, max_refusals=2)
    reply, reasons = loop.run("goal"), []
    for error in ("refused", None, "refused", "refused"):
        reply = loop.resume(Outcome(reply.calls[0], error=error))
        reasons.append(reply.reason)
    assert reasons == ["tool_call", "tool_call", "tool_call", "refusals"]
    assert loop.resume().reason == "tool_call"


def reviewed(*steps):
    def guard(occasion):
        if occasion.call.arguments["amount"] > 100:
            raise HookAbort("too much")

    loop = loop_of(*steps)
    loop.on("before_tool_call", raising(HookReview("check")))
    loop.on("before_tool_call", guard)
    return loop


@pytest.mark.parametrize(
    ("decision", "requested"),
    [
        (Allow("1.1.1"), [5]),
        (Edit("1.1.1", {"amount": 6}), [6]),
        (Edit("1.1.1", {"amount": 600}), None),
        (Reject("1.1.1"), None),
    ],
)
def test_a_reviewer_allows_edits_or_rejects_and_guards_see_the_edit(decision, requested):
    loop = reviewed(pay(5))
    assert loop.run("goal").reason == "review"
    reply = loop.resume(decision=decision)
    assert (None if isinstance(reply, FinalResult) else amounts(reply)) == requested


def test_a_guard_after_the_review_hook_still_aborts():
    assert reviewed(pay(500)).run("goal").ending == "finished_with_errors"


@pytest.mark.parametrize("decision", [None, Allow("1.1.1")])
def test_neither_a_bare_resume_nor_a_repeated_approval_approves_the_next_call(decision):
    loop = reviewed(pay(5, 6))
    loop.run("goal")
    loop.resume(decision=Allow("1.1.1"))
    with pytest.raises(IllegalInput, match=r"'1\.1\.2' is under review"):
        loop.resume(decision=decision)


def test_the_clock_stands_while_paused_and_a_slow_hook_cannot_outrun_the_deadline():
    now = [0.0]
    loop = loop_of(pay(1), limits=Limits(seconds=10), clock=lambda: now[0])
    loop.on("before_tool_call", lambda occasion: now.__setitem__(0, now[0] + 11))
    assert loop.run("goal").limit == "time"
    now[0] += 1000
    assert loop.resume(extend=Limits(seconds=2)).reason == "tool_call"
    assert loop.used.time_ms == 11_000


def test_the_ending_says_how_the_session_ended():
    assert loop_of().run("goal").ending == "no_plan"
    answered = Loop(ScriptedPlanner(Plan(answer="42"))).run("goal")
    assert (answered.ending, answered.answer) == ("goal_met", "42")
    loop = loop_of(pay(1))
    pull = loop.run("goal")
    closed = loop.close()
    assert (closed.ending, closed.unanswered) == ("closed", pull.calls)


def test_after_plan_can_change_the_plan():
    loop = loop_of(pay(1))
    loop.on("after_plan", lambda occasion: setattr(occasion, "plan", Plan([pay(2)])))
    assert amounts(loop.run("goal")) == [2]


def test_a_hook_cannot_drive_its_own_session():
    loop = loop_of(pay(1))
    loop.on("before_step", lambda occasion: loop.close())
    assert "IllegalInput" in loop.run("goal").message


def test_a_guard_that_would_have_to_be_awaited_blocks_the_call():
    async def guard():
        pass

    loop = loop_of(pay(1))
    loop.on("before_tool_call", lambda occasion: guard())
    assert (loop.run("goal").reason, loop.used.tool_calls) == ("error", 0)


def test_bad_settings_name_their_cause():
    with pytest.raises(ValueError, match="turns must be a whole number, 0 or more, not -1"):
        Limits(turns=-1)
    with pytest.raises(ValueError, match="seconds must be a finite number"):
        Limits(seconds=float("nan"))
    with pytest.raises(ValueError, match="unknown hook topic 'before_call'"):
        loop_of().on("before_call", print)


async def slow_planner(request):
    await asyncio.sleep(0)
    return [pay(1)]


def test_an_async_planner_is_awaited_by_arun_and_refused_by_run():
    assert amounts(asyncio.run(Loop(slow_planner).arun("goal"))) == [1]
    assert "needs arun" in Loop(slow_planner).run("goal").message


def test_a_cancelled_planner_leaves_a_paused_session_and_a_closed_one_drops_the_plan():
    async def main():
        cancelled, closed = Loop(slow_planner), Loop(slow_planner)
        tasks = [asyncio.create_task(loop.arun("goal")) for loop in (cancelled, closed)]
        await asyncio.sleep(0)
        tasks[0].cancel()
        closed.close()
        first, second = await asyncio.gather(*tasks, return_exceptions=True)
        assert isinstance(first, asyncio.CancelledError)
        assert (cancelled.pending.reason, second.ending) == ("error", "closed")
        assert amounts(await cancelled.aresume()) == [1]

    asyncio.run(main())


def eventful(journal=None):
    """A session with a batch over the limit, an abort, a review, a bad call and a new plan."""

    def policy(occasion):
        amount = occasion.call.arguments["amount"]
        if amount in (2, 5):
            raise HookAbort("no") if amount == 2 else HookReview("check")

    planner = ScriptedPlanner([pay(1, 2, 3, 4), Step(), pay(5), pay(6), pay(7)], [pay(8)])
    loop = Loop(planner, limits=Limits(tool_calls=2), journal=journal, clock=lambda: 0.0)
    loop.on("before_tool_call", policy)
    return loop


def finish(loop):
    while not isinstance(reply := loop.pending, FinalResult):
        if reply is None:
            loop.run("goal") if loop.state == "IDLE" else loop.resume()
        elif reply.reason == "tool_call":
            call = reply.calls[0]
            loop.record(Outcome(call, error="schema" if call.arguments["amount"] == 6 else None))
        elif reply.reason == "review":
            loop.resume(decision=Allow(reply.calls[0].id))
        else:
            loop.resume(extend=Limits(tool_calls=2))
    events = list(loop.events())
    return reply, [e["arguments"]["amount"] for e in events if e["type"] == "tool.call"]


def test_a_session_goes_on_from_every_prefix_of_its_log_and_requests_each_call_once():
    whole = eventful()
    result, requested = finish(whole)
    assert requested == [1, 3, 4, 5, 6, 8]
    lines = [json.dumps(event) for event in whole.events()]
    for cut in range(len(lines) + 1):
        loop = eventful()
        loop.replay(map(json.loads, lines[:cut]))
        again, calls = finish(loop)
        assert (again.errors, again.used.turns, calls) == (2, result.used.turns, requested), cut


def test_an_event_that_the_journal_refuses_has_not_happened():
    for failing in range(40):
        written, failures = [], [failing]

        def journal(event, written=written, failures=failures):
            if event["seq"] in failures:
                raise OSError(failures.pop())
            written.append(event)

        loop = eventful(journal)
        with pytest.raises(OSError, match=str(failing)):
            finish(loop)
        assert list(loop.events()) == written
        assert finish(loop)[1] == [1, 3, 4, 5, 6, 8]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda log: log.pop(2), "event 2: its seq is 3"),
        (lambda log: log[0].update(format=2), "event 0: its format is 2"),
        (
            lambda log: log[3].update(type="step.end", then="next"),
            "3: step.end cannot happen in PLAN",
        ),
        (lambda log: log[5].pop("call"), "event 5: no such field"),
        (lambda log: log.insert(1, "text"), "event 1: a record must be"),
    ],
)
def test_a_damaged_log_is_refused_by_event_and_the_loop_stays_fresh(damage, message):
    whole = eventful()
    finish(whole)
    log, loop = list(whole.events()), eventful()
    damage(log)
    with pytest.raises(ValueError, match=message):
        loop.replay(log)
    assert (loop.state, list(loop.events())) == ("IDLE", [])


def test_a_late_step_makes_as_many_function_calls_as_an_early_one(request):
    gc.disable()  # a collection calls functions of its own, at any time
    request.addfinalizer(gc.enable)
    loop = Loop(lambda request: [pay(1)], reflect=lambda outcomes: Choice.REPLAN)
    for topic in Topic:
        loop.on(topic, id)
    reply, counts = loop.run("goal"), []
    for turn in range(300):
        calls, profiler = [], sys.getprofile()
        if turn in (5, 299):
            counts.append(calls)
            sys.setprofile(lambda *event, calls=calls: calls.append(None))
        reply = loop.resume(*paid(reply))
        sys.setprofile(profiler)
    assert len(counts[0]) == len(counts[1]) > 0
