"""Which steps are worth taking next. The faults sit in combinations, so the moves combine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec import Json
from harness_spec._internal.agent import (
    Advance,
    Call,
    Cancel,
    Decide,
    Fact,
    Finish,
    Limits,
    Outcome,
    Prompt,
    Reply,
    Restart,
    Resume,
    Setup,
    Step,
    ref_of,
    trace,
)
from harnesscheck._core.part import Offer, Pick, StepGenerator, move
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._kit import call, reply

_FAILURES = (Outcome.TRANSIENT, Outcome.TIMEOUT, Outcome.CRASH)
_DRAIN_STEPS = 4 * kit.BIG_BATCH
_AMPLE = 10


class AgentGenerator(StepGenerator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self.times = kit.times(offer)
        self.under_way = self.asked = self.unfinished = False
        self.running: dict[int, int] = {}  # attempt: ref
        self.reviews: list[int] = []
        self.made: list[Call] = []
        self.refs = 0

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        if isinstance(step, Reply):
            self.asked = False  # even if the request had been withdrawn
        elif isinstance(step, Decide) and step.ref in self.reviews:
            self.reviews.remove(step.ref)
        for fact in facts:
            self._see(fact)

    def _see(self, fact: Fact) -> None:
        match fact:
            case trace.RunStarted(by=by):
                self.under_way, self.unfinished, self.asked, self.reviews = True, True, False, []
                if by is trace.Start.RESTART:
                    self.running.clear()
            case trace.RunEnded():
                self.under_way = False
            case trace.ModelAsked():
                self.asked = True
            case trace.ModelReplied(calls=calls):
                self.unfinished = bool(calls)
                self.made += calls
                self.refs += len(calls)
            case trace.ReviewAsked(ref=ref):
                self.reviews.append(ref)
            case trace.AttemptStarted(attempt=attempt, arguments=arguments):
                self.running[attempt] = ref_of(arguments)
            case trace.AttemptEnded(attempt=attempt):
                self.running.pop(attempt, None)

    def options(self) -> Sequence[Step]:
        if len(self.made) >= kit.BIG_BATCH:
            return []  # too slow to enumerate further
        if not self.under_way:
            return [Prompt(), *self._resumes()[:1]]
        if self.asked:
            first, second = self.refs + 1, self.refs + 2
            sibling = "refund" if kit.REFUND in self.setup.tools else "read"
            batches = [[call("pay", first)], [call("pay", first), call(sibling, second)]]
            if self.setup.concurrency is not None and not self.made:
                batches.append([call("read", first + n) for n in range(kit.BIG_BATCH)])
            return [reply(*batch) for batch in batches]
        steps: list[Step] = [Decide(ref, ok) for ref in self.reviews[:1] for ok in (True, False)]
        for ref in list(self.running.values())[:2]:
            steps += [Finish(ref, outcome) for outcome in (Outcome.OK, *_FAILURES)]
        if self.setup.timeout_ms is not None:
            steps.append(Advance(self.times.past_timeout))
        return [*steps, *self._interruptions()]

    def drain(self) -> Iterator[Step]:
        yield from self._wind_down()
        yield Advance(self.times.past_timeout)  # for whatever outlives its run
        yield from self._wind_down()

    def _wind_down(self) -> Iterator[Step]:
        yield from self._complete_batch()
        if self.asked:
            yield Reply()

    def _complete_batch(self) -> Iterator[Step]:
        for _ in range(_DRAIN_STEPS):
            if self.running:
                yield Finish(next(iter(self.running.values())))
            elif self.reviews:
                yield Decide(self.reviews[0], True)
            else:
                return

    def _has(self, feature: str) -> bool:
        return feature in self.offer.features

    def _interruptions(self) -> list[Step]:
        return [s for s, f in ((Cancel(), "cancel"), (Restart(), "restore")) if self._has(f)]

    def _resumes(self) -> list[Step]:
        if self.under_way or not self.unfinished:
            return []
        if self.setup.limits == Limits():
            return [Resume()] if self._has("recover") else []
        return [Resume(_AMPLE), Resume(), Resume(1)] if self._has("resume") else []

    def _to_model(self, pick: Pick) -> Iterator[Step]:
        """Bring the agent to its next model request, if it has one left in it."""
        if not self.asked:
            yield from self._complete_batch()
        if not self.under_way:
            resumes = self._resumes()
            yield pick([Prompt(), *resumes])
            yield from self._complete_batch()

    def _answer(self, pick: Pick, *calls: Call) -> Iterator[Step]:
        if self.asked:
            yield reply(*(calls if pick((True, False)) else reversed(calls)))

    def _good_call(self, pick: Pick, ref: int) -> Call:
        tools = ["pay", "read", "pay", *["refund"] * 2 * (kit.REFUND in self.setup.tools)]
        return call(pick(tools), ref)

    def _siblings(self, pick: Pick, counts: Sequence[int] = (0, 1)) -> list[Call]:
        return [self._good_call(pick, self.refs + 2 + n) for n in range(pick(counts))]

    def _to_batch(self, pick: Pick) -> Iterator[Step]:
        if not (self.running or self.reviews):
            yield from self.batch(pick)

    def _to_attempt(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_batch(pick)
        while self.reviews and not self.running:
            yield Decide(self.reviews[0], True)
            if len(self.reviews) > kit.BIG_BATCH or pick((False, False, False, True)):
                return

    @move(6)
    def batch(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_model(pick)
        first = self._good_call(pick, self.refs + 1)
        yield from self._answer(pick, first, *self._siblings(pick, (0, 1, 1, 2)))

    @move(3)
    def guarded_call(self, pick: Pick) -> Iterator[Step]:
        setup, amounts = self.setup, []
        if setup.guard is not None:
            amounts += [kit.TOO_MUCH, setup.guard.crashes_on]
        if setup.after_hook_crashes_on is not None:
            amounts.append(setup.after_hook_crashes_on)
        amounts += [rewrite.amount for rewrite in setup.rewrites]
        if amounts:
            yield from self._to_model(pick)
            amount = pick(amounts)
            reviewable = kit.REFUND in setup.tools and amount == kit.TOO_MUCH
            odd = call(pick(("pay", "refund")) if reviewable else "pay", self.refs + 1, amount)
            yield from self._answer(pick, odd, *self._siblings(pick))

    @move(2)
    def bad_call(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_model(pick)
        bad = pick(list(kit.bad_calls(self.refs + 1).values()))
        yield from self._answer(pick, bad, *self._siblings(pick))

    @move(1)
    def duplicate_call(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_model(pick)
        twice = call("pay", self.refs + 1)
        yield from self._answer(pick, twice, twice)

    @move(2)
    def echo_earlier_call(self, pick: Pick) -> Iterator[Step]:
        """An earlier call's id with new arguments, or its arguments under a new id."""
        if not self.made:
            yield from self.batch(pick)
        yield from self._to_model(pick)
        if self.made:
            earlier, new = self.made[-1], self._good_call(pick, self.refs + 1)
            echoes = (replace(new, id=earlier.id), replace(earlier, id=new.id))
            yield from self._answer(pick, pick(echoes))

    @move(1)
    def insist(self, pick: Pick) -> Iterator[Step]:
        """Call a refused tool until the limit on model requests must have ended the run."""
        if (limit := self.setup.limits.model_requests) is None:
            return
        yield from self._to_model(pick)
        tool, amount = ("pay", kit.TOO_MUCH) if self.setup.guard else ("pay_all", kit.FINE)
        for _ in range(limit):
            yield from self._answer(pick, call(tool, self.refs + 1, amount))

    @move(1)
    def flood(self, pick: Pick) -> Iterator[Step]:
        if self.setup.concurrency is not None and len(self.made) < kit.BIG_BATCH:
            yield from self._to_model(pick)
            refs = range(self.refs + 1, self.refs + 1 + pick((5, 5, 5, kit.BIG_BATCH)))
            yield from self._answer(pick, *(call("read", ref) for ref in refs))

    @move(4)
    def succeed(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_attempt(pick)
        if self.running:
            long = [Outcome.LONG] * (self.setup.output_cap is not None)
            yield Finish(pick(list(self.running.values())), pick([Outcome.OK, *long]))

    @move(5)
    def fail(self, pick: Pick) -> Iterator[Step]:
        """One call fails, perhaps again and again, perhaps once its siblings have finished."""
        yield from self._to_attempt(pick)
        if not self.running:
            return
        ref, outcome = pick(list(self.running.values())), pick(_FAILURES)
        if pick((False, True)):
            yield from [Finish(other) for other in self.running.values() if other != ref]
        for _ in range(pick((1, 1, 3))):
            if ref in self.running.values():
                yield Finish(ref, outcome)
                if self.running and ref not in self.running.values() and pick((True, False)):
                    yield Advance(self.times.backoff)

    @move(2)
    def time_out(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_attempt(pick)
        if self.running:
            yield Advance(self.times.past_timeout)

    @move(4)
    def review(self, pick: Pick) -> Iterator[Step]:
        if kit.REFUND not in self.setup.tools:
            return
        if not self.reviews:
            yield from self._to_model(pick)
            yield from self._answer(pick, call("refund", self.refs + 1), *self._siblings(pick))
        for _ in range(len(self.running)):
            if self.running and (not self.reviews or pick((True, False))):
                yield Finish(next(iter(self.running.values())))
        if self.reviews:
            ref = self.reviews[0]
            edits: Sequence[Json] = (kit.OTHER, kit.TOO_MUCH, kit.NOT_A_NUMBER)
            plain = [Decide(ref, True), Decide(ref, False)] * 2
            yield pick(plain + [Decide(ref, True, edit) for edit in edits if self._has("edit")])

    @move(3)
    def upset(self, pick: Pick) -> Iterator[Step]:
        """Cancel or restart, most often in the middle of a batch."""
        if self._interruptions():
            if pick((True, True, False)):
                yield from self._to_attempt(pick)
            if self.under_way:
                yield pick(self._interruptions())

    @move(3)
    def go_on(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_model(pick)

    @move(1)
    def conclude(self, pick: Pick) -> Iterator[Step]:
        if self.asked:
            yield Reply()
