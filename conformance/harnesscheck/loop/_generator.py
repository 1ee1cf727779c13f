"""Which steps are worth taking next, given where the session rests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal import FAULTS
from harness_spec._internal.loop import (
    Act,
    Answer,
    Arm,
    Close,
    Decide,
    Edit,
    Fact,
    Raised,
    Rebuild,
    Repeat,
    Resume,
    Returned,
    Run,
    Scribble,
    Setup,
    Step,
    Wait,
)
from harness_spec.loop import Budget, Reason, Topic
from harnesscheck._core.part import Offer, Pick, StepGenerator, move
from harnesscheck._inputs import Kind, Sources

DEADLINE_MS = 10_000
LATE = Wait(DEADLINE_MS + 1000)
ONE_MORE = Resume(Budget(1, 1, DEADLINE_MS))
_PLENTY = Resume(Budget(10_000, 10_000, 3_600_000))

_GUARD = Topic.BEFORE_TOOL_CALL
ABORT, EDIT, REVIEW = Arm(_GUARD, Act.ABORT), Arm(_GUARD, Act.EDIT), Arm(_GUARD, Act.REVIEW)
_CRASHES = tuple(Arm(topic, Act.CRASH) for topic in (Topic.AFTER_TOOL_CALL, None, *Topic))
_JAMS = tuple(Arm(topic, Act.JAM) for topic in (None, Topic.BEFORE_PLAN, Topic.BEFORE_STEP))
_DELAYS: Sequence[Step] = (
    LATE,
    Wait(DEADLINE_MS * 6 // 10),
    Wait(DEADLINE_MS),
    Arm(None, Act.STALL),
)
_ERRORS = (None, None, None, "internal", "schema", "not_found")


class LoopGenerator(StepGenerator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._last: Returned | None = None
        self._stuck = False  # the last input was refused
        self._answered = False
        self._armed = 0
        self._sources = Sources(offer)
        self._previous: Step | None = None

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        self._previous = step
        self._armed += isinstance(step, Arm)
        self._answered |= isinstance(step, Answer) and bool(facts)
        for fact in facts:
            if isinstance(fact, Returned):
                self._last, self._stuck = fact, False
            elif isinstance(fact, Raised):
                self._stuck = True

    @property
    def _reason(self) -> Reason | None:
        return None if self._last is None else self._last.reason

    @property
    def _done(self) -> bool:
        return self._last is not None and self._last.reason is None

    @property
    def _timed(self) -> bool:
        return self.setup.budget.time_ms is not None

    def _has(self, feature: str) -> bool:
        return feature in self.offer.features

    def _onward(self) -> list[Step]:
        """The legal inputs that take the session on, the plainest first."""
        match self._reason:
            case None:
                return [] if self._done else [Run()]
            case Reason.TOOL_CALL:
                return [Answer(), Answer("schema")]
            case Reason.BUDGET_EXCEEDED:
                return [ONE_MORE, Resume()]
            case Reason.REVIEW:
                return [Decide(True), Decide(False)]
            case _:
                return [Resume()]

    def _astray(self) -> list[Step]:
        """Inputs that the session must not act on."""
        steps: list[Step] = [] if self._last is None else [Run()]
        if self._reason is not Reason.TOOL_CALL or self._can_tell_a_repeat():
            steps.append(Repeat())
        return [*steps, Resume()] if self._done else steps

    def _can_tell_a_repeat(self) -> bool:
        # An adapter may have made its ids of the tools' names, while those were all different.
        return self._answered and self._has("step-ids") and not self.setup.tool

    def _odd(self, kind: Kind, pick: Pick) -> bool:
        return self._has(FAULTS) and self._sources.on(kind, pick)

    def _answer(self, pick: Pick) -> Answer:
        step = Answer(pick(_ERRORS))
        if step.error is None and self._odd(Kind.VALUES, pick):
            step = replace(step, value=self._sources.value(pick, None))
        if self._last and len(self._last.calls) > 1 and self._odd(Kind.ORDER, pick):
            # Only a loop whose results name their calls can take them in any order.
            named = self._has("step-ids") and self._has("result-values") and not step.error
            others = step.error and pick(_ERRORS)
            step = replace(step, last=bool(step.error), reverse=named, others=others)
        return step

    def _policies(self) -> list[Step]:
        if self._done or not self.setup.subscribers:
            return []
        return [ABORT, EDIT, REVIEW] if self._has("review") else [ABORT, EDIT]

    def options(self) -> Sequence[Step]:
        # After a step that should change nothing, another such step would teach little.
        if self._stuck or isinstance(self._previous, Arm | Wait | Rebuild):
            return self._onward()
        steps = [*self._onward(), *self._astray(), *self._policies()]
        if not self._done:
            steps += _CRASHES[:1]
        if self._reason is Reason.TOOL_CALL and self._timed:
            steps.append(LATE)
        if self._reason not in (None, Reason.TOOL_CALL) and self._has("close"):
            steps.append(Close())
        if self._reason is not None and self._has("replay"):
            steps.append(Rebuild())
        return steps

    def drain(self) -> Iterator[Step]:
        calls = sum(map(sum, self.setup.plans))
        for _ in range(calls + 2 * self._armed + 5):
            if self._done:
                break
            yield _PLENTY if self._reason is Reason.BUDGET_EXCEEDED else self._onward()[0]
            if self._stuck:
                break
        if self._answered:
            yield Scribble()

    @move(8)
    def go_on(self, pick: Pick) -> Iterator[Step]:
        if self._reason is Reason.TOOL_CALL:
            yield self._answer(pick)
        elif self._reason is Reason.BUDGET_EXCEEDED:
            more = Budget(pick((1, None, 2)), pick((1, None, 2)), pick((DEADLINE_MS, None)))
            yield pick((ONE_MORE, Resume(more), Resume()) if more != Budget() else (ONE_MORE,))
        elif not self._done:
            yield pick(self._onward())

    @move(2)
    def run_to_a_pause(self, pick: Pick) -> Iterator[Step]:
        if self._last is None:
            yield Run()
        for _ in range(6):
            if self._reason is Reason.TOOL_CALL:
                yield Answer()

    @move(3)
    def apply_a_policy(self, pick: Pick) -> Iterator[Step]:
        if policies := self._policies():
            if pick((False, False, True)):
                yield Arm(_GUARD, Act.NOTHING)
            policy = pick(policies)
            if policy is EDIT and self._odd(Kind.VALUES, pick):
                policy = replace(EDIT, edit=pick(tuple(Edit)))
            yield policy

    @move(2)
    def police_each_call(self, pick: Pick) -> Iterator[Step]:
        """A verdict on every call in a row, so that one call's cannot pass for the next one's."""
        if policies := self._policies():
            yield from (pick((*policies[::-1], policies[-1])) for _ in range(pick((2, 3, 4))))
            for _ in range(6):
                if not self._done:
                    yield pick((self._onward()[0], *self._onward()))

    @move(1)
    def review_the_next_call(self, pick: Pick) -> Iterator[Step]:
        if REVIEW in self._policies():
            if self.setup.subscribers > 1 and pick((True, True, False)):
                yield EDIT  # by the first subscriber, and then the second asks for the review
            yield from [REVIEW] * pick((1, 1, 2))  # twice, like a hook that always asks
            yield self._onward()[0]
            if self._reason is Reason.REVIEW:
                yield pick(self._onward())

    @move(1)
    def deliver_twice(self, pick: Pick) -> Iterator[Step]:
        if self._last is None:
            yield Run()
        for _ in range(pick((1, 2, 3))):
            if self._reason is Reason.TOOL_CALL:
                yield Answer()
        if Repeat() in self._astray():
            yield Repeat(pick((0, 1, 2))) if self._odd(Kind.ORDER, pick) else Repeat()

    @move(3)
    def crash(self, pick: Pick) -> Iterator[Step]:
        if not self._done:
            topic = pick((pick(_CRASHES).topic, _GUARD))
            yield Arm(topic, Act.CRASH, self._sources.failure(pick))

    @move(1)
    def keep_crashing(self, pick: Pick) -> Iterator[Step]:
        # A loop may retry until its deadline, which on the virtual clock would never come.
        if not self._done and not self._timed:
            yield pick(_JAMS)

    @move(2)
    def let_time_pass(self, pick: Pick) -> Iterator[Step]:
        if self._timed:
            yield pick(_DELAYS)

    @move(2)
    def fall_silent(self, pick: Pick) -> Iterator[Step]:
        """Nobody answers for a long time, which is neither a result nor an approval."""
        if self._sources.on(Kind.TIME, pick) and not self.offer.real_clock:
            if REVIEW in self._policies() and pick((False, True)):
                yield from (REVIEW, self._onward()[0])
            yield Wait(self._sources.silence(pick))
            if not self._done:
                yield pick(self._onward()[::-1])

    @move(2)
    def misuse(self, pick: Pick) -> Iterator[Step]:
        if astray := self._astray():
            yield pick(astray)

    @move(1)
    def scribble(self, pick: Pick) -> Iterator[Step]:
        if self._last is not None:
            yield Scribble()

    @move(2)
    def rebuild(self, pick: Pick) -> Iterator[Step]:
        if self._last and self._has("replay") and not self.setup.environment.clock_step_ms:
            yield Rebuild()

    @move(1)
    def close(self, pick: Pick) -> Iterator[Step]:
        paused = self._reason not in (None, Reason.TOOL_CALL)
        if self._has("close") and (paused or pick((False, False, False, True))):
            yield Close()
