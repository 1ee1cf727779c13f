"""The agent facts that are possible."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness_spec._internal.agent import Fact, Outcome, Setup, Start, Step, ref_of, trace
from harnesscheck._core.fact_validator import FactValidator, count, need
from harnesscheck._core.part import Offer

_STARTS: Mapping[Start, type] = {
    Start.PROMPT: trace.Prompt,
    Start.RESUME: trace.Resume,
    Start.RESTART: trace.Restart,
}
_EFFECTS = (
    *(trace.RunStarted, trace.ModelReplied, trace.Reviewed, trace.CancelRequested, trace.Waited),
    *(trace.Rebuilt, trace.ModelStreamed, trace.StreamEnded, trace.RequestFailed),
    trace.DelegateReplied,
)


@dataclass(slots=True)
class _Outstanding:
    """In one conversation."""

    callers: int = 0
    requests: int = 0
    delegates: int = 0
    overlapped: bool = False
    running: dict[int, int] = field(default_factory=dict)  # each attempt's `ref`
    reviews: Counter[int] = field(default_factory=Counter)


class AgentFactValidator(FactValidator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._attempts = self._began = 0
        self._all: dict[int, _Outstanding] = defaultdict(_Outstanding)
        self._open = self._all[0]  # of the conversation whose facts these are

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        self._began, effects = self.now, count(_EFFECTS, facts)
        need(effects <= 1, "a step takes effect twice")
        if len(self._all) > 1:
            return
        applying = (trace.Cancel, trace.Restart) if self._open.callers else (trace.Prompt,)
        if isinstance(step, (trace.Advance, *applying)):
            need(effects, "a step that applies now has no effect")
        if isinstance(step, trace.Finish) and step.ref in self._open.running.values():
            need(count(trace.AttemptEnded, facts), "an attempt was told to finish, and runs on")

    def admit(self, step: Step, fact: Fact) -> None:
        self.tick(fact.at_ms)
        self._admit_run(step, fact)
        self._admit_model(step, fact)
        self._admit_call(step, fact)

    def _admit_run(self, step: Step, fact: Fact) -> None:
        now = self._open
        match fact:
            case trace.RunStarted():
                need(isinstance(step, _STARTS[fact.by]), "no step starts this run")
                restarts = fact.by is Start.RESTART
                need(bool(now.callers) == restarts, "only a restart comes during a run")
                now.callers, now.requests, now.overlapped = 1, 0, False
                now.reviews.clear()
                if restarts:
                    now.running.clear()
            case trace.Rebuilt():
                need(isinstance(step, trace.Rebuild), "no step rebuilds the agent")
                now.callers, now.running = 0, {}
            case trace.SecondCallerStarted():
                asked = step == trace.SecondCaller(fact.by) or isinstance(step, trace.Resume)
                need(asked and now.callers == 1, "no step brings a second caller to a run")
                now.callers, now.overlapped = 2, True
            case trace.OneCallerReturned():
                need(now.callers == 2, "one caller returns, and there were not two")
                now.callers = 1
            case trace.RunEnded():
                need(now.callers == 1, "a run ends that is not under way")
                now.callers = 0
            case trace.InConversation(conversation=number):
                opens = isinstance(step, trace.NewConversation) and number == len(self._all)
                need(opens or number in self._all, "no step has opened this conversation")
                self._open = self._all[number]
            case trace.CancelRequested():
                need(isinstance(step, trace.Cancel) and now.callers, "no run is cancelled")
            case trace.Waited():
                need(isinstance(step, trace.Advance) and step.ms == fact.ms, "no step waits so")
                passed = self.offer.real_clock or self.now >= self._began + fact.ms
                need(passed, "less time has passed than `advance` asks for")
            case trace.Hung():
                need(now.callers, "a run hangs that is not under way")

    def _admit_model(self, step: Step, fact: Fact) -> None:
        now = self._open
        match fact:
            case trace.ModelAsked():
                now.requests = now.requests * now.overlapped + 1
            case trace.ModelReplied():
                self._answered(step == trace.Reply(fact.calls))
            case trace.ModelStreamed():
                self._answered(step == trace.Stream(fact.fragments), ends=False)
            case trace.StreamEnded():
                self._answered(step == trace.EndStream(fact.stop))
            case trace.RequestFailed():
                self._answered(step == trace.FailRequest(fact.status))
            case trace.DelegateAsked():
                need(self.setup.delegate, "the set-up has no sub-agent")
                now.delegates += 1
            case trace.DelegateReplied():
                need(step == trace.DelegateReply(fact.calls), "no step gives this reply")
                need(now.delegates, "a reply comes to no request")
                now.delegates -= 1

    def _answered(self, by_this_step: bool, ends: bool = True) -> None:
        need(by_this_step, "no step gives this reply")
        need(self._open.requests, "a reply comes to no request")
        self._open.requests -= ends

    def _admit_call(self, step: Step, fact: Fact) -> None:
        now = self._open
        match fact:
            case trace.ReviewAsked():
                now.reviews[fact.ref] += 1
            case trace.Reviewed():
                decided = trace.Decide(fact.ref, fact.approved, fact.amount, fact.tool)
                need(step == decided, "no step says so")
                need(now.reviews[fact.ref], "a decision comes to no review")
                now.reviews[fact.ref] -= 1
            case trace.GuardAsked() | trace.GuardAnswered():
                need(self.setup.guard and self.setup.guard.slow, "the set-up has no slow guard")
            case trace.HookRewrote():
                need(any(r.to == fact.amount for r in self.setup.rewrites), "no hook writes this")
            case trace.HookCrashed():
                need(self.setup.after_hook_crashes_on is not None, "the set-up has no such hook")
            case trace.AttemptStarted():
                known = any(tool.name == fact.tool for tool in self.setup.tools)
                need(known, "a handler starts that is not in the set-up")
                self._attempts += 1
                need(fact.attempt == self._attempts, f"this attempt is number {self._attempts}")
                now.running[fact.attempt] = ref_of(fact.arguments)
            case trace.AttemptEnded():
                need(fact.attempt in now.running, "an attempt ends that is not running")
                ending = now.running.pop(fact.attempt), fact.outcome
                told = isinstance(step, trace.Finish) and (step.ref, step.outcome) == ending
                need(
                    told or fact.outcome is Outcome.CANCELLED,
                    "no `finish` step told this attempt to end so",
                )
