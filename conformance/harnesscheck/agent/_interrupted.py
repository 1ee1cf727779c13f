"""Each fixed case, interrupted after each of its steps in each way, or run under one more setting.

A fault of recovery often needs one exact moment, such as the second attempt of a payment. The
cases already lead to such moments, so they are reused, and a new case brings its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal.agent import Decide, Finish, Limits, Outcome, Setup, Start, Step, trace
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._cases import plain_cases
from harnesscheck.agent._crossed import reviews
from harnesscheck.agent._kit import PLAIN, AgentScenario, call, case, limited, reply, reviewed

_SILENCE = trace.Advance(3_601_000)


def interrupted(offer: Offer) -> Sequence[AgentScenario]:
    every = (*(one for _, one in (*plain_cases(offer), *reviews())), *_long_cases(offer))
    plain = [base for base in every if kit.suits(offer, base) and not _is_wide(base)]
    each = (
        Scenario(base.setup, (*base.steps[:at], *event, *base.steps[at:]))
        for base in plain
        for at in range(2, len(base.steps) + 1)
        for event in _events(base.setup, base.steps[at - 1], base.steps[at:])
    )
    varied = (other for base in plain for other in _with_one_more_setting(base, offer))
    return [one for one in (*_long_cases(offer), *varied, *each) if kit.suits(offer, one)]


def _with_one_more_setting(base: AgentScenario, offer: Offer) -> Iterator[AgentScenario]:
    """A setting that is kept on the usual path may be skipped on the path that a case takes."""
    setup, steps = base.setup, base.steps
    long = (
        replace(step, outcome=Outcome.LONG)
        if isinstance(step, Finish) and step.outcome is Outcome.OK
        else step
        for step in (*steps, Finish(1), Finish(2))
    )
    yield Scenario(replace(setup, output_cap=kit.OUTPUT_CAP), tuple(long))
    for other in (
        replace(setup, concurrency=1),
        replace(setup, max_attempts=2),
        replace(setup, timeout_ms=kit.times(offer).timeout),
    ):
        if other != setup:
            yield Scenario(other, steps)
    if setup.limits == Limits() and not any(isinstance(step, trace.Resume) for step in steps):
        yield Scenario(replace(setup, limits=Limits(1)), (*steps, trace.Resume(10)))


def _is_wide(base: AgentScenario) -> bool:
    """A large batch costs as much as ten other cases, and has no moment that they lack."""
    return any(isinstance(step, trace.Reply) and len(step.calls) > 3 for step in base.steps)


def _events(setup: Setup, last: Step, rest: Sequence[Step]) -> Iterator[Sequence[Step]]:
    yield [trace.Restart()]
    yield [_SILENCE]
    for stop in (trace.Cancel(), trace.Rebuild()):
        yield [stop, trace.Prompt()]
        yield [stop, trace.Resume()]
    if setup.limits != Limits():
        yield [trace.Cancel(), trace.Resume(1)]
    if not isinstance(last, trace.Reply):  # while a batch runs there is no request to fail
        yield [trace.FailRequest()]
        yield [trace.FailRequest(400), trace.Resume()]
    # Two callers may each ask about one call, and a yes and a no would not say what is due.
    if all(step == Decide(step.ref, True) for step in rest if isinstance(step, Decide)):
        yield from ([trace.SecondCaller(by)] for by in (Start.PROMPT, Start.RESUME))


def _long_cases(offer: Offer) -> Iterator[AgentScenario]:
    """Each goes on past the point at which a fixed case has shown what it is for."""
    pay, second, refund = call("pay", 1), call("pay", 2), call("refund", 1)
    busy, wait = Finish(1, Outcome.TRANSIENT), trace.Advance(kit.times(offer).backoff)
    retrying = replace(PLAIN, max_attempts=3 if "retry" in offer.features else None)
    for first in (pay, call("read", 1)):
        yield case(retrying, reply(first), busy, wait, busy, wait, busy, wait, reply(second))
    yield case(retrying, reply(pay), busy, wait, Finish(1, Outcome.TIMEOUT), wait, reply(second))
    yield case(reviewed(retrying), reply(refund), Decide(1, True), busy, wait, Finish(1))
    guard = kit.GUARD if "deny" in offer.features else None
    for decision in (Decide(1, False), Decide(1, True, kit.OTHER), Decide(1, True, kit.TOO_MUCH)):
        steps = (reply(refund, second), decision, Finish(2))
        yield case(reviewed(replace(PLAIN, guard=guard)), *steps, Finish(1))
        # The call has to wait after its review, and must then run as it was reviewed.
        yield case(reviewed(replace(PLAIN, guard=guard, concurrency=1)), *steps)
        yield case(reviewed(replace(limited(calls=1), guard=guard)), *steps, trace.Resume(10))
    # A reviewer turns a call that is safe to repeat into one that is not.
    inspect = replace(kit.REFUND, name="inspect", idempotent=True)
    for outcome in (Finish(1, Outcome.TIMEOUT), trace.Advance(kit.times(offer).past_timeout)):
        timeout_ms = kit.times(offer).timeout if "timeout" in offer.features else None
        setup = replace(retrying, tools=(*kit.TOOLS, inspect), timeout_ms=timeout_ms)
        yield case(setup, reply(call(inspect.name, 1)), Decide(1, True, tool="pay"), outcome, wait)
    three = reply(pay, second, call("pay", 3))
    for setup in (replace(PLAIN, concurrency=1), PLAIN):
        yield case(setup, three, Finish(1), Finish(2, Outcome.CRASH), Finish(3))
    turns = [step for ref in (1, 2, 3) for step in (reply(call("pay", ref)), Finish(ref))]
    for setup in (PLAIN, limited(calls=2), limited(requests=2)):
        yield case(setup, *turns)
    for setup in (limited(calls=1), limited(requests=1)):
        yield case(setup, *turns[:2], trace.Resume(1), *turns[2:])
