"""The dispatch facts that are possible. Threads blur the order, so the real clock gets leeway."""

from collections.abc import Sequence

from harness_spec._internal import canonical
from harness_spec._internal.dispatch import Ending, Fact, Manner, Setup, Step, trace
from harnesscheck._core.fact_validator import FactValidator, count, need
from harnesscheck._core.part import Offer


class DispatchFactValidator(FactValidator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._manners = {tool.name: tool.manner for tool in setup.tools}
        self._calls: dict[int, trace.Submitted] = {}
        self._waiting: set[int] = set()
        self._attempts: set[int] = set()
        self._running: dict[int, trace.Started] = {}
        self._interrupted: set[int] = set()
        self._told: dict[int, Ending] = {}  # by a `finish` step, and not yet exited
        self._began = 0

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        self._began = self.now
        if isinstance(step, trace.Submit) and step.call not in self._calls:
            need(count(trace.Submitted, facts), "a `submit` step has no `submitted`")
        if isinstance(step, trace.Finish):
            self._tell(step)

    def admit(self, step: Step, fact: Fact) -> None:
        self.tick(fact.at)
        match fact:
            case trace.Submitted():
                need(_echoes(step, fact), "`submitted` does not repeat its step")
                need(fact.call not in self._calls, "a call is submitted twice")
                self._calls[fact.call] = fact
                self._waiting.add(fact.call)
            case trace.Answered() | trace.Raised() | trace.Cancelled():
                need(fact.call in self._calls, "a call ends that was never submitted")
                need(fact.call in self._waiting, "a call ends that was answered or cancelled")
                asked = isinstance(step, trace.Cancel) and step.call == fact.call
                need(asked or not isinstance(fact, trace.Cancelled), "no step cancels this call")
                self._waiting.remove(fact.call)
            case trace.Started():
                need(fact.tool in self._manners, "a handler starts that is not in the set-up")
                need(fact.attempt > 0, "attempts are numbered from 1")
                need(fact.attempt not in self._attempts, "an attempt's number is used twice")
                self._attempts.add(fact.attempt)
                self._running[fact.attempt] = fact
            case trace.Interrupted():
                need(fact.attempt in self._running, "an attempt is interrupted that is not running")
                need(fact.attempt not in self._interrupted, "an attempt is interrupted twice")
                self._interrupted.add(fact.attempt)
            case trace.Restarted():
                need(isinstance(step, trace.Restart), "no step asks for this restart")
                for ended in (self._waiting, self._running, self._told):
                    ended.clear()
            case trace.Exited():
                self._exit(fact)

    def end(self, step: Step, facts: Sequence[Fact]) -> None:
        if isinstance(step, trace.Cancel):
            need(step.call not in self._waiting, "a `cancel` step has no `cancelled`")
        if isinstance(step, trace.Restart) and self.setup.durable:
            need(count(trace.Restarted, facts) == 1, "a `restart` step needs one `restarted`")
        idles = count(trace.Idle, facts)
        if getattr(step, "turns", None) is not None:
            need(not idles, "a step with `turns` has an `idle`")
            return
        need(idles == 1, "a step needs one `idle`")
        if self.offer.real_clock:
            return
        need(isinstance(facts[-1], trace.Idle), "`idle` is not the step's last fact")
        if isinstance(step, trace.Advance) and not (step.until_fact and len(facts) > 1):
            need(self.now >= self._began + step.ms, "less time has passed than `advance` asks for")
        for attempt in self._running:
            need(attempt not in self._told, f"attempt {attempt} was told to finish, and runs on")
            stays = attempt not in self._interrupted or self._manner(attempt) is Manner.STUBBORN
            need(stays, f"attempt {attempt} runs on after `interrupted`, and is not stubborn")

    def _tell(self, step: trace.Finish) -> None:
        fitting = [
            attempt
            for attempt, start in self._running.items()
            if attempt not in self._told and self._fits(step.call, start)
        ]
        if fitting:
            self._told[fitting[-1 if step.newest else 0]] = step.ending

    def _fits(self, number: int | None, start: trace.Started) -> bool:
        if number is None:
            return True
        call = self._calls.get(number)
        if call is None or call.tool != start.tool:
            return False
        return canonical(call.arguments) == canonical(start.arguments)

    def _exit(self, fact: trace.Exited) -> None:
        need(fact.attempt in self._attempts, "an attempt exits that never started")
        need(fact.attempt in self._running, "an attempt exits twice")
        told = self._told.pop(fact.attempt, None)
        if fact.ending is Ending.CANCELLED:
            need(fact.attempt in self._interrupted, "`cancelled` comes without `interrupted`")
        elif not self.offer.real_clock and self._manner(fact.attempt) is not Manner.BLOCKING:
            need(fact.ending is told, "no `finish` step told this attempt to end so")
        del self._running[fact.attempt]

    def _manner(self, attempt: int) -> Manner:
        return self._manners[self._running[attempt].tool]


def _echoes(step: Step, fact: trace.Submitted) -> bool:
    return isinstance(step, trace.Submit) and fact == trace.Submitted(
        fact.at, step.call, step.tool, step.arguments, step.key, step.valid
    )
