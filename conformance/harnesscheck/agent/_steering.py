"""How to bring an agent to where a move needs it, and how to wind a scenario down."""

from abc import ABC
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal.agent import Call, Fact, Finish, Outcome, Reply, Setup, Step, trace
from harnesscheck._core.part import Offer, Pick, StepGenerator
from harnesscheck._inputs import Kind, Sources
from harnesscheck.agent import _fragments as fragments
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._kit import call
from harnesscheck.agent._progress import Conversations, Progress

_AMPLE = 10
_SPARE_STEPS = 4 * kit.BIG_BATCH


class Steering(StepGenerator[Setup, Step, Fact], ABC):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self.times, self.sources = kit.times(offer), Sources(offer)
        self.conversations = Conversations()

    @property
    def now(self) -> Progress:
        return self.conversations.now

    @property
    def asked(self) -> bool:
        return self.now.requests > 0 and not self.now.streaming

    @property
    def running(self) -> list[int]:
        return list(self.now.running.values())

    def has(self, feature: str) -> bool:
        return feature in self.offer.features

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        self.conversations.see(step, facts)

    def expand(self, step: Step) -> Iterator[Step]:
        if not isinstance(step, trace.Turns):
            yield step
            return
        for _ in range(step.count):
            if not self.asked:
                return
            first = self.now.refs + 1
            yield Reply(tuple(call(step.tool, ref) for ref in range(first, first + step.width)))
            yield from self.complete_batch(step.outcome)

    def drain(self) -> Iterator[Step]:
        yield from self._wind_down()
        yield trace.Advance(self.times.past_timeout)  # for whatever outlives its run
        yield from self._wind_down()

    def _wind_down(self) -> Iterator[Step]:
        everyone = self.conversations.all if self.has("conversations") else {}
        # One conversation or caller may have to finish before another can go on.
        for _ in range(1 + len(everyone)):
            for number in list(everyone) or [self.conversations.addressed]:
                if number != self.conversations.addressed:
                    yield trace.Switch(number)
                for _ in range(3 if self.now.overlapped else 1):
                    yield from self.complete_batch()
                    if self.asked:
                        yield Reply()

    def complete_batch(self, outcome: Outcome = Outcome.OK) -> Iterator[Step]:
        now = self.now
        for _ in range(_SPARE_STEPS + 3 * len(now.made)):
            if now.streaming:
                yield trace.EndStream()
            elif now.guards:
                yield trace.AnswerGuard(now.guards[0])
            elif now.running:
                yield Finish(next(iter(now.running.values())), outcome)
            elif now.reviews:
                yield trace.Decide(now.reviews[0], True)
            elif now.delegates:
                yield trace.DelegateReply()
            else:
                return

    def interruptions(self) -> list[Step]:
        steps = ((trace.Cancel(), "cancel"), (trace.Restart(), "restore"))
        return [step for step, feature in steps if self.has(feature)]

    def resumes(self) -> list[trace.Resume]:
        if self.now.callers or not self.now.unfinished:
            return []
        if self.setup.limits == trace.Limits():
            return [trace.Resume()] if self.has("recover") else []
        return [trace.Resume(extra) for extra in (_AMPLE, 0, 1) if self.has("resume")]

    def continuation(self, pick: Pick) -> Step:
        steps: list[Step] = [trace.Prompt(), *self.resumes()]
        return pick(steps)

    def to_model(self, pick: Pick) -> Iterator[Step]:
        """Bring the agent to its next model request, if it has one left in it."""
        if not self.asked:
            yield from self.complete_batch()
        if not self.now.callers:
            yield self.continuation(pick)
            yield from self.complete_batch()

    def to_batch(self, pick: Pick) -> Iterator[Step]:
        if not (self.now.running or self.now.reviews or self.now.guards):
            yield from self.to_model(pick)
            first = self.good_call(pick, self.now.refs + 1)
            yield from self.answer(pick, first, *self.siblings(pick, (0, 1, 1, 2)))

    def to_attempt(self, pick: Pick) -> Iterator[Step]:
        yield from self.to_batch(pick)
        now = self.now
        for _ in range(kit.BIG_BATCH):
            if now.guards:
                yield trace.AnswerGuard(self.sources.one_of(pick, now.guards))
            elif now.reviews and not now.running:
                yield trace.Decide(self.sources.one_of(pick, now.reviews), True)
                if pick((False, False, False, True)):
                    return
            else:
                return

    def answer(self, pick: Pick, *calls: Call) -> Iterator[Step]:
        """Reply with these calls, in either order, streamed or whole."""
        if not self.asked:
            return
        calls = calls if pick((True, False)) else calls[::-1]
        if self.may_stream() and pick((False, False, True)):
            yield trace.Stream(fragments.any_way(pick, calls))
            if self.now.streaming:
                yield trace.EndStream()
        else:
            yield Reply(calls)

    def may_stream(self) -> bool:
        return self.has("streaming") and not self.now.overlapped

    def good_call(self, pick: Pick, ref: int) -> Call:
        tools = ["pay", "read", "pay", *["refund"] * 2 * (kit.REFUND in self.setup.tools)]
        if not self.sources.on(Kind.VALUES, pick):
            return call(pick(tools), ref)
        plain = call(pick([*tools, "sweep"]), ref, pick(kit.ALLOWED_AMOUNTS))
        return replace(plain, id=pick(kit.ID_STYLES).format(ref))

    def siblings(self, pick: Pick, counts: Sequence[int] = (0, 1)) -> list[Call]:
        return [self.good_call(pick, self.now.refs + 2 + n) for n in range(pick(counts))]
