"""The agent facts that are possible."""

from collections import Counter
from collections.abc import Mapping, Sequence

from harness_spec._internal.agent import Fact, Outcome, Setup, Start, Step, ref_of, trace
from harnesscheck._core.fact_validator import FactValidator, count, need
from harnesscheck._core.part import Offer

_STARTS: Mapping[Start, type] = {
    Start.PROMPT: trace.Prompt,
    Start.RESUME: trace.Resume,
    Start.RESTART: trace.Restart,
}
_EFFECTS = (
    trace.RunStarted,
    trace.ModelReplied,
    trace.Reviewed,
    trace.CancelRequested,
    trace.Waited,
)


class AgentFactValidator(FactValidator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._under_way = self._asked = False
        self._attempts = self._began = 0
        self._running: dict[int, int] = {}  # each attempt's `ref`
        self._reviews: Counter[int] = Counter()

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        self._began, effects = self.now, count(_EFFECTS, facts)
        need(effects <= 1, "a step takes effect twice")
        applying = (trace.Cancel, trace.Restart) if self._under_way else (trace.Prompt,)
        if isinstance(step, (trace.Advance, *applying)):
            need(effects, "a step that applies now has no effect")
        if isinstance(step, trace.Finish) and step.ref in self._running.values():
            need(count(trace.AttemptEnded, facts), "an attempt was told to finish, and runs on")

    def admit(self, step: Step, fact: Fact) -> None:
        self.tick(fact.at_ms)
        match fact:
            case trace.RunStarted():
                self._start(step, fact)
            case trace.RunEnded():
                need(self._under_way, "a run ends that is not under way")
                self._under_way = False
            case trace.ModelAsked():
                self._asked = True
            case trace.ModelReplied():
                need(step == trace.Reply(fact.calls), "no step gives this reply")
                need(self._asked, "a reply comes to no request")
                self._asked = False
            case trace.ReviewAsked():
                self._reviews[fact.ref] += 1
            case trace.Reviewed():
                need(step == trace.Decide(fact.ref, fact.approved, fact.amount), "no step says so")
                need(self._reviews[fact.ref], "a decision comes to no review")
                self._reviews[fact.ref] -= 1
            case trace.HookRewrote():
                need(any(r.to == fact.amount for r in self.setup.rewrites), "no hook writes this")
            case trace.HookCrashed():
                need(self.setup.after_hook_crashes_on is not None, "the set-up has no such hook")
            case trace.AttemptStarted():
                known = any(tool.name == fact.tool for tool in self.setup.tools)
                need(known, "a handler starts that is not in the set-up")
                self._attempts += 1
                need(fact.attempt == self._attempts, f"this attempt is number {self._attempts}")
                self._running[fact.attempt] = ref_of(fact.arguments)
            case trace.AttemptEnded():
                need(fact.attempt in self._running, "an attempt ends that is not running")
                ref = self._running.pop(fact.attempt)
                told = fact.outcome is Outcome.CANCELLED or step == trace.Finish(ref, fact.outcome)
                need(told, "no `finish` step told this attempt to end so")
            case trace.CancelRequested():
                need(isinstance(step, trace.Cancel) and self._under_way, "no run is cancelled")
            case trace.Waited():
                need(isinstance(step, trace.Advance) and step.ms == fact.ms, "no step waits so")
                passed = self.offer.real_clock or self.now >= self._began + fact.ms
                need(passed, "less time has passed than `advance` asks for")
            case trace.Hung():
                need(self._under_way, "a run hangs that is not under way")

    def _start(self, step: Step, fact: trace.RunStarted) -> None:
        need(isinstance(step, _STARTS[fact.by]), "no step starts this run")
        need(self._under_way == (fact.by is Start.RESTART), "only a restart comes during a run")
        self._under_way, self._asked = True, False
        self._reviews.clear()
        if fact.by is Start.RESTART:
            self._running.clear()
