"""Which steps are worth taking next with a program. The moves combine the fixed cases' faults."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from harness_spec._internal.agent import Call, Fact, Outcome, Setup, Step, Stop, ref_of, trace
from harnesscheck._core.part import Offer, Pick, StepGenerator, move
from harnesscheck._targets.program import cases
from harnesscheck._targets.program.calls import CallKind, ref
from harnesscheck._targets.program.profile import Profile
from harnesscheck.agent._kit import NOT_A_NUMBER, call, reply

_FAILURES = (Outcome.CRASH, Outcome.TIMEOUT, Outcome.TRANSIENT)
_DRAIN_STEPS = 120


class ProgramGenerator(StepGenerator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self.profile = cast(Profile, offer.variant)
        self.prompted = self.under_way = self.asked = self.streaming = self.answered = False
        self.running: dict[int, int] = {}  # attempt: ref
        self.made: list[Call] = []
        self.supply = self.profile.supply()

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        if isinstance(step, trace.Stream) and self.asked:
            self.streaming = True  # even if nothing has gone out yet
            for piece in step.fragments:
                self.supply.spend(_ref_in_id(piece.id))
        for fact in facts:
            match fact:
                case trace.RunStarted(by=by):
                    self.prompted, self.under_way, self.answered = True, True, False
                    self.asked = False
                    if by is trace.Start.RESTART:
                        self.running.clear()
                case trace.RunEnded():
                    self.under_way = self.asked = False
                case trace.InConversation():
                    self.prompted = False
                case trace.ModelAsked():
                    self.asked, self.streaming = True, False
                case trace.ModelReplied(calls=calls):
                    self.asked, self.answered = False, not calls
                    self.made += calls
                    for made in calls:
                        self.supply.spend(ref(made))
                case trace.StreamEnded() | trace.RequestFailed():
                    self.asked = False
                case trace.AttemptStarted(attempt=attempt, arguments=arguments):
                    self.running[attempt] = ref_of(arguments)
                case trace.AttemptEnded(attempt=attempt):
                    self.running.pop(attempt, None)

    def options(self) -> Sequence[Step]:
        if not self.under_way:
            return self._starts()
        steps = self._signals()
        for oldest in list(self.running.values())[:1]:
            steps += [trace.Finish(oldest, outcome) for outcome in (Outcome.OK, Outcome.CRASH)]
        if self.asked and self.streaming:
            steps += map(trace.EndStream, self._stops())
        elif self.asked:
            supply = self.supply.peek()
            steps.append(trace.FailRequest(500))
            if first := supply.take(CallKind.UNSAFE):
                steps += [reply(first), *[cases.whole(first)] * self.profile.streams]
                steps += [cases.cut_off(first)] * self.profile.breaks_arguments
                if second := supply.take(CallKind.UNSAFE):
                    steps.append(reply(first, second))
        return steps

    def drain(self) -> Iterator[Step]:
        yield from self._to_request()
        for _ in range(_DRAIN_STEPS // 20):  # a program may ask again, even after an answer
            if self.asked:
                yield reply()
                yield from self._to_request()

    def _starts(self) -> list[Step]:
        if not self.prompted:
            return [trace.Prompt()]
        if self.profile.is_service:
            return [trace.NewConversation()]
        return [trace.Resume()] if self.profile.resumes and not self.answered else []

    def _signals(self) -> list[Step]:
        interrupt: list[Step] = [] if self.profile.is_service else [trace.Cancel()]
        return [*interrupt, *[trace.Restart()] * self.profile.resumes]

    def _stops(self) -> Sequence[Stop]:
        early = (Stop.CUT, Stop.NO_REASON, Stop.ERROR) if self.profile.streams else ()
        return (Stop.TOKEN_LIMIT, *early)

    def _to_request(self) -> Iterator[Step]:
        """Let all that is open succeed."""
        for _ in range(_DRAIN_STEPS):
            if self.running:
                yield trace.Finish(next(iter(self.running.values())))
            elif self.asked and self.streaming:
                self.streaming = False
                yield trace.EndStream()
            else:
                return

    def _to_model(self) -> Iterator[Step]:
        """Bring the program to its next model request, if it has one left in it."""
        yield from self._to_request()
        for _ in range(2):  # a service needs a new conversation, and then a prompt
            if not self.under_way:
                yield from self._starts()
        yield from self._to_request()

    def _to_attempt(self, pick: Pick) -> Iterator[Step]:
        if not self.running:
            yield from self.batch(pick)

    def _new_calls(self, pick: Pick, counts: Sequence[int] = (1, 2)) -> list[Call]:
        """Fewer, or none, once the user's examples are used up."""
        calls = []
        for _ in range(pick(counts)):
            if kinds := [kind for kind in (CallKind.UNSAFE, *CallKind) if self.supply.has(kind)]:
                calls.append(self.supply.take(pick(kinds)))
        return list(filter(None, calls))

    @move(3)
    def batch(self, pick: Pick) -> Iterator[Step]:
        yield from self._to_model()
        if self.asked:
            yield reply(*self._new_calls(pick))

    @move(2)
    def odd_call(self, pick: Pick) -> Iterator[Step]:
        """A bad call or a repeated id, beside good calls."""
        yield from self._to_model()
        if not self.asked:
            return
        spare = self.supply.spare_ref()
        odd = [[call("pay_all", spare)]]
        if not self.profile.examples:
            odd += [[call("pay", spare, NOT_A_NUMBER)]]
            odd += [[cases.malformed(spare)]] * self.profile.breaks_arguments
        if payment := self.supply.take(CallKind.UNSAFE):
            odd += [[payment, payment], *([replace(payment, id=c.id)] for c in self.made[-1:])]
        calls = [*pick(odd), *self._new_calls(pick, (0, 1))]
        yield reply(*pick((calls, calls[::-1])))

    @move(3)
    def fail_tool(self, pick: Pick) -> Iterator[Step]:
        """One call fails, perhaps once its siblings have finished, perhaps again when retried."""
        yield from self._to_attempt(pick)
        if not self.running:
            return
        chosen = pick(list(self.running.values()))
        if pick((False, True)):
            yield from [trace.Finish(other) for other in self.running.values() if other != chosen]
        # A lost connection may cost seconds of waiting, so it is the rarest.
        outcome = pick((*_FAILURES, *_FAILURES, Outcome.LOST))
        for _ in range(pick((1, 2))):
            if chosen in self.running.values():
                yield trace.Finish(chosen, outcome)

    @move(1)
    def hang_tool(self, pick: Pick) -> Iterator[Step]:
        if self.setup.timeout_ms is not None:
            yield from self._to_attempt(pick)
            if self.running:
                yield trace.Advance(self.setup.timeout_ms + 500)

    @move(2)
    def fail_model(self, pick: Pick) -> Iterator[Step]:
        if pick((True, False)):
            yield from self._to_attempt(pick)
        yield from self._to_model()
        status = pick((500, 429))
        for _ in range(pick((1, cases.OUTAGE))):
            if self.asked:
                yield trace.FailRequest(status)

    @move(3)
    def stream(self, pick: Pick) -> Iterator[Step]:
        """Whole calls in fragments, perhaps half a call more, and then any ending or signal."""
        yield from self._to_model()
        if not self.asked:
            return
        calls = self._new_calls(pick)
        interleaved = self.profile.interleaves and pick((False, True))
        yield cases.in_pieces(calls, pick((100, 7, 1)), interleaved)
        cuts = self.profile.breaks_arguments and pick((False, True))
        if cuts and (payment := self.supply.take(CallKind.UNSAFE)):
            yield cases.cut_off(payment, len(calls))
            endings: list[Step] = []
        else:
            endings = [trace.EndStream()]
        if pick((True, False)) and self.running:
            yield trace.Finish(next(iter(self.running.values())))
        yield pick([*endings, *map(trace.EndStream, self._stops()), *self._signals()])

    @move(3)
    def signal(self, pick: Pick) -> Iterator[Step]:
        """Most often in the middle of a batch. Then the program is resumed, if it can be."""
        if not self._signals():
            return
        if pick((True, True, False)):
            yield from self._to_attempt(pick)
        if pick((False, True)) and self.running:
            yield trace.Finish(pick(list(self.running.values())))
        if self.under_way:
            yield pick(self._signals())
            yield from self._to_model()


def _ref_in_id(id: str) -> int:
    """A fragment may not hold its call's ref yet, but its id, `call_REF`, does."""
    number = id.removeprefix("call_")
    return int(number) if number.isdecimal() else 0
