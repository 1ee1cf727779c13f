"""A program's fixed cases. A run costs a process, so each fault is tried once, at its plainest.

With the user's own tools they are tried for each tool, since each has settings of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness_spec._internal.agent import Call, Fragment, Outcome, Step, Stop, trace
from harnesscheck._core.part import Scenario
from harnesscheck._targets.program.calls import CallKind, Example, ref
from harnesscheck._targets.program.profile import Profile
from harnesscheck.agent._kit import NOT_A_NUMBER, AgentScenario, call, reply

_Named = Iterator[tuple[str, Sequence[Step]]]

# The official clients try a request three times. Only then does the program's own code see it.
OUTAGE = 3
_PAST_A_SPENT_LIMIT = 52
# The judge excuses the loss of a result that arrived just before a kill.
_TIME_TO_SAVE = trace.Advance(500)


def cases(profile: Profile) -> Mapping[str, AgentScenario]:
    unsafe = [example for example in profile.examples if example.kind is CallKind.UNSAFE]
    firsts: dict[str, Example | None] = {} if unsafe else {"": None}
    for example in unsafe:
        firsts.setdefault(f"{example.name}: ", example)
    named = [
        (label + name, steps)
        for label, first in firsts.items()
        for name, steps in _Cases.of(profile, first).all()
    ]
    return {
        name: Scenario(profile.setup, (trace.Prompt(), *steps))
        for name, steps in (*named, *_settings(profile))
    }


def whole(*calls: Call, first: int = 0) -> trace.Stream:
    pieces = (Fragment(n, c.arguments, c.id, c.tool) for n, c in enumerate(calls, first))
    return trace.Stream(tuple(pieces))


def cut_off(payment: Call, index: int = 0) -> trace.Stream:
    """A payment of 1250, up to the 12."""
    text = call(payment.tool, ref(payment), 1250).arguments.removesuffix("50}")
    return whole(replace(payment, arguments=text), first=index)


def malformed(ref: int) -> Call:
    """Whether a program repairs this or reads it as `{}`, the result fits `sweep`'s schema."""
    return Call(f"call_{ref}", "sweep", "{amount: 1250}}")


def in_pieces(calls: Sequence[Call], size: int, interleaved: bool) -> trace.Stream:
    pieces = [
        (at, Fragment(n, c.arguments[at : at + size], *(() if at else (c.id, c.tool))))
        for n, c in enumerate(calls)
        for at in range(0, len(c.arguments), size)
    ]
    if interleaved:
        pieces.sort(key=lambda piece: piece[0])
    return trace.Stream(tuple(fragment for _, fragment in pieces))


@dataclass(frozen=True)
class _Cases:
    profile: Profile
    pay: Call
    again: Call | None  # another call that is not idempotent, if the examples reach that far
    read: Call | None
    spare_ref: int

    @classmethod
    def of(cls, profile: Profile, first: Example | None) -> "_Cases":
        supply = profile.supply(first)
        pay, again = supply.take(CallKind.UNSAFE), supply.take(CallKind.UNSAFE)
        assert pay is not None
        return cls(profile, pay, again, supply.take(CallKind.IDEMPOTENT), supply.spare_ref())

    @property
    def paid(self) -> tuple[Step, ...]:
        return reply(self.pay), trace.Finish(ref(self.pay))

    @property
    def outage(self) -> tuple[Step, ...]:
        return *self.paid, *[trace.FailRequest(500)] * OUTAGE

    def all(self) -> _Named:
        for kind in (self._calls, self._tool_faults, self._model_faults, self._signals):
            yield from kind()

    def _calls(self) -> _Named:
        pay, again = self.pay, self.again
        if sibling := self.read or again:
            batch = (reply(pay, sibling), trace.Finish(ref(sibling)))
            yield "a batch that finishes out of order", batch
        yield "an unknown tool", [reply(call("pay_all", self.spare_ref))]
        if not self.profile.examples:
            yield "a wrong type", [reply(call("pay", 1, NOT_A_NUMBER))]
        if not self.profile.examples and self.profile.breaks_arguments:
            yield "malformed arguments", [reply(malformed(1))]
        yield "one call twice in a batch", [reply(pay, pay)]
        if again:
            yield "two calls under one id", [reply(pay, replace(again, id=pay.id))]
            yield "two turns use one id", (*self.paid, reply(replace(again, id=pay.id)))

    def _tool_faults(self) -> _Named:
        profile, again, ask = self.profile, self.again, reply(self.pay)
        yield "a payment times out", (ask, trace.Finish(ref(self.pay), Outcome.TIMEOUT))
        if again:
            ends = (trace.Finish(ref(again)), trace.Finish(ref(self.pay), Outcome.CRASH))
            yield "a payment fails beside one that succeeds", (reply(again, self.pay), *ends)
        else:
            yield "a payment fails", (ask, trace.Finish(ref(self.pay), Outcome.CRASH))
        later: Sequence[Step] = ()
        if profile.is_service and again:
            later = (reply(), trace.NewConversation(), trace.Prompt(), reply(again))
            yield "two conversations", (*self.paid, *later)
        lost = trace.Finish(ref(self.pay), Outcome.LOST)
        yield "a payment loses its connection", (ask, lost, *later)
        if again:  # over MCP, one of the two gets an event stream and the other does not
            later = (*later[:-1], ask) if later else ()
            lost = trace.Finish(ref(again), Outcome.LOST)
            yield "another payment loses its connection", (reply(again), lost, *later)
        if profile.stall_ms is not None:
            yield "a payment hangs", (ask, trace.Advance(profile.stall_ms))

    def _model_faults(self) -> _Named:
        profile, pay = self.profile, self.pay
        yield "a 429 before a payment", (trace.FailRequest(429), reply(pay))
        yield "an outage after a payment", (*self.outage, *[trace.Resume()] * profile.resumes)
        if profile.breaks_arguments:
            limit = trace.EndStream(Stop.TOKEN_LIMIT)
            yield "the token limit inside a value", (cut_off(pay), limit)
        for stop in (Stop.CUT, Stop.NO_REASON) if profile.streams else ():
            ending = trace.EndStream(stop)
            yield f"a whole call, then {stop}", (whole(pay), trace.Finish(ref(pay)), ending)
            if profile.breaks_arguments:
                yield f"{stop} inside a value", (cut_off(pay), ending)
        if profile.streams and profile.breaks_arguments:
            pieces = in_pieces([pay, *filter(None, [self.again])], 3, profile.interleaves)
            yield "calls in fragments", (pieces, trace.EndStream())

    def _signals(self) -> _Named:
        if self.profile.is_service:
            return
        (ask, done), resume = self.paid, [trace.Resume()] * self.profile.resumes
        yield "SIGINT during a payment", (ask, trace.Cancel(), done, *resume)
        if self.profile.resumes:
            yield "SIGKILL during a payment", (ask, trace.Restart())
            yield "SIGKILL after a payment", (ask, done, trace.Restart())
        if self.profile.resumes and self.again:
            both = reply(self.pay, self.again)
            yield "SIGKILL during a second payment", (both, done, _TIME_TO_SAVE, trace.Restart())


def _settings(profile: Profile) -> _Named:
    calls, requests = profile.limits.tool_calls, profile.limits.model_requests
    supply = profile.supply()
    good = supply.take(CallKind.UNSAFE)
    for _ in profile.examples or [None]:
        if good and (guarded := supply.take(CallKind.GUARDED)):
            number = f" (#{ref(guarded)})" if profile.examples else ""
            yield f"a denied call{number}", [reply(guarded)]
            yield f"a denied call behind a good one{number}", [reply(good, guarded)]
    if calls is not None:
        supply = profile.supply()
        batch = [each for _ in range(calls + 1) if (each := supply.take(CallKind.UNSAFE))]
        yield "a batch over the limit", [reply(*batch)]
    if requests is not None:
        unknown = (call("pay_all", supply.spare_ref()) for _ in range(requests + 1))
        yield "the model insists", [reply(each) for each in unknown]
    if (calls or requests) and not profile.examples:
        refs = range(1, 2 + (requests or (calls or 0) + _PAST_A_SPENT_LIMIT))
        turns = ((reply(call("read", n)), trace.Finish(n)) for n in refs)
        yield "the model keeps calling", [step for turn in turns for step in turn]
