"""A trace, regrouped: which attempts belong to which calls.

A handler is given only its arguments, so that is all that ties an attempt to a call. Calls with
the same tool and arguments are a *family*. Within a family, a call that must share an unfinished
call's key joins its *execution*, and any other call begins a new one. An attempt belongs to its
family's latest execution that is not over. Where two executions overlap that may be wrong, so they
are marked, and the judge says less of them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from harness_spec._json import Json, canonical
from harness_spec._judges.blame import Checker, Judgement, Situation
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch import _trace as trace
from harness_spec.dispatch._trace import Answered, Ending, Manner, Setup, ToolSpec, result_of
from harness_spec.dispatch._values import Kind

Family: TypeAlias = tuple[str, str]
Outcome: TypeAlias = Kind | None  # None is a success

_OUTCOMES: Mapping[Ending, frozenset[Outcome]] = {
    Ending.RETURNS: frozenset({None}),
    Ending.RETURNS_LIST: frozenset({None}),
    Ending.RETURNS_NULL: frozenset({None}),
    Ending.TRANSIENT: frozenset({Kind.TRANSIENT}),
    Ending.CRASHES: frozenset({Kind.INTERNAL}),
    Ending.OWN_TIMEOUT: frozenset({Kind.TIMEOUT, Kind.INTERNAL}),
    Ending.CANCELLED: frozenset(),
}
_KEY_REFUSALS = (Kind.SCHEMA, Kind.INTERNAL)
_SHED_AS = (Kind.TRANSIENT, Kind.INTERNAL, Kind.TIMEOUT, Kind.BUDGET_EXCEEDED)
_SITUATIONS = (
    Situation(rules.KEY_BINDS_CALL, prefix="with one key on two different calls, "),
    Situation(rules.CANCEL_ISOLATED, explains=False, prefix="after a cancel, "),
    Situation(
        rules.STUBBORN_HANDLER, explains=False, prefix="with a handler that cannot be stopped, "
    ),
)
_SHARED = Situation(rules.KEY_COLLAPSES, prefix="callers of one key did not share one execution: ")


class When(NamedTuple):
    """Facts of one moment are simultaneous: the target may have met them in either order."""

    fact: int
    at: int
    moment: int  # the index of the moment's first fact


NEVER = When(2**62, 2**62, 2**62)


class Pace(NamedTuple):
    """How quick the dispatcher is when fresh. Its delays are compared with this, not with zero."""

    lead_ms: int = 0  # from a call to its handler
    answer_ms: int = 0  # from a handler's exit to the envelope
    throttled: bool = False  # it does not start a burst of calls at once, though it has the slots


INSTANT = Pace()


@dataclass(slots=True)
class Attempt:
    number: int
    tool: ToolSpec
    family: Family
    start: When
    due: int  # when its timeout falls
    slack: int
    interrupt: When = NEVER
    exit: When = NEVER
    ending: Ending = Ending.CANCELLED
    value: Json = None  # what it returned in place of its mark, where the scenario chose that

    @property
    def overran(self) -> bool:
        return self.exit.at > self.due + self.slack

    def ran_untimed(self, by: When) -> bool:
        """It was left to end by itself, late: the target may simply have no timer."""
        return self.overran and self.interrupt is NEVER and self.exit < by

    def outcomes(self, by: When) -> frozenset[Outcome]:
        """Every way in which a dispatcher may hold it to have ended; none if it is still live."""
        own = _OUTCOMES[self.ending] if self.exit < by else frozenset()
        if min(self.interrupt.at, self.exit.at, by.at) < self.due - self.slack:
            return own
        if self.overran and self.tool.manner is Manner.COOPERATIVE:
            return frozenset({Kind.TIMEOUT})
        return own | {Kind.TIMEOUT}

    def returned(self, result: Json) -> bool:
        own = result_of(self.ending, self.number, self.value)
        same = result == own and (self.value is None or canonical(result) == canonical(own))
        return None in _OUTCOMES[self.ending] and same


@dataclass(slots=True)
class Call:
    request: trace.Submitted
    family: Family
    start: When
    refusal: Kind | None  # what a call that must not run is owed
    end: When = NEVER  # it was answered, raised or cancelled
    cancelled: bool = False
    answer: Answered | None = None
    error: str = ""
    contested: bool = False  # another family has used its key


@dataclass(slots=True)
class Execution:
    calls: list[Call]
    previous: "Execution | None"  # the one before it, with the same key
    attempts: list[Attempt] = field(default_factory=list)
    mixed: bool = False  # its attempts may be those of a twin, with another key or none
    inherits: bool = False  # it may be carrying on an earlier execution of its key

    @property
    def first(self) -> Call:
        return self.calls[0]

    @property
    def shared(self) -> tuple[Situation, ...]:
        """With several callers, what looks like a bad retry may be a run for each of them."""
        return (_SHARED,) if len(self.calls) > 1 else ()


@dataclass
class History:
    setup: Setup
    calls: list[Call]
    attempts: list[Attempt]
    last: When
    features: Collection[str]
    pace: Pace
    families: dict[Family, list[Execution]] = field(default_factory=dict)
    strays: list[Attempt] = field(default_factory=list)  # no call asked for these
    checker: Checker = field(default_factory=lambda: Checker(Judgement(), _SITUATIONS))

    def __post_init__(self) -> None:
        self.check, self.fail = self.checker.check, self.checker.fail

    @property
    def grace_ms(self) -> int:
        """How late an answer may be."""
        return self.setup.slack_ms + self.pace.lead_ms + self.pace.answer_ms

    def may_shed(self, answer: Answered) -> bool:
        """Whether a dispatcher that sheds load could give this answer in place of an attempt."""
        return "sheds-load" in self.features and answer.kind in _SHED_AS

    def was_shed(self, call: Call) -> bool:
        return call.answer is not None and not call.answer.attempts and self.may_shed(call.answer)

    def undisturbed(self, execution: Execution, when: When) -> bool:
        """No cancel and no deadline has yet freed the execution from the plain rules."""
        if execution.inherits or self.past_deadline(execution.first, when):
            return False
        return not any(c.cancelled and c.end.moment <= when.moment for c in execution.calls)

    def past_deadline(self, call: Call, when: When) -> bool:
        deadline = self.setup.deadline_ms
        return deadline is not None and when.at >= call.start.at + deadline - self.setup.slack_ms

    def budget_may_be_spent(self, when: When, own_charge: bool) -> bool:
        """On the harshest reading, which charges every call and every retry."""
        if self.setup.call_budget is None:
            return False
        executions = (e for family in self.families.values() for e in family)
        retries = sum(a.start < when for e in executions for a in e.attempts[1:])
        calls = sum(call.start < when for call in self.calls) - (not own_charge)
        return calls + retries >= self.setup.call_budget

    def attempts_of(self, family: Family) -> list[Attempt]:
        return [attempt for execution in self.families[family] for attempt in execution.attempts]


def read_history(
    setup: Setup, facts: Iterable[trace.Fact], features: Collection[str] = (), pace: Pace = INSTANT
) -> History:
    history = History(setup, *_collect(setup, facts, pace), features, pace)
    _mark_contested(history.calls)
    attempts: defaultdict[Family, list[Attempt]] = defaultdict(list)
    for attempt in history.attempts:
        attempts[attempt.family].append(attempt)
    for call in history.calls:
        _place(history, call, attempts[call.family])
    for attempt in history.attempts:
        begun = [
            e for e in history.families.get(attempt.family, ()) if e.first.start < attempt.start
        ]
        owners = [e for e in begun if not _is_over(history, e, attempt.start)] or begun
        (owners[-1].attempts if owners else history.strays).append(attempt)
    return history


def _is_over(history: History, execution: Execution, now: When) -> bool:
    """Its callers have their answers. One that was cancelled, or met a deadline, may run on."""
    return all(
        call.end < now and not call.cancelled and not history.past_deadline(call, call.end)
        for call in execution.calls
    )


def _collect(
    setup: Setup, facts: Iterable[trace.Fact], pace: Pace
) -> tuple[list[Call], list[Attempt], When]:
    slack = setup.slack_ms + min(pace.lead_ms, setup.timeout_ms // 4)
    tools = {tool.name: tool for tool in setup.tools}
    calls: dict[int, Call] = {}
    attempts: dict[int, Attempt] = {}
    now, moment = When(0, 0, 0), 0
    for index, fact in enumerate(facts):
        moment = index if fact.at - now.at > setup.slack_ms else moment
        now = When(index, fact.at, moment)
        match fact:
            case trace.Idle():
                moment = index + 1
            case trace.Submitted():
                refusal = None if fact.valid else Kind.SCHEMA
                refusal = refusal if fact.tool in tools else Kind.NOT_FOUND
                calls[fact.call] = Call(fact, (fact.tool, canonical(fact.arguments)), now, refusal)
            case trace.Started():
                family, due = (fact.tool, canonical(fact.arguments)), fact.at + setup.timeout_ms
                attempts[fact.attempt] = Attempt(
                    fact.attempt, tools[fact.tool], family, now, due, slack
                )
            case trace.Interrupted():
                attempts[fact.attempt].interrupt = now
            case trace.Exited():
                attempts[fact.attempt].exit, attempts[fact.attempt].ending = now, fact.ending
                attempts[fact.attempt].value = fact.value
            case trace.Restarted():
                for call in (call for call in calls.values() if call.end is NEVER):
                    call.end = now
            case _ if calls[fact.call].end is NEVER:
                call = calls[fact.call]
                call.end, call.cancelled = now, isinstance(fact, trace.Cancelled)
                call.answer = fact if isinstance(fact, Answered) else None
                call.error = fact.error if isinstance(fact, trace.Raised) else ""
    return list(calls.values()), list(attempts.values()), now


def _mark_contested(calls: Iterable[Call]) -> None:
    users: defaultdict[str, list[Call]] = defaultdict(list)
    for call in calls:
        if call.request.key is not None:
            earlier = users[call.request.key]
            call.contested = any(
                other.family != call.family and not _lost_contest(other, call.start)
                for other in earlier
            )
            for other in earlier:  # of two calls that race for a key, the later may win
                if other.family != call.family and call.start < other.end and _is_refused(other):
                    other.contested = True
            earlier.append(call)


def _is_refused(call: Call) -> bool:
    answer = call.answer
    return answer is not None and answer.kind in _KEY_REFUSALS and not answer.attempts


def _lost_contest(call: Call, by: When) -> bool:
    """It was refused for reusing a key, so the key still belongs to its first user."""
    refused = call.answer is not None and call.answer.kind in _KEY_REFUSALS
    return call.contested and refused and call.end.moment == call.start.moment < by.moment


def _place(history: History, call: Call, attempts: list[Attempt]) -> None:
    family = history.families.setdefault(call.family, [])
    key = None if call.contested or call.refusal else call.request.key
    kin = [e for e in family if key is not None and e.first.request.key == key]
    if kin and _joins(history.pace, call, kin[-1], attempts):
        kin[-1].calls.append(call)
        return
    execution = Execution([call], kin[-1] if kin else None)
    for earlier in family:
        if _may_go_on(history, earlier, call.start, attempts):
            doubtful = earlier.mixed or _ran_at_once(earlier, call.start, attempts)
            if any(earlier is same_key for same_key in kin) and not doubtful:
                execution.inherits = True
            else:
                execution.mixed = earlier.mixed = True
    family.append(execution)


def _joins(pace: Pace, call: Call, execution: Execution, attempts: list[Attempt]) -> bool:
    """A slow dispatcher may get to a repeat only after the first call has let go of the key."""
    end = max(other.end for other in execution.calls)
    if end.moment <= call.start.moment:
        return False
    let_go = end.at - pace.answer_ms
    if not (pace.lead_ms or pace.answer_ms) or let_go > call.start.at + pace.lead_ms:
        return True
    following = next((a for a in attempts if call.start < a.start < call.end), None)
    if following is None or following.start.at < let_go:
        return True
    return following.start < end and following.exit.at <= let_go


def _ran_at_once(execution: Execution, now: When, attempts: list[Attempt]) -> bool:
    """Within this moment a whole attempt ran and a caller was answered: it may be theirs."""
    answered = [call.end for call in execution.calls if call.answer is not None]
    return any(
        now < attempt.start and attempt.exit < end and end.moment == now.moment
        for end in answered
        for attempt in attempts
    )


def _may_go_on(history: History, execution: Execution, now: When, attempts: list[Attempt]) -> bool:
    """Whether an attempt that starts after `now` could still be this execution's."""
    end = max(call.end for call in execution.calls)
    if end.moment > now.moment or not history.undisturbed(execution, end):
        return True
    return any(now < attempt.start < end for attempt in attempts)
