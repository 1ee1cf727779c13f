"""An agent trace in words."""

from collections.abc import Iterator, Sequence

from harness_spec._internal.agent import (
    Fact,
    Outcome,
    Setup,
    Start,
    Stop,
    parse,
    ref_of,
    ruling,
    trace,
)
from harness_spec.agent import Ruling
from harnesscheck._core.part import Line, Timeline
from harnesscheck._core.text import brief, plural
from harnesscheck.agent._fragments import whole
from harnesscheck.agent._kit import FINE

_SILENCE_MS = 300_000
_LISTED = 4  # calls of a batch
_STARTS = {
    Start.PROMPT: "the user sends a prompt",
    Start.RESUME: "the caller resumes",
    Start.RESTART: "the process dies; the agent is rebuilt from its checkpoint and resumed",
}
_ENDS = {
    Outcome.OK: "succeeds",
    Outcome.LONG: f"succeeds, with {trace.LONG_OUTPUT:,} characters of output",
    Outcome.TRANSIENT: "raises a transient error",
    Outcome.TIMEOUT: "raises a timeout error",
    Outcome.CRASH: "raises an error that is not transient",
    Outcome.CANCELLED: "is cancelled",
    Outcome.EMPTY: "succeeds, with an empty result",
    Outcome.LOST: "commits, and then its connection drops",
}
_STOPS = {
    Stop.DONE: "the reply ends",
    Stop.TOKEN_LIMIT: "the reply ends at the token limit",
    Stop.NO_REASON: "the stream closes with no finish reason",
    Stop.CUT: "the connection to the model drops",
    Stop.ERROR: "the stream ends in an error event",
}
_RULINGS = {Ruling.ALLOWS: "", Ruling.DENIES: " (denied)", Ruling.CRASHES: " (the guard raises)"}


def narrate(setup: Setup, facts: Sequence[Fact]) -> Timeline:
    narrator = _Narrator(setup)
    lines = (
        Line(index, narrator.prefix + text, fact.at_ms, lane and narrator.prefix + lane, phase)
        for index, fact in enumerate(facts)
        for text, lane, phase in narrator.tell(fact)
    )
    return Timeline(", ".join(_premise(setup)), tuple(lines))


def _premise(setup: Setup) -> Iterator[str]:
    yield from _limits(setup.limits)
    if setup.timeout_ms is not None:
        yield f"timeout={setup.timeout_ms / 1000:g}s"
    for name in ("max_attempts", "concurrency", "output_cap"):
        if (value := getattr(setup, name)) is not None:
            yield f"{name}={value}"
    if setup.guard is not None:
        also = "".join(f" and every call to {tool}" for tool in setup.guard.denied_tools)
        slow = "slow " * setup.guard.slow
        yield f"a {slow}guard that denies amounts over {setup.guard.max_amount}{also}"
    yield from (f"{tool.name} needs approval" for tool in setup.tools if tool.needs_approval)


def _limits(limits: trace.Limits) -> Iterator[str]:
    if limits.tool_calls is not None:
        yield f"at most {plural(limits.tool_calls, 'tool call')}"
    if limits.model_requests is not None:
        yield f"at most {plural(limits.model_requests, 'model request')}"


class _Narrator:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._limits = setup, setup.limits
        self._attempts: dict[int, tuple[str, str]] = {}  # its call's name and lane
        self._started_ms: dict[int, int] = {}
        self._seen: set[tuple[str, tuple[str, str]]] = set()
        self.prefix = ""  # names any conversation but the first

    def tell(self, fact: Fact) -> Iterator[tuple[str, str, str]]:
        """The text, the lane and the phase of each line."""
        match fact:
            case trace.RunStarted(by=by, limits=limits):
                raised = by is Start.RESUME and limits != self._limits
                self._limits = limits
                now = f", now with {' and '.join(_limits(limits))}" if raised else ""
                yield _STARTS[by] + now, "run", "running"
            case trace.RunEnded(error=error):
                yield f"the run raises {error}" if error else "the run returns", "run", ""
            case trace.ModelAsked():
                yield "the model is asked", "model", "asked"
            case trace.ModelReplied(calls=calls):
                yield self._reply(calls), "model", ""
            case trace.ReviewAsked(ref=ref):
                yield f"the reviewer is asked about #{ref}", f"call #{ref}", "review"
            case trace.Reviewed(ref=ref, approved=approved, amount=amount, tool=tool):
                edit = "" if amount is None else f", with the amount changed to {brief(amount)}"
                edit += "" if tool is None else f", as a call to {tool}"
                verb = "approves" if approved else "rejects"
                yield f"the reviewer {verb} #{ref}{edit}", f"call #{ref}", ""
            case trace.HookRewrote(ref=ref, amount=amount):
                yield f"a hook changes the amount of #{ref} to {brief(amount)}", "", ""
            case trace.HookCrashed(ref=ref):
                yield f"the hook after #{ref} raises", "", ""
            case trace.AttemptStarted():
                yield self._start(fact)
            case trace.AttemptEnded():
                yield self._end(fact)
            case trace.CancelRequested():
                yield "the caller cancels the run", "", ""
            case trace.Hung():
                yield "nothing more happens", "", ""
            case trace.Waited(ms=ms) if ms >= _SILENCE_MS:
                yield f"{ms // 60_000} minutes have passed", "", ""
            case _:
                yield from self._tell_more(fact)

    def _tell_more(self, fact: Fact) -> Iterator[tuple[str, str, str]]:
        match fact:
            case trace.InConversation(conversation=number):
                self.prefix = f"conversation {number + 1}: " if number else ""
            case trace.Rebuilt():
                yield "the process dies; the agent is rebuilt from its checkpoint", "run", ""
            case trace.ModelStreamed(fragments=pieces):
                order = [piece.index for piece in pieces]
                how = plural(len(pieces), "fragment") + ", interleaved" * (order != sorted(order))
                named = ", ".join(map(self._call, whole(pieces)[:_LISTED]))
                yield f"the model streams {named} in {how}", "model", "streaming"
            case trace.StreamEnded(stop=stop):
                yield _STOPS[stop], "model", ""
            case trace.RequestFailed(status=status):
                yield f"the model request fails with {status}", "model", ""
            case trace.GuardAsked(ref=ref):
                yield f"the guard is asked about #{ref}", f"call #{ref}", "guard"
            case trace.GuardAnswered(ref=ref):
                yield f"the guard answers for #{ref}", f"call #{ref}", ""
            case trace.SecondCallerStarted(by=by):
                verb = "sends a prompt" if by is Start.PROMPT else "resumes"
                yield f"a second caller {verb}", "", ""
            case trace.OneCallerReturned(error=error):
                yield "one caller's run " + (f"raises {error}" if error else "returns"), "", ""
            case trace.DelegateAsked():
                yield "the sub-agent's model is asked", "sub-agent", "asked"
            case trace.DelegateReplied(calls=calls):
                yield self._reply(calls).replace("the model", "the sub-agent", 1), "sub-agent", ""

    def _start(self, fact: trace.AttemptStarted) -> tuple[str, str, str]:
        ref = ref_of(fact.arguments)
        known = (f"{fact.tool} #{ref}" if ref else fact.tool, f"call #{ref}")
        again = " again" if (self.prefix, known) in self._seen else ""
        self._seen.add((self.prefix, known))
        self._attempts[fact.attempt], self._started_ms[fact.attempt] = known, fact.at_ms
        return f"{known[0]} starts{again}", known[1], "attempt"

    def _end(self, fact: trace.AttemptEnded) -> tuple[str, str, str]:
        name, lane = self._attempts.get(fact.attempt, ("an attempt", ""))
        age, timeout = fact.at_ms - self._started_ms.get(fact.attempt, 0), self._setup.timeout_ms
        timed_out = fact.outcome is Outcome.CANCELLED and timeout is not None and age >= timeout
        error = f": {fact.error}" if fact.error else ""
        return f"{name} {'times out and ' * timed_out}{_ENDS[fact.outcome]}{error}", lane, ""

    def _reply(self, calls: Sequence[trace.Call]) -> str:
        if not calls:
            return "the model gives its final answer"
        more = f" and {len(calls) - _LISTED} more" if len(calls) > _LISTED else ""
        return f"the model calls {', '.join(map(self._call, calls[:_LISTED]))}{more}"

    def _call(self, call: trace.Call) -> str:
        arguments = parse(call.arguments)
        ref = ref_of(arguments)
        name = f"{call.tool} #{ref}" if ref else call.tool
        if self._setup.delegate and call.tool == trace.DELEGATE:
            return call.tool
        if all(tool.name != call.tool for tool in self._setup.tools):
            return f"{name} (no such tool)"
        given = "" if arguments == {"ref": ref, "amount": FINE} else f" with {call.arguments:.40}"
        id = f" under the id {call.id}" if ref and call.id != f"call_{ref}" else ""
        return name + given + id + _RULINGS[ruling(self._setup.guard, arguments, call.tool)]
