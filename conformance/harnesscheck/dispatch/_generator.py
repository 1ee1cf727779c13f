"""Which dispatch steps are worth taking next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from harness_spec import Json, JsonObject
from harness_spec._internal import ENVIRONMENT, FAULTS, canonical
from harness_spec._internal.dispatch import (
    LONG_REST,
    Advance,
    Cancel,
    Ending,
    Fact,
    Finish,
    Setup,
    Step,
    Submit,
    trace,
)
from harnesscheck._core.part import Offer, Pick, StepGenerator, move
from harnesscheck._inputs import Kind, Sources, is_timeout, reordered
from harnesscheck.dispatch._schemas import BASIC, FULL, basic_samples, samples_for
from harnesscheck.dispatch._setups import CHARGE, READ, TRANSFER, takes_undeclared

_UNKNOWN_TOOLS = ("refund", "Charge", "charg", "charge ", "", "constructor", "__class__")
_FAILURES = (Ending.TRANSIENT, Ending.CRASHES, Ending.OWN_TIMEOUT)
_ENDINGS = (Ending.RETURNS, *_FAILURES, Ending.TRANSIENT, Ending.RETURNS_NULL, Ending.RETURNS_LIST)
_LONGEST_SILENCE = 3_700_000  # ms; a dispatcher may sweep its keys many times a second

# Most steps recur in every scenario, so each is made, and journalled, once.
_FINISH_ANY = Finish(None)
_advance = lru_cache(Advance)


@lru_cache(1024)
def _plain_call(number: int, tool: str, keyed: bool) -> Submit:
    return Submit(number, tool, {"amount": number}, f"k{number}" if keyed else None)


class DispatchGenerator(StepGenerator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._calls: list[Submit] = []  # those that may run
        self._waiting: list[int] = []
        self._running: dict[int, int | None] = {}  # attempt: a call with its tool and arguments
        self._schema = setup.tools[0].schema if setup.tools else BASIC
        self._owners: dict[tuple[str, str], int] = {}  # by tool and arguments: the first call
        self._began: dict[int, int] = {}  # attempt: when
        self._sources = Sources(offer)
        self._takes_undeclared = takes_undeclared(offer)
        self._tools = [tool.name for tool in setup.tools if tool.name != TRANSFER] or [CHARGE]
        self._last_number = self._now = 0
        self._quiet = self._settled = True
        self._keys, self._cancels = "keys" in offer.features, "cancel" in offer.features
        self._patience = 10_000 if offer.real_clock else 600_000

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        if isinstance(step, Submit):
            # Shrinking renumbers calls, and a new call's amount must still be new.
            amount = step.arguments.get("amount")
            self._last_number = max(
                self._last_number, step.call, amount if type(amount) is int else 0
            )
            if step.valid and step.tool in (*self._tools, TRANSFER):
                self._calls.append(step)
                self._owners.setdefault((step.tool, canonical(step.arguments)), step.call)
        for fact in facts:
            self._now = fact.at
            match fact:
                case trace.Submitted():
                    self._waiting.append(fact.call)
                case trace.Started():
                    self._running[fact.attempt] = self._owners.get(
                        (fact.tool, canonical(fact.arguments))
                    )
                    self._began[fact.attempt] = fact.at
                case trace.Exited():
                    del self._running[fact.attempt]
                case trace.Answered() | trace.Raised() | trace.Cancelled():
                    self._waiting.remove(fact.call)
                case trace.Restarted():
                    self._waiting.clear()
                    self._running.clear()
        self._settled = bool(facts) and isinstance(facts[-1], trace.Idle)
        self._quiet = self._settled and len(facts) == 1

    def expand(self, step: Step) -> Iterator[Step]:
        if not isinstance(step, Submit) or step.times == 1:
            yield step
            return
        for number in range(step.call, step.call + step.times):
            key = None if step.key is None else f"{step.key}{number}"
            yield Submit(number, step.tool, {"amount": number}, key)
            for _ in range(0 if step.together else 4):  # a target may take its time to start
                if number not in self._waiting:
                    break
                yield Finish(number) if number in self._running.values() else self._wait()

    def options(self) -> Sequence[Step]:
        steps: list[Step] = [self._new(READ), self._new(CHARGE, keyed=True)]
        steps += [trace.Restart()] if self.setup.durable else []
        if not self._last_number:  # these add little after the first step, and cost a lot
            if self._keys:
                steps += [self._new(CHARGE), self._new(READ, keyed=True)]
                steps += [replace(self._new(CHARGE, keyed=True), turns=0)]
            steps += [self._new("refund"), self._with(CHARGE, *basic_samples(1)[0])]
        if self._calls:
            steps.append(self._again(self._keyed()[-1] if self._keyed() else self._calls[-1]))
        if self._keyed():
            steps.append(replace(self._new(CHARGE), key=self._keyed()[-1].key))
        for place, call in enumerate(list(self._running.values())[:2]):
            endings = (Ending.RETURNS,) if place else (Ending.RETURNS, *_FAILURES[:2])
            steps += [Finish(call, ending) for ending in endings]
        if self._waiting or self._running:
            steps.append(self._wait())
        elif self._keyed():
            steps.append(self._expire())
        if self._cancels:
            steps += [Cancel(call) for call in self._waiting[:2]]
        return steps

    def drain(self) -> Iterator[Step]:
        if not self._settled:
            yield Advance(0)
        yield from self._wind_down()
        # A real rest is too slow to take after every scenario; a fixed case takes it.
        limit = None if self.offer.real_clock or not self.setup.tools else self.setup.concurrency
        if limit and self.setup.call_budget is None and not (self._waiting or self._running):
            for _ in range(limit):
                yield self._new(self.setup.tools[0].name)
            if len(self._running) < limit:
                yield Advance(self.setup.timeout_ms // 2)
            yield from self._wind_down(rest=False)

    def _wind_down(self, rest: bool = True) -> Iterator[Step]:
        long_rest = LONG_REST * self.setup.key_lifetime_ms
        rest_ms = self.setup.timeout_ms if self.offer.real_clock else long_rest
        unfinished = len(self._waiting) + len(self._running)
        for _ in range(8 + 3 * unfinished * self.setup.max_attempts):
            if self._running:
                yield _FINISH_ANY
            elif self._waiting or rest:
                yield _advance(self._patience if self._waiting else rest_ms, until_fact=True)
                if self._quiet:
                    return
            else:
                return

    @move(6)
    def submit(self, pick: Pick) -> Iterator[Step]:
        step = self._new(pick(self._tools), keyed=pick((False, True)))
        key = step.key and self._sources.text(pick, step.key)
        yield replace(step, arguments={**step.arguments, **self._more_arguments(pick)}, key=key)

    @move(2)
    def nearly_the_same_key(self, pick: Pick) -> Iterator[Step]:
        """Another call, under a key that is the first one's only to a careless eye."""
        if self._keyed() and self._sources.on(Kind.VALUES, pick):
            call = pick(self._keyed()[-2:])
            other = pick((self._new(call.tool), self._again(call)))
            yield replace(other, key=self._sources.near(pick, call.key or ""))

    @move(2)
    def nearly_the_same_call(self, pick: Pick) -> Iterator[Step]:
        """Two calls whose arguments only look alike, under one key or none."""
        if self._sources.on(Kind.VALUES, pick):
            call = self._new(pick(self._tools), keyed=pick((True, True, False)))
            one, other = self._sources.lookalikes(pick)
            name = "note" if isinstance(one, str) and isinstance(other, str) else "undeclared"
            if name == "undeclared" and not self._takes_undeclared:
                return
            yield replace(call, arguments={**call.arguments, name: one})
            if pick((True, False)):
                yield Finish(call.call)
            yield replace(self._again(call), arguments={**call.arguments, name: other})

    @move(3)
    def settle_and_repeat(self, pick: Pick) -> Iterator[Step]:
        """A key's whole life at once, so that odd keys, results and errors meet a repeat."""
        if self._keys:
            call = self._new(pick((CHARGE, *self._tools)), keyed=True)
            yield (call := replace(call, key=self._sources.text(pick, call.key or "")))
            yield self._ending(pick, call.call)
            yield self._again(call)

    @move(3)
    def fail_oddly(self, pick: Pick) -> Iterator[Step]:
        if self._sources.on(Kind.ERRORS, pick):
            for _ in range(3):
                yield (call := self._new(pick(self._tools)))
                yield self._ending(pick, call.call, (Ending.CRASHES, *_FAILURES))

    @move(5)
    def repeat(self, pick: Pick) -> Iterator[Step]:
        """The same call again, key and all; its arguments in another order."""
        if self._calls:
            call = pick((self._keyed() or self._calls)[::-1][:3])
            if self.setup.durable and pick((True, False)):
                yield trace.Restart()
            yield replace(self._again(call), arguments=reordered(call.arguments))

    @move(1)
    def twin(self, pick: Pick) -> Iterator[Step]:
        if self._calls:
            key = self._new(CHARGE, keyed=pick((False, True))).key
            yield replace(self._again(pick(self._calls)), key=key)

    @move(1)
    def reuse_key(self, pick: Pick) -> Iterator[Step]:
        if self._keyed():
            call = pick(self._keyed())
            other_tool = replace(self._again(call), tool=READ if call.tool == CHARGE else CHARGE)
            yield pick((replace(self._new(call.tool), key=call.key), other_tool))

    @move(1)
    def unknown_tool(self, pick: Pick) -> Iterator[Step]:
        odd = self._sources.text(pick, self._sources.near(pick, pick(self._tools)))
        yield self._new(pick((pick(_UNKNOWN_TOOLS), odd)))

    @move(2)
    def odd_arguments(self, pick: Pick) -> Iterator[Step]:
        full = any(tool.name == TRANSFER for tool in self.setup.tools)
        for _ in range(8 if full else 2):
            samples = samples_for(FULL if full else self._schema)(self._last_number + 1)
            yield self._with(TRANSFER if full else pick((CHARGE, READ)), *pick(samples))

    @move(2)
    def fill_slots(self, pick: Pick) -> Iterator[Step]:
        for _ in range((self.setup.concurrency or 1) - len(self._running) + pick((0, 1))):
            yield self._new(pick((READ, CHARGE)))

    @move(6)
    def finish(self, pick: Pick) -> Iterator[Step]:
        if self._running:
            call = pick(list(self._running.values()))
            yield replace(self._ending(pick, call), newest=pick((False, True)))

    @move(2)
    def keep_failing(self, pick: Pick) -> Iterator[Step]:
        """Use up every attempt, and one more if the target offers it."""
        for _ in range(self.setup.max_attempts + 1):
            if self._running:
                call = next(reversed(self._running.values()))
                yield self._wait() if pick((False, True)) else Finish(call, Ending.TRANSIENT, True)
            if self._waiting and not self._running:
                yield self._wait()

    @move(5)
    def wait(self, pick: Pick) -> Iterator[Step]:
        if self._waiting or self._running:
            yield self._wait()

    @move(3)
    def advance(self, pick: Pick) -> Iterator[Step]:
        timeout, margin = self.setup.timeout_ms, 2 * self.setup.slack_ms
        spans = (
            timeout + margin,
            timeout - margin,
            timeout // 2,
            self.setup.key_lifetime_ms * 3 // 4,
        )
        yield Advance(pick(spans))

    @move(1)
    def fall_silent(self, pick: Pick) -> Iterator[Step]:
        if self._sources.on(Kind.TIME, pick) and not self.offer.real_clock:
            yield Advance(min(self._sources.silence(pick), _LONGEST_SILENCE))

    @move(2)
    def tie(self, pick: Pick) -> Iterator[Step]:
        """Something happens at the very instant of a timeout, a few turns before or after it."""
        if self._running and self._sources.on(Kind.TIME, pick) and not self.offer.real_clock:
            limit = pick((self.setup.timeout_ms, self.setup.deadline_ms or self.setup.timeout_ms))
            left = self._began[next(iter(self._running))] + limit - self._now
            if left > 0 and ENVIRONMENT in self.offer.features:
                yield Advance(left - 1)
                yield replace(pick(self._racers(pick)[::-1]), turns=pick((0, 1, 2, 3)))
                yield Advance(1, stall=True)
            elif left > 0:
                yield Advance(left)
                yield pick(self._racers(pick))

    @move(1)
    def outlive_key(self, pick: Pick) -> Iterator[Step]:
        if self._keyed():
            yield self._expire()
            yield self._again(pick(self._keyed()))

    @move(2)
    def cancel(self, pick: Pick) -> Iterator[Step]:
        if self._cancels and self._waiting:
            yield Cancel(pick(self._waiting))

    @move(3)
    def race(self, pick: Pick) -> Iterator[Step]:
        """Two steps a few turns of the loop apart, to land between a check and its act."""
        first = pick(self._racers(pick))
        if not self.offer.real_clock:
            yield replace(first, turns=pick((0, 1, 2, 3, 4, 5)))
            yield pick(self._racers(pick))

    def _racers(self, pick: Pick) -> list[Submit | Finish | Cancel]:
        steps: list[Submit | Finish | Cancel] = [self._new(CHARGE, keyed=True)]
        steps += [self._again(call) for call in self._keyed()[-1:]]
        steps += [Finish(call, pick(_ENDINGS)) for call in list(self._running.values())[:1]]
        return steps + [Cancel(call) for call in self._waiting[:2] if self._cancels]

    def _ending(self, pick: Pick, call: int | None, among: Sequence[Ending] = _ENDINGS) -> Finish:
        ending, sources = pick(among), self._sources
        if ending is Ending.RETURNS and FAULTS in self.offer.features:
            return Finish(call, value=sources.value(pick, None))
        if ending is Ending.TRANSIENT:
            return Finish(call, ending, error=sources.transient(pick))
        if ending is Ending.CRASHES and (error := sources.failure(pick)):
            return Finish(call, Ending.OWN_TIMEOUT if is_timeout(error) else ending, error=error)
        return Finish(call, ending)

    def _more_arguments(self, pick: Pick) -> JsonObject:
        sources, number = self._sources, self._last_number + 1
        if not sources.on(Kind.VALUES, pick):
            return pick(({}, {}, {"note": "rent"}))
        choices: tuple[dict[str, Json], ...] = (
            {},
            {"note": sources.odd_text(pick)},
            {"undeclared": sources.odd_value(pick)} if self._takes_undeclared else {},
            {"amount": sources.number(pick, 0, 10**9), "note": str(number)},
        )
        return pick(choices)

    def _new(self, tool: str, keyed: bool = False) -> Submit:
        return _plain_call(self._last_number + 1, tool, keyed and self._keys)

    def _with(self, tool: str, arguments: JsonObject, valid: bool) -> Submit:
        return Submit(self._last_number + 1, tool, arguments, valid=valid)

    def _again(self, call: Submit) -> Submit:
        second = self.setup.durable and self._last_number % 2 == 1  # the two take turns
        return Submit(self._last_number + 1, call.tool, call.arguments, call.key, second=second)

    def _keyed(self) -> list[Submit]:
        return [call for call in self._calls if call.key is not None]

    def _wait(self) -> Advance:
        past_timeout = self.setup.timeout_ms + 2 * self.setup.slack_ms
        return _advance(past_timeout if self._running else self._patience, until_fact=True)

    def _expire(self) -> Advance:
        return Advance(self.setup.key_lifetime_ms * 5 // 2)
