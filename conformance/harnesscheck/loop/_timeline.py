"""A loop's facts in words."""

from collections.abc import Iterator, Sequence

from harness_spec._internal import Failure
from harness_spec._internal.loop import Fact, Setup, trace
from harness_spec.loop import Budget, Input, Reason, Topic
from harnesscheck._core.part import Line, Timeline
from harnesscheck._core.text import brief
from harnesscheck._inputs import environment_in_words, failure_in_words

_ACTS = {
    trace.Act.ABORT: "aborts the call",
    trace.Act.REVIEW: "asks for review",
    trace.Act.CRASH: "raises",
}
_NOTABLE_MS = 1000
_SHOWN = 8  # steps of a plan, and events of a log


def narrate(setup: Setup, facts: Sequence[Fact]) -> Timeline:
    premise = _limits(setup.budget, "=") or "no limits"
    if setup.subscribers > 1:
        premise += ", two subscribers for each hook"
    if setup.tool:
        premise += f", every step calls the tool {setup.tool}"
        premise += ", and its calls look alike" * setup.twins
    premise = ", ".join((premise, *environment_in_words(setup.environment)))
    return Timeline(premise, tuple(_lines(facts)))


def _lines(facts: Sequence[Fact]) -> Iterator[Line]:
    at_ms = length = 0
    hooks: list[str] = []
    for index, fact in enumerate(facts):
        before, at_ms = at_ms, getattr(fact, "at_ms", at_ms)
        if isinstance(fact, trace.Gave | trace.Rebuilding) and at_ms - before >= _NOTABLE_MS:
            yield Line(index, f"the caller waits {(at_ms - before) / 1000:g}s", before)
        if isinstance(fact, trace.Hooked) and fact.act is trace.Act.NOTHING:
            # One line for a run of hooks that do nothing, or they would drown the timeline.
            hooks.append(_hook(fact))
            following = facts[index + 1] if index + 1 < len(facts) else None
            if not (isinstance(following, trace.Hooked) and following.act is trace.Act.NOTHING):
                yield Line(index, f"  hooks: {_some(hooks)}", at_ms)
                hooks = []
        elif isinstance(fact, trace.Logged):
            if text := _log(fact, length):
                yield Line(index, text, at_ms)
            length = fact.kept + len(fact.events)
        elif isinstance(fact, trace.Returned):
            yield Line(index, _say(fact), at_ms, "session", fact.reason or "")
        else:
            yield Line(index, _say(fact), at_ms)


def _say(fact: Fact) -> str:
    match fact:
        case trace.Gave():
            return _input(fact)
        case trace.Planned(error=Failure() as error):
            return f"  the planner raises {failure_in_words(error)}"
        case trace.Hooked(act=trace.Act.CRASH, error=Failure() as error):
            return f"  {_hook(fact)} raises {failure_in_words(error)}"
        case trace.Hooked(act=trace.Act.EDIT):
            return f"  {_hook(fact)} leaves the arguments as {brief(fact.arguments, 70)}"
        case trace.Planned(steps=None):
            return "  the planner raises"
        case trace.Planned():
            return f"  plan: {_some([_step(step) for step in fact.steps or ()]) or 'empty'}"
        case trace.Hooked():
            return f"  {_hook(fact)} {_ACTS.get(fact.act, fact.act)}"
        case trace.Moved():
            return f"  in {fact.state}"
        case trace.Returned(reason=None):
            return f"  returns the final result, in {fact.state}"
        case trace.Returned(reason=Reason.TOOL_CALL):
            calls = ", ".join(f"{c.name}({brief(c.arguments, 48)})" for c in fact.calls)
            return f"  requests {calls}, in {fact.state}"
        case trace.Returned():
            return f"  pauses for {fact.reason}, in {fact.state}"
        case trace.Raised():
            return f"  raises {fact.message}, in {fact.state}"
        case trace.Scribbled():
            return "the caller edits the arguments and results that it holds"
        case trace.Rebuilding():
            return "a new session is built from the event log"
        case trace.Rebuilt():
            return f"  it is in {fact.state}" if fact.state else f"  raises {fact.message}"
        case _:
            return ""


def _input(fact: trace.Gave) -> str:
    if fact.input is Input.RESULT:
        return f"resume with a result: {', '.join(map(_result, fact.results))}"
    if fact.allow is not None:
        return f"resume: the call is {'allowed' if fact.allow else 'rejected'}"
    if fact.input is Input.RESUME:
        return f"resume with {_limits(fact.extra, ' +') if fact.extra else 'no more budget'}"
    return fact.input


def _result(result: trace.Result) -> str:
    if result.error:
        return f"{result.call} failed ({result.error})"
    return f"{result.call} ok" + ("" if result.value is None else f" ({brief(result.value)})")


def _limits(budget: Budget, sign: str) -> str:
    seconds = None if budget.time_ms is None else budget.time_ms / 1000
    limits = {"turns": budget.turns, "tool_calls": budget.tool_calls, "seconds": seconds}
    return ", ".join(f"{name}{sign}{n:g}" for name, n in limits.items() if n is not None)


def _step(step: trace.PlannedStep) -> str:
    return f"{step.name} ({' + '.join(call.name for call in step.calls) or 'no call'})"


def _hook(fact: trace.Hooked) -> str:
    about = brief(fact.message) if fact.topic is Topic.ON_ERROR else fact.name
    return f"{fact.topic}{'#2' if fact.subscriber else ''}{f'({about})' if about else ''}"


def _log(fact: trace.Logged, length: int) -> str:
    if fact.kept < length:
        now = f"{fact.events[0].type} {brief(fact.events[0].data, 90)}" if fact.events else "gone"
        return f"  event {fact.kept + 1} is now {now}"
    return f"  logs {_some([event.type for event in fact.events])}" if fact.events else ""


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more
