"""The shell against the step. The theorems trust the shell; here it is watched at every move.

A spy sees each event that the running loop feeds to the step, and each effect that comes back.
"""

import json
from random import Random

import pytest

from harness_impl.loop import (
    Allow,
    Call,
    Edit,
    FinalResult,
    HookAbort,
    HookReview,
    Limits,
    Loop,
    Outcome,
    Reject,
    Step,
    _log,
)
from harness_spec.loop import Topic, _step
from harness_spec.loop import _events as on

ACTS = [None] * 6 + ["change", HookAbort, HookReview, HookReview, RuntimeError]
ERRORS = [None, None, "schema", "refused", "timeout", "budget_exceeded"]
ORDERS = {on.Do.COMMIT_PLAN: on.Committed, on.Do.START_STEP: on.StepStarted}
FROM_THE_CALLER = (on.Started, on.Resumed, on.Result)


class Watched:
    """A loop, and beside it the step alone, fed the same events and keeping its own state."""

    def __init__(self, plans, limits, acts):
        self.plans, self.limits, self.acts = plans, limits, iter(acts)
        self.approved = {}  # by call id, the arguments that the hooks or a reviewer last passed
        self.restore([])

    def restore(self, events):
        self.loop = Loop(self.plan, limits=self.limits, max_refusals=2, clock=lambda: 0.0)
        for topic in Topic:
            self.loop.on(topic, self.hook)
        self.loop.replay(json.loads(json.dumps(events)))
        self.state, self.owed, self.fed = self.loop._log.state, [], len(events)

    def plan(self, request):
        self.settle(on.Do.CALL_PLANNER)
        done = len(request.history)
        sizes = self.plans[done] if done < len(self.plans) else []
        return [Step([Call("pay", {"amount": n}) for n in range(size)]) for size in sizes]

    def hook(self, occasion):
        crash = occasion.topic is Topic.ON_ERROR and occasion.call is None
        self.settle(on.Do.REPORT_CRASH if crash else occasion.topic)
        act = next(self.acts, None)
        if occasion.topic is Topic.BEFORE_TOOL_CALL:
            if act == "change":
                occasion.edit({"amount": 99})
            self.approved[occasion.call.id] = occasion.call.arguments
            if callable(act):
                raise act("no")
        elif act is RuntimeError:
            raise act("no")

    def settle(self, done):
        """The shell does nothing that the step has not ordered, and does it in order."""
        assert self.owed
        order = self.owed.pop(0)
        assert isinstance(done, ORDERS[order]) if order in ORDERS else done == order

    def step(self, state, event):
        assert state[:3] == self.state[:3]
        if isinstance(event, on.Tick):
            assert not self.owed
        elif isinstance(event, on.Reflected):
            self.settle(on.Do.REFLECT)
        elif isinstance(event, on.Record):
            self.fed += 1
            if self.owed or not (isinstance(event, FROM_THE_CALLER) or event == "session.message"):
                self.settle(event)
        self.state, effects = _step.step(state, event)
        unseen = (on.Do.RETURN, on.Do.LOG_CRASH)
        self.owed[:0] = [e for e in effects if type(e) is not on.Trigger and e not in unseen]
        return self.state, effects

    def go_on(self, choice):
        loop, stop = self.loop, self.loop.pending
        if stop is None:
            loop.run("goal") if loop.state == "IDLE" else loop.resume()
        elif isinstance(stop, FinalResult):
            loop.follow_up("more")
        elif stop.reason == "tool_call":
            call = stop.calls[choice % len(stop.calls)]
            loop.record(Outcome(call, error=ERRORS[choice]))
        elif stop.reason == "review":
            name = stop.calls[0].id
            loop.resume(decision=[Allow(name), Edit(name, {"amount": 7}), Reject(name)][choice % 3])
        else:
            loop.resume(extend=Limits(turns=choice, tool_calls=choice))

    def check(self):
        log, events = self.loop._log, list(self.loop.events())
        assert (self.owed, self.fed) == ([], len(events))
        assert log.state[:3] == self.state[:3]
        assert self.loop.state is self.state.session.state
        out = [s for s in log.store.slots.values() if s.state.standing is _step.Standing.REQUESTED]
        assert set(out) == set(log.store.awaited.values())
        assert (len(log.store.waiting), len(out)) == self.state.session[:2]
        for slot in out:
            assert slot.call.arguments == self.approved[slot.call.id]
        folded = log.replayed(events)
        assert folded.state[:2] == log.state[:2]
        assert standings(folded) == standings(log)


def standings(log):
    return {name: slot.state.standing for name, slot in log.store.slots.items()}


@pytest.mark.parametrize("seed", range(30))
def test_the_shell_does_what_the_step_orders_and_nothing_else(seed):
    random = Random(seed)
    plans = [random.choices(range(4), k=random.randint(1, 3)) for _ in range(3)]
    limits = Limits(turns=random.choice([None, 0, 2]), tool_calls=random.randrange(7))
    watched, faults = Watched(plans, limits, random.choices(ACTS, k=200)), []

    def settle(done, real=watched.settle):
        try:
            real(done)
        except AssertionError as fault:  # in a hook, the loop would take it for the hook's crash
            faults.append((done, fault))

    watched.settle = settle
    for choice in random.choices(range(7), k=30):
        if choice == 6:  # a power cut, which loses the last line
            watched.restore(list(watched.loop.events())[:-1])
            continue
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_log, "step", watched.step)
            watched.go_on(choice)
        assert not faults
        watched.check()
