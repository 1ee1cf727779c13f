"""A dispatch trace in words, with a lane for each call."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness_spec._internal.dispatch import (
    Ending,
    Execution,
    Fact,
    Manner,
    Setup,
    Step,
    read_history,
    trace,
)
from harnesscheck._core.part import Line, Timeline
from harnesscheck._core.text import brief, plural
from harnesscheck._inputs import environment_in_words, failure_in_words
from harnesscheck.dispatch._setups import CHARGE, READ, TRANSFER

_ENDINGS = {
    Ending.RETURNS: "returns",
    Ending.RETURNS_LIST: "returns a list",
    Ending.RETURNS_NULL: "returns null",
    Ending.TRANSIENT: "raises a transient error",
    Ending.CRASHES: "crashes",
    Ending.OWN_TIMEOUT: "raises its own timeout error",
}
_MANNERS = {Manner.STUBBORN: "handlers that ignore a cancel", Manner.BLOCKING: "blocking handlers"}


def narrate(setup: Setup, facts: Sequence[Fact]) -> Timeline:
    history = read_history(setup, facts)
    executions = [execution for family in history.families.values() for execution in family]
    lines = [line for execution in executions for line in _attempts(execution, facts)]
    for stray in history.strays:
        text = f"{stray.tool.name} starts, with {stray.family[1]:.60}"
        lines.append(Line(stray.start.fact, text, stray.start.at))
    lines += [line for index, fact in enumerate(facts) for line in _calls(index, fact)]
    lines = [*_rests(setup, facts), *lines]
    return Timeline(_premise(setup, facts), tuple(sorted(lines, key=lambda line: line.fact)))


def aside(step: Step) -> str:
    """What shows in no fact: which dispatcher got a call, and the turns between two steps."""
    if isinstance(step, trace.Submit) and step.second:
        return (
            f"    (call #{step.call} went to the second dispatcher) {_race(step).strip()}".rstrip()
        )
    return _race(step)


def _race(step: Step) -> str:
    turns = getattr(step, "turns", None)
    if turns is None:
        return ""
    what = "a handler is released, and " if isinstance(step, trace.Finish) else ""
    when = f"after {plural(turns, 'turn')}" if turns else "in the same turn"
    return f"    ({what}the next step comes {when} of the event loop)"


def _rests(setup: Setup, facts: Sequence[Fact]) -> Iterator[Line]:
    """A wait as long as a key's lifetime may be the cause, so it gets a line of its own."""
    latest = 0
    for index, fact in enumerate(facts):
        if not isinstance(fact, trace.Idle):
            if fact.at - latest >= setup.key_lifetime_ms:
                yield Line(index, f"    ({(fact.at - latest) / 1000:g}s pass)")
            latest = fact.at


def _premise(setup: Setup, facts: Sequence[Fact]) -> str:
    # The lifetime matters only where a key is used again after a good part of it has passed.
    keyed = [f.at for f in facts if isinstance(f, trace.Submitted) and f.key is not None]
    aged = bool(keyed) and keyed[-1] - keyed[0] >= setup.key_lifetime_ms // 2
    settings = {
        "max_attempts": setup.max_attempts,
        "timeout": f"{setup.timeout_ms / 1000:g}s",
        "concurrency": setup.concurrency,
        "call_budget": setup.call_budget,
        "key_lifetime": f"{setup.key_lifetime_ms / 1000:g}s" if aged else None,
        "deadline": setup.deadline_ms and f"{setup.deadline_ms / 1000:g}s",
    }
    words = [f"{name}={value}" for name, value in settings.items() if value is not None]
    words += sorted({_MANNERS[tool.manner] for tool in setup.tools if tool.manner in _MANNERS})
    if odd := [tool for tool in setup.tools if tool.name not in (CHARGE, READ, TRANSFER)]:
        words += [f"{tool.name} is {'' if tool.idempotent else 'not '}idempotent" for tool in odd]
    words += ["two dispatchers on one store"] if setup.durable else []
    return ", ".join([*words, *environment_in_words(setup.environment)])


def _ending(fact: Fact, ending: Ending) -> str:
    if isinstance(fact, trace.Exited) and fact.error is not None:
        return f"raises {failure_in_words(fact.error, transient=ending is Ending.TRANSIENT)}"
    if isinstance(fact, trace.Exited) and fact.value is not None:
        return f"returns {brief(fact.value)}"
    return _ENDINGS[ending]


def _calls(index: int, fact: Fact) -> Iterator[Line]:
    phase = ""
    match fact:
        case trace.Restarted():
            yield Line(index, "the process dies, and is started again on the same store", fact.at)
            return
        case trace.Submitted():
            arguments = ", ".join(f"{name}={brief(v)}" for name, v in fact.arguments.items())
            key = "" if fact.key is None else f" with key {brief(fact.key)}"
            text, phase = f"asks for {fact.tool}({arguments}){key}", "queued"
        case trace.Answered():
            outcome = "ok" if fact.kind is None else f"the error `{fact.kind}`"
            count = "" if fact.attempts is None else f" ({plural(fact.attempts, 'attempt')})"
            text = f"gets {outcome}{count}"
        case trace.Raised():
            text = f"raises {fact.error}"
        case trace.Cancelled():
            text = "is cancelled by its caller"
        case _:
            return
    yield Line(index, f"call #{fact.call} {text}", fact.at, f"call #{fact.call}", phase)


def _attempts(execution: Execution, facts: Sequence[Fact]) -> Iterator[Line]:
    amount = execution.first.request.arguments.get("amount")
    made: Counter[str] = Counter()
    for attempt in execution.attempts:
        # It goes to the oldest caller that is still waiting: a duplicate run is the duplicate's.
        caller = next((c for c in execution.calls if attempt.start < c.end), execution.first)
        lane = f"call #{caller.request.call}"
        made[lane] += 1
        number = made[lane]
        name = f"    {attempt.tool.name}({brief(amount)}) attempt {number}"
        yield Line(attempt.start.fact, f"{name} starts", attempt.start.at, lane, "attempt")
        timed_out = attempt.interrupt.at >= attempt.due - attempt.slack
        for when in (attempt.interrupt, attempt.exit):
            if when.fact >= len(facts):
                continue
            if when is attempt.interrupt:
                text = "times out" if timed_out else "is cancelled"
                text += ", and runs on" if attempt.tool.manner is Manner.STUBBORN else ""
                phase = "timeout" if timed_out else ""
            elif attempt.ending is Ending.CANCELLED:
                continue
            else:
                text = _ending(facts[when.fact], attempt.ending)
                phase = "back-off" if attempt.ending is Ending.TRANSIENT else ""
            yield Line(
                when.fact, f"{name} {text}", when.at, lane, phase if when < caller.end else ""
            )
