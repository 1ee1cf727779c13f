"""Which steps are worth taking next. The faults sit in combinations, so the moves combine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec import Json
from harness_spec._internal import EXTENDED
from harness_spec._internal.agent import (
    Advance,
    Decide,
    Finish,
    Outcome,
    Reply,
    Start,
    Step,
    Stop,
    trace,
)
from harnesscheck._core.part import Pick, move
from harnesscheck._inputs import Kind
from harnesscheck.agent import _fragments as fragments
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._kit import call, reply
from harnesscheck.agent._steering import Steering

_FAILURES = (Outcome.TRANSIENT, Outcome.TIMEOUT, Outcome.CRASH)
_MOST_CONVERSATIONS = 3


class AgentGenerator(Steering):
    def options(self) -> Sequence[Step]:
        now = self.now
        if len(now.made) >= kit.BIG_BATCH:
            return []  # too slow to enumerate further
        if not now.callers:
            return [trace.Prompt(), *self.resumes()[:1]]
        if self.asked:
            first, second = now.refs + 1, now.refs + 2
            sibling = "refund" if kit.REFUND in self.setup.tools else "read"
            batches = [[call("pay", first)], [call("pay", first), call(sibling, second)]]
            if self.setup.concurrency is not None and not now.made:
                batches.append([call("read", first + n) for n in range(kit.BIG_BATCH)])
            failing = [trace.FailRequest()] if now.made and self.has("model-errors") else []
            return [*(reply(*batch) for batch in batches), *failing]
        steps: list[Step] = [Decide(ref, ok) for ref in now.reviews[:1] for ok in self._decisions()]
        for ref in self.running[:2]:
            steps += [Finish(ref, outcome) for outcome in (Outcome.OK, *_FAILURES)]
        if self.setup.timeout_ms is not None:
            steps.append(Advance(self.times.past_timeout))
        return [*steps, *self.interruptions()]

    def _decisions(self) -> Sequence[bool]:
        """Two callers may each ask about one call, and a yes and a no would not say what is due."""
        return (True,) if self.now.overlapped else (True, False)

    # The model.

    @move(6)
    def batch(self, pick: Pick) -> Iterator[Step]:
        yield from self.to_model(pick)
        yield from self.to_batch(pick)

    @move(3)
    def guarded_call(self, pick: Pick) -> Iterator[Step]:
        setup, amounts = self.setup, []
        if setup.guard is not None:
            amounts += [kit.TOO_MUCH, setup.guard.crashes_on, setup.guard.max_amount + 1]
        if setup.after_hook_crashes_on is not None:
            amounts.append(setup.after_hook_crashes_on)
        amounts += [rewrite.amount for rewrite in setup.rewrites]
        if amounts:
            yield from self.to_model(pick)
            amount = pick(amounts)
            reviewable = kit.REFUND in setup.tools and amount in (kit.TOO_MUCH, kit.CRASHES_GUARD)
            tool = pick(("pay", "pay", "read", "sweep", *["refund"] * 2 * reviewable))
            yield from self.answer(
                pick, call(tool, self.now.refs + 1, amount), *self.siblings(pick)
            )

    @move(3)
    def bad_call(self, pick: Pick) -> Iterator[Step]:
        yield from self.to_model(pick)
        ref = self.now.refs + 1
        good = call("pay", ref, kit.CUT_AMOUNT)
        cut = replace(good, arguments=good.arguments[: pick(range(1, len(good.arguments)))])
        misspelt = replace(good, tool=self.sources.near(pick, "pay"))
        bad = pick([*kit.bad_calls(ref).values(), cut, cut, misspelt])
        yield from self.answer(pick, bad, *self.siblings(pick))

    @move(2)
    def duplicate_call(self, pick: Pick) -> Iterator[Step]:
        """Two calls that are the same, or nearly: in their ids, their arguments or both."""
        yield from self.to_model(pick)
        one, other = call("pay", self.now.refs + 1), call("pay", self.now.refs + 2)
        respelt = replace(one, arguments=one.arguments.replace(" ", ""))
        near = replace(other, id=self.sources.near(pick, one.id).strip() + "x" * pick((0, 0, 1)))
        second = pick(
            (one, one, respelt, replace(other, id=one.id), replace(one, id=other.id), near)
        )
        between = [call("read", self.now.refs + 3)] * pick((0, 0, 1))
        yield from self.answer(pick, one, *between, second)

    @move(2)
    def echo_earlier_call(self, pick: Pick) -> Iterator[Step]:
        """An earlier call's id with new arguments, or its arguments under a new id."""
        if not self.now.made:
            yield from self.batch(pick)
        yield from self.to_model(pick)
        if self.now.made and not self.now.overlapped:
            earlier = self.sources.one_of(pick, self.now.made[::-1])
            new = self.good_call(pick, self.now.refs + 1)
            echoes = [replace(new, id=earlier.id)]
            echoes += [replace(earlier, id=new.id)] * (earlier.tool != trace.DELEGATE)
            yield from self.answer(pick, pick(echoes))

    @move(1)
    def insist(self, pick: Pick) -> Iterator[Step]:
        """Call a refused tool until the limit on model requests must have ended the run."""
        if (limit := self.setup.limits.model_requests) is None:
            return
        yield from self.to_model(pick)
        tool, amount = ("pay", kit.TOO_MUCH) if self.setup.guard else ("pay_all", kit.FINE)
        for _ in range(limit):
            yield from self.answer(pick, call(tool, self.now.refs + 1, amount))

    @move(1)
    def flood(self, pick: Pick) -> Iterator[Step]:
        if self.setup.concurrency is not None and len(self.now.made) < kit.BIG_BATCH:
            yield from self.to_model(pick)
            first = self.now.refs + 1
            refs = range(first, first + pick((5, 5, 5, kit.BIG_BATCH)))
            if self.asked:
                yield reply(*(call("read", ref) for ref in refs))

    @move(2)
    def fail_request(self, pick: Pick) -> Iterator[Step]:
        """Most often the request after a batch, and perhaps its retries too."""
        if self.has("model-errors"):
            if pick((True, True, False)):
                yield from self.to_batch(pick)
            yield from self.to_model(pick)
            for _ in range(pick((1, 1, 2, 4))):
                if self.asked:
                    yield trace.FailRequest(pick((500, 429, 503, 400)))

    @move(4)
    def break_stream(self, pick: Pick) -> Iterator[Step]:
        """Send part of a reply, perhaps let what is whole run, and then end it badly."""
        if not self.has("streaming"):
            return
        yield from self.to_model(pick)
        if not (self.asked and self.may_stream()):
            return
        calls = [*self.siblings(pick, (0, 1, 1, 2)), call("pay", self.now.refs + 1, kit.CUT_AMOUNT)]
        *earlier, last = calls
        last = replace(last, arguments=last.arguments[: pick((None, -3, -3, -1, 12))])
        yield trace.Stream(fragments.any_way(pick, [*earlier, last]))
        for _ in range(pick((0, 2, 6))):
            if self.now.guards:
                yield trace.AnswerGuard(self.now.guards[0])
            elif self.running:
                yield Finish(self.running[0])
        if self.now.streaming:
            yield pick([*(trace.EndStream(stop) for stop in Stop), *self.interruptions()])

    @move(2)
    def delegate(self, pick: Pick) -> Iterator[Step]:
        if not self.setup.delegate:
            return
        yield from self.to_model(pick)
        yield from self.answer(pick, call(trace.DELEGATE, self.now.refs + 1))
        now = self.now
        for _ in range(pick((3, 6, 9))):
            if now.guards:
                yield trace.AnswerGuard(now.guards[0])
            elif now.reviews:
                yield Decide(now.reviews[0], pick(self._decisions()))
            elif self.running:
                yield Finish(self.running[0])
            elif now.delegates:
                denied = [call("pay", now.refs + 1, kit.TOO_MUCH)] * (self.setup.guard is not None)
                yield trace.DelegateReply((pick([self.good_call(pick, now.refs + 1), *denied]),))

    @move(1)
    def conclude(self, pick: Pick) -> Iterator[Step]:
        if self.asked:
            yield Reply()

    # The tools, and time.

    @move(4)
    def succeed(self, pick: Pick) -> Iterator[Step]:
        yield from self.to_attempt(pick)
        if self.running:
            outcomes = [Outcome.OK, *[Outcome.LONG] * (self.setup.output_cap is not None)]
            if self.has(EXTENDED) and self.sources.on(Kind.VALUES, pick):
                outcomes += [Outcome.EMPTY, Outcome.LONG]
            yield Finish(pick(self.running), pick(outcomes))

    @move(6)
    def fail(self, pick: Pick) -> Iterator[Step]:
        """One call fails, perhaps again and again, perhaps once its siblings have finished."""
        yield from self.to_attempt(pick)
        if not self.running:
            return
        step = self._failure(pick, pick(self.running))
        if pick((False, True)):
            yield from [Finish(other) for other in self.running if other != step.ref]
        for _ in range(pick((1, 1, 3))):
            if step.ref in self.running:
                yield step
                if self.running and step.ref not in self.running and pick((True, False)):
                    yield Advance(self.times.backoff)

    def _failure(self, pick: Pick, ref: int) -> Finish:
        outcome = pick((*_FAILURES, Outcome.CRASH, *[Outcome.LOST] * self.has(EXTENDED)))
        if outcome is Outcome.TRANSIENT:
            return Finish(ref, outcome, self.sources.transient(pick))
        if outcome is Outcome.CRASH and (error := self.sources.failure(pick)):
            return kit.raising(ref, error)
        return Finish(ref, outcome)

    @move(2)
    def time_out(self, pick: Pick) -> Iterator[Step]:
        yield from self.to_attempt(pick)
        if self.running:
            yield Advance(self.times.past_timeout)

    @move(2)
    def keep_waiting(self, pick: Pick) -> Iterator[Step]:
        """A reviewer, a guard, a tool or the model says nothing for a long time."""
        if not self.offer.real_clock:
            yield from self.to_batch(pick) if pick((True, True, False)) else self.to_model(pick)
            yield Advance(pick((self.times.backoff, self.sources.silence(pick))))

    # The reviewer.

    @move(5)
    def review(self, pick: Pick) -> Iterator[Step]:
        if kit.REFUND not in self.setup.tools:
            return
        now = self.now
        if not now.reviews:
            yield from self.to_model(pick)
            yield from self.answer(
                pick, call("refund", now.refs + 1), *self.siblings(pick, (0, 1, 2))
            )
        for _ in range(2 * len(now.guards)):
            if now.guards:
                yield trace.AnswerGuard(now.guards[0])
        for _ in range(len(self.running)):
            if self.running and (not now.reviews or pick((True, False))):
                yield Finish(self.running[0])
        for _ in range(pick((1, 2))):
            if now.reviews:
                yield self._decision(pick, self.sources.one_of(pick, now.reviews))

    def _decision(self, pick: Pick, ref: int) -> Decide:
        decisions = [Decide(ref, approved) for approved in self._decisions()] * 3
        if self.has("edit") and not self.now.overlapped:
            amounts: Sequence[Json] = (kit.OTHER, kit.TOO_MUCH, kit.NOT_A_NUMBER, 0)
            decisions += [Decide(ref, True, amount) for amount in amounts]
            if self.has("edit-tool"):
                decisions += [Decide(ref, True, tool=tool.name) for tool in self.setup.tools]
        return pick(decisions)

    # The caller.

    @move(4)
    def upset(self, pick: Pick) -> Iterator[Step]:
        """Cancel or restart, most often in the middle of a batch, and perhaps go on."""
        steps = [
            *self.interruptions(),
            *[trace.Rebuild()] * (self.has(EXTENDED) and self.has("restore")),
        ]
        if not steps:
            return
        yield from pick((self.to_attempt, self.to_attempt, self.to_batch, self.to_model))(pick)
        if len(self.running) > 1 and pick((False, True)):
            yield Finish(pick(self.running))
            if pick((True, False)):
                yield Advance(self.times.backoff)
        step = pick(steps)
        if self.now.callers or step == trace.Rebuild():
            yield step
        if not self.now.callers and pick((True, False)):
            yield self.continuation(pick)

    @move(3)
    def go_on(self, pick: Pick) -> Iterator[Step]:
        yield from self.to_model(pick)

    @move(2)
    def second_caller(self, pick: Pick) -> Iterator[Step]:
        if not self.has("second-caller"):
            return
        if resumes := self.resumes():
            yield replace(pick(resumes), twice=True)
            return
        yield from pick((self.to_attempt, self.to_batch, self.to_model))(pick)
        if self.now.callers == 1:
            yield trace.SecondCaller(pick((Start.PROMPT, *[Start.RESUME] * self.has("recover"))))

    @move(2)
    def other_conversation(self, pick: Pick) -> Iterator[Step]:
        """Open one or go back to one. Its calls may be the very same as another's, or new."""
        everyone, at_once = self.conversations.all, self.has("conversations")
        if not self.has(EXTENDED):
            return
        if at_once and len(everyone) > 1 and pick((True, False)):
            yield trace.Switch(pick(list(everyone)))
        elif len(everyone) < _MOST_CONVERSATIONS:
            yield from self.to_attempt(pick)
            if not at_once or pick((True, False)):
                yield from self.complete_batch()
                yield from self.conclude(pick)
            yield trace.NewConversation()
            if not self.now.made:
                self.now.refs = max(self.now.refs, pick((0, 100 * self.conversations.addressed)))
            yield from self.to_batch(pick)
