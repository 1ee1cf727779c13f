"""The loop facts that are possible."""

from collections import deque
from collections.abc import Sequence

from harness_spec._internal.loop import Act, Fact, Setup, Step, trace
from harness_spec.loop import Input, Reason
from harnesscheck._core.fact_validator import FactValidator, count, need
from harnesscheck._core.part import Offer
from harnesscheck.loop._fakes import _NAMED, Acts, _step


class LoopFactValidator(FactValidator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._plans = deque(setup.plans)
        self._acts = Acts()
        self._names: set[str] = set()
        self._steps = self._events = 0
        self._last: trace.Returned | None = None
        self._open: trace.Gave | trace.Rebuilding | None = None

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        if not isinstance(step, trace.Arm | trace.Wait):
            self._acts.new_input()
        openers = count((trace.Gave, trace.Rebuilding, trace.Scribbled), facts)
        need(openers <= 1, "a step takes effect twice")
        applies = self._applies(step)
        need(applies is not True or openers, "a step that applies now has no effect")
        need(applies is not False or not openers, "a step takes effect that does not apply now")

    def admit(self, step: Step, fact: Fact) -> None:
        if isinstance(fact, _TIMED):
            self.tick(fact.at_ms)
        match fact:
            case trace.Gave():
                need(_gives(step, fact), "`gave` is not what its step gives")
                self._open = fact
            case trace.Returned() | trace.Raised():
                need(isinstance(self._open, trace.Gave), "an answer comes to no input")
                self._open = None
                if isinstance(fact, trace.Returned):
                    need(fact.calls or fact.reason is not Reason.TOOL_CALL, "it requests no call")
                    self._last = fact
            case trace.Rebuilding():
                need(isinstance(step, trace.Rebuild), "no step asks for a rebuild")
                self._open = fact
            case trace.Rebuilt():
                need(isinstance(self._open, trace.Rebuilding), "`rebuilt` needs `rebuilding`")
                self._open = None
            case trace.Scribbled():
                need(isinstance(step, trace.Scribble), "no step asks for a scribble")
            case trace.Planned():
                self._planned(fact)
            case trace.Hooked():
                self._hooked(fact)
            case trace.Logged():
                need(self.setup.subscribers, "with no subscribers, the log is not read")
                need(0 <= fact.kept <= self._events, f"the log had {self._events} events to keep")
                self._events = fact.kept + len(fact.events)

    def end(self, step: Step, facts: Sequence[Fact]) -> None:
        need(self._open is None, "a step ends before its `returned`, `raised` or `rebuilt`")
        rebuilt = any(isinstance(fact, trace.Rebuilt) and fact.state for fact in facts)
        due = bool(self.setup.subscribers) and (
            rebuilt or count((trace.Gave, trace.Scribbled), facts) > 0
        )
        need(
            count(trace.Logged, facts) == due, f"this step needs {'one' if due else 'no'} `logged`"
        )
        if isinstance(step, trace.Arm):
            self._acts.armed[step.topic].append(step)

    def _applies(self, step: Step) -> bool | None:
        """None if that depends on more than the facts tell."""
        reason = self._last.reason if self._last else None
        match step:
            case trace.Run() | trace.Scribble():
                return True
            case trace.Answer():
                return reason is Reason.TOOL_CALL
            case trace.Resume():
                return self._last is not None and reason not in (Reason.TOOL_CALL, Reason.REVIEW)
            case trace.Rebuild():
                return self._events > 0
            case trace.Decide():
                return reason is Reason.REVIEW and ("review" in self.offer.features or None)
            case trace.Close():
                return "close" in self.offer.features or None
            case trace.Repeat():
                return reason is not Reason.TOOL_CALL or None
        return False

    def _planned(self, fact: trace.Planned) -> None:
        if self._acts.take(None).act is Act.CRASH:
            need(fact.steps is None, "the planner was armed to crash")
            return
        sizes = self._plans.popleft() if self._plans else ()
        steps = tuple(_step(self.setup, n, size) for n, size in enumerate(sizes, self._steps + 1))
        need(fact.steps == steps, "the steps are not those of the set-up's next plan")
        self._steps += len(steps)
        self._names.update(step.name for step in steps)
        self._names.update(call.name for step in steps for call in step.calls)

    def _hooked(self, fact: trace.Hooked) -> None:
        need(0 <= fact.subscriber < self.setup.subscribers, "there is no such subscriber")
        known = fact.name in self._names if fact.topic in _NAMED else not fact.name
        need(known, "`name` must be a planned step's or tool's, or empty where the hook has none")
        act = self._acts.take(fact.topic, fact.subscriber, fact.name).act
        need(fact.act is act, f"this hook's act is `{act}`")
        need(isinstance(fact.arguments, dict) == (act is Act.EDIT), "only an edit has `arguments`")


_TIMED = (trace.Gave, trace.Planned, trace.Returned, trace.Raised, trace.Rebuilding)


def _gives(step: Step, fact: trace.Gave) -> bool:
    match step:
        case trace.Run():
            return fact == trace.Gave(fact.at_ms, Input.RUN)
        case trace.Answer() | trace.Repeat():
            return bool(fact.results) and fact == trace.Gave(fact.at_ms, Input.RESULT, fact.results)
        case trace.Resume():
            return fact == trace.Gave(fact.at_ms, Input.RESUME, extra=step.extra)
        case trace.Decide():
            return fact == trace.Gave(fact.at_ms, Input.RESUME, allow=step.allow)
        case trace.Close():
            return fact == trace.Gave(fact.at_ms, Input.CLOSE)
    return False
