"""A gate trace in words: a line for each call, and one for each thing that came of it."""

from collections.abc import Iterator, Sequence

from harness_spec._internal.gate import first_denial, trace
from harnesscheck._core.part import Line, Timeline
from harnesscheck._core.text import brief, plural
from harnesscheck._inputs import environment_in_words, failure_in_words
from harnesscheck.gate._tools import REPLY, script

_FAILURES = {
    trace.Reply.RETURNED_ERROR: " and returns an error",
    trace.Reply.RAISED_ERROR: " and raises",
}


def narrate(setup: trace.Setup, facts: Sequence[trace.Fact]) -> Timeline:
    lines, asked, refusals, refused = [], {}, 0, False
    for at, fact in enumerate(facts):
        if isinstance(fact, trace.Counted):
            if refused or fact.refusals != refusals:
                lines.append(Line(at, f"the refusal count is {fact.refusals}"))
            refusals, refused = fact.refusals, False
            continue
        if isinstance(fact, trace.Asked):
            asked[fact.call] = fact
        refused |= isinstance(fact, trace.Decided) and not fact.allowed
        lines.append(Line(at, _words(fact, asked[fact.call]), lane=f"call #{fact.call}"))
    return Timeline(", ".join(_settings(setup)), tuple(lines))


def _words(fact: trace.Fact, call: trace.Asked) -> str:
    who = f"#{call.call}"
    match fact:
        case trace.Consulted():
            return f"{who} is put to the gate {fact.gate}"
        case trace.Dispatched():
            tokens, reply = script(call.arguments)
            if call.error and reply is trace.Reply.RAISED_ERROR:
                return f"{who} runs and raises {failure_in_words(call.error)}"
            text = plural(tokens, "token") + (f" of {brief(call.filler)}" if call.filler else "")
            return f"{who} runs" + _FAILURES.get(reply, f" and returns {text}")
        case trace.Escaped():
            return f"{who}: {fact.error} comes out of the chain"
        case trace.Rewritten():
            return f"{who}: earlier {fact.record} are changed"
        case trace.Decided():
            denial = first_denial(fact.decisions)
            verdict = "allowed" if fact.allowed else "refused"
            return f"{who} is recorded as {verdict}" + (
                f", denied by {denial.gate}" if denial else ""
            )
        case trace.Ended():
            return f"{who} {_ending(fact)}"
    arguments = ", ".join(
        f"{name}={brief(v)}" for name, v in call.arguments.items() if name != REPLY
    )
    later = f", {call.after_ms / 1000:g}s later" if call.after_ms else ""
    return f"turn {call.turn}{later}: call {who} {call.tool}({arguments})"


def _ending(end: trace.Ended) -> str:
    rows = " and ".join(f"(turn {r.turn}, {r.tool}, {plural(r.tokens, 'token')})" for r in end.rows)
    booked = f"adds the row {rows}" if rows else "adds no row"
    if end.output is None or end.output.shown in (None, end.output.tokens):
        return booked
    return f"is shown as {plural(end.output.shown or 0, 'token')}, and {booked}"


def _settings(setup: trace.Setup) -> Iterator[str]:
    lists = {
        "allowed": setup.allowed,
        "patterns": setup.patterns or None,
        "refreshers": setup.refreshers or None,
    }
    limits = {"window": setup.window, "budget": setup.budget, "cap": setup.cap}
    yield from (f"{name}=[{', '.join(v)}]" for name, v in lists.items() if v is not None)
    yield from (f"{name}={limit}" for name, limit in limits.items() if limit is not None)
    yield from (f"share of {tool}={share}" for tool, share in setup.shares.items())
    for gate in setup.custom:
        if gate.denies:
            yield f"gate {gate.name} denies {' and '.join(gate.denies)}"
        if gate.crashes:
            error = f" {failure_in_words(gate.error)}" if gate.error else ""
            yield f"gate {gate.name} raises{error} on {' and '.join(gate.crashes)}"
    yield from environment_in_words(setup.environment)
