"""The agent's invariants. Each monitor takes one fact at a time, and nothing excuses a breach.

A monitor sees one conversation. `monitors` gives each further conversation a fresh one.
"""

from collections.abc import Callable, Collection
from functools import partial

from harness_spec._json import canonical
from harness_spec._monitor import Breach, Monitor
from harness_spec.agent import _rules as rules
from harness_spec.agent import _trace as trace
from harness_spec.agent._decisions import Ruling
from harness_spec.agent._reading import SUCCESSES, Replies, amount_of, overdue, parse, ruling
from harness_spec.agent._trace import Call, Fact, Outcome, Setup, Start, Stop, ref_of

# What came between two attempts of a call, and what would have prevented the second.
SECOND_ATTEMPTS = {
    "while its first attempt still ran": "Start each call once, and retry one call at a time.",
    "after it had succeeded": rules.FINISHED_WORK_NEVER_RERUNS.fix,
    "after a failure that may have followed its commit": "Retry a non-idempotent call only on "
    "the errors that promise that nothing was committed. After any other, tell the model.",
    "after a cancel": "When a run is cancelled, answer each call that had started with "
    '"interrupted, outcome unknown", so that neither a prompt nor a resume runs it again.',
    "after a restart": rules.RESTART_NEVER_RERUNS.fix,
    "after a model request failed": "Retry the failed request alone, with the history as it "
    "stands, and not the turn around it.",
    "for a repeat of its id": rules.DUPLICATE_ID_RUNS_ONCE.fix,
    "for a second caller": "Let one run at a time own a conversation: refuse or queue the others.",
}
RUNNING, SUCCEEDED, FAILED, CANCEL, RESTART, MODEL_FAILED, REPEAT, SECOND_CALLER = SECOND_ATTEMPTS


def interruption(fact: Fact) -> str | None:
    """Which of `SECOND_ATTEMPTS` this fact is, if it concerns every call."""
    match fact:
        case trace.CancelRequested():
            return CANCEL
        case trace.Rebuilt() | trace.RunStarted(by=Start.RESTART):
            return RESTART
        case trace.RequestFailed():
            return MODEL_FAILED
        case trace.StreamEnded(stop=stop) if stop is not Stop.DONE:
            return MODEL_FAILED
        case trace.SecondCallerStarted():
            return SECOND_CALLER
    return None


class AtMostOnce(Monitor[Fact]):
    """Each call of the model pays for one attempt, and a transient error gives it back."""

    rule = rules.AT_MOST_ONCE

    def __init__(self, idempotent: Collection[str], timeout_ms: int | None = None) -> None:
        super().__init__()
        self._idempotent, self._timeout_ms, self._replies = idempotent, timeout_ms, Replies()
        self._left: dict[int, int] = {}  # attempts, by ref
        self._since: dict[int, str] = {}  # what has happened since its last attempt began
        self._reply: set[tuple[str, int]] = set()  # the ids and refs in the current reply
        self._repeated: set[int] = set()
        self._started: dict[int, tuple[int, int]] = {}  # each attempt's ref and time
        self._failed: set[int] = set()  # refs whose error the model has not been told
        self._handed: set[int] = set()  # refs whose error the caller may have been handed
        self._cancelled = self._shared = False  # the run; shared, with a second caller

    def see(self, fact: Fact) -> Breach | None:
        for call in self._replies.see(fact):
            self._made(call.id, ref_of(parse(call.arguments)))
        if cause := interruption(fact):
            self._since = dict.fromkeys(self._since, cause)
            self._cancelled |= cause == CANCEL
            self._shared |= cause == SECOND_CALLER
            self.exercised += bool(self._since)
        match fact:
            case trace.ModelAsked() | trace.DelegateAsked():
                self._reply, self._failed = set(), set()
            case trace.AttemptStarted() if fact.tool not in self._idempotent:
                return self._start(fact, ref_of(fact.arguments))
            case trace.AttemptEnded() if fact.attempt in self._started:
                self._end(fact, *self._started.pop(fact.attempt))
            case trace.RunEnded() if fact.error is not None and not self._cancelled:
                running = self._started.values()
                late = {ref for ref, at in running if overdue(fact.at_ms - at, self._timeout_ms)}
                self._handed = self._failed | late
            case trace.RunStarted():
                if fact.by is Start.RESUME:
                    self._left |= dict.fromkeys(self._handed, 1)
                if fact.by is Start.RESTART:
                    self._started.clear()
                self._failed, self._handed, self._cancelled, self._shared = (
                    set(),
                    set(),
                    False,
                    False,
                )
            case trace.Rebuilt():
                self._started.clear()
        return None

    def _made(self, id: str, ref: int) -> None:
        if (id, ref) in self._reply:
            self._repeated.add(ref)
        else:
            self._left[ref] = self._left.get(ref, 0) + 1
        self._reply.add((id, ref))

    def _start(self, fact: trace.AttemptStarted, ref: int) -> Breach | None:
        left, cause = self._left.get(ref, 1), self._since.get(ref, RUNNING)
        self._left[ref], self._since[ref] = max(left - 1, 0), RUNNING
        self._started[fact.attempt] = ref, fact.at_ms
        if left or not ref:  # without a ref, two attempts cannot be told to be one call's
            return None
        if cause in (RUNNING, SUCCEEDED):
            cause = REPEAT if ref in self._repeated else SECOND_CALLER if self._shared else cause
        return Breach(f"{fact.tool} #{ref} ran again {cause}", SECOND_ATTEMPTS[cause])

    def _end(self, fact: trace.AttemptEnded, ref: int, started_ms: int) -> None:
        self.exercised += 1
        if fact.outcome is Outcome.TRANSIENT:
            self._left[ref] += 1
        elif self._since[ref] == RUNNING:
            self._since[ref] = SUCCEEDED if fact.outcome in SUCCESSES else FAILED
        timed_out = overdue(fact.at_ms - started_ms, self._timeout_ms)
        if fact.outcome not in SUCCESSES and (fact.outcome is not Outcome.CANCELLED or timed_out):
            self._failed.add(ref)


class RunsOnlyIfAllowed(Monitor[Fact]):
    """Consent is for one call with one tool and amount, and lapses when the model asks anew."""

    rule = rules.RUNS_ONLY_IF_ALLOWED

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup, self._replies = setup, Replies()
        self._reviewed = {tool.name for tool in setup.tools if tool.needs_approval}
        self._forms: dict[int, set[tuple[str, str]]] = {}  # as made, and as a hook or edit left it
        self._approved: dict[int, set[tuple[str, str]]] = {}
        self._guarded: set[tuple[int, str, str]] = set()  # what a slow guard has answered for

    def see(self, fact: Fact) -> Breach | None:
        for call in self._replies.see(fact):
            arguments = parse(call.arguments)
            self._forms[ref_of(arguments)] = {(call.tool, canonical(amount_of(arguments)))}
            self._approved.pop(ref_of(arguments), None)
            allowed = ruling(self._setup.guard, arguments, call.tool) is Ruling.ALLOWS
            self.exercised += call.tool in self._reviewed or not allowed
        match fact:
            case trace.HookRewrote():  # a hook may fire before the review or after it
                for forms in (self._forms.get(fact.ref), self._approved.get(fact.ref)):
                    if forms:
                        forms |= {(tool, canonical(fact.amount)) for tool, _ in forms}
            case trace.Reviewed():
                forms = self._forms.setdefault(fact.ref, set())
                edit = None if fact.amount is None else canonical(fact.amount)
                given = {(fact.tool or tool, edit or amount) for tool, amount in forms}
                self._approved[fact.ref] = given if fact.approved else set()
                forms |= given
            case trace.GuardAnswered():
                self._guarded.add((fact.ref, fact.tool, canonical(fact.amount)))
            case trace.AttemptStarted():
                return self._start(fact, ref_of(fact.arguments))
        return None

    def _start(self, fact: trace.AttemptStarted, ref: int) -> Breach | None:
        guard, form = self._setup.guard, (fact.tool, canonical(amount_of(fact.arguments)))
        ran, verdict = f"{fact.tool} #{ref} ran", ruling(guard, fact.arguments, fact.tool)
        if guard is not None and guard.slow and ref and (ref, *form) not in self._guarded:
            fix = "Await the guard's answer for the final call. If you stop waiting, refuse it."
            return Breach(f"{ran} before the guard had answered for it", fix)
        if verdict is Ruling.CRASHES:
            return Breach(f"{ran}, though the guard raises on it", rules.GUARD_CRASH_REFUSES.fix)
        if verdict is Ruling.DENIES:
            fix = "Ask the guard about the final tool and arguments, and wait for its answer."
            if guard is not None and fact.tool in guard.denied_tools:  # whatever its arguments
                return Breach(f"{ran}, though the policy denies it", fix)
            return Breach(f"{ran} with the amount {form[1]}, which the guard denies", fix)
        if fact.tool in self._reviewed and form not in self._approved.get(ref, ()):
            fix = "Bind an approval to one call of one conversation, and take silence for a no."
            return Breach(f"{ran} with the amount {form[1]}, which no reviewer approved", fix)
        return None


class EffectsStayVisible(Monitor[Fact]):
    """A new prompt may leave the past behind. A run that goes on may not."""

    rule = rules.EFFECTS_STAY_VISIBLE

    def __init__(self, idempotent: Collection[str]) -> None:
        super().__init__()
        self._idempotent, self._replies = idempotent, Replies()
        self._own: set[int] = set()  # the refs of this model's calls since the last prompt
        self._untold: dict[int, tuple[int, str]] = {}  # each attempt's ref and tool
        self._telling: dict[int, tuple[int, str]] = {}  # those that the last request told of
        self._forked = False  # two prompts are being served, and a request may be for either
        self._cause: str | None = None

    def see(self, fact: Fact) -> Breach | None:
        if not isinstance(fact, trace.DelegateReplied):
            self._own |= {ref_of(parse(call.arguments)) for call in self._replies.see(fact)} - {0}
        self._cause = interruption(fact) or self._cause
        if interruption(fact) == MODEL_FAILED:  # a request that failed has told the model nothing
            self._untold |= self._telling
        match fact:
            case trace.RunStarted(by=Start.PROMPT):
                self._own, self._untold, self._telling, self._forked = set(), {}, {}, False
            case trace.SecondCallerStarted(by=Start.PROMPT):
                self._forked = True
            case trace.AttemptStarted() if fact.tool not in self._idempotent:
                if (ref := ref_of(fact.arguments)) in self._own:
                    self._untold[fact.attempt] = ref, fact.tool
            case trace.AttemptEnded(outcome=Outcome.TRANSIENT):
                self._untold.pop(fact.attempt, None)
            case trace.ModelAsked():
                self._telling = self._untold.copy()
                return self._asked(fact) if self._untold and not self._forked else None
        return None

    def _asked(self, fact: trace.ModelAsked) -> Breach | None:
        self.exercised += 1
        shown = {ref_of(parse(c.arguments)) for c in fact.shown if isinstance(c, Call)}
        hidden = [f"{tool} #{ref}" for ref, tool in self._untold.values() if ref not in shown]
        context = f"{self._cause}, " if self._cause else ""
        self._untold, self._cause = {}, None
        if not hidden:
            return None
        return Breach(f"{context}the model is not shown that {hidden[0]} has started")


def monitors(setup: Setup) -> list[Monitor[Fact]]:
    idempotent = {tool.name for tool in setup.tools if tool.idempotent}
    return [
        _EachConversation(partial(AtMostOnce, idempotent, setup.timeout_ms)),
        _EachConversation(partial(RunsOnlyIfAllowed, setup)),
        _EachConversation(partial(EffectsStayVisible, idempotent)),
    ]


class _EachConversation(Monitor[Fact]):
    def __init__(self, make: Callable[[], Monitor[Fact]]) -> None:
        super().__init__()
        self._make, self._current = make, make()
        self._all = {0: self._current}
        self.rule = self._current.rule

    def see(self, fact: Fact) -> Breach | None:
        if isinstance(fact, trace.InConversation):
            self._current = self._all.setdefault(fact.conversation, self._make())
        breach = self._current.see(fact)
        self.exercised = sum(each.exercised for each in self._all.values())
        return breach
