"""The first plain run: it learns the dialect, or says why the program cannot be judged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from harness_spec._internal.agent import HORIZON, Call, Fact, Result, trace
from harnesscheck._core.errors import AbortedRun, UsageError
from harnesscheck._core.text import plural
from harnesscheck._dialects.history import Request
from harnesscheck._targets.program.calls import CallKind, ref
from harnesscheck._targets.program.own_toolbox import echoes
from harnesscheck._targets.program.profile import Profile
from harnesscheck._targets.program.toolbox import Toolbox
from harnesscheck._targets.program.world import Host, ProgramWorld
from harnesscheck.agent._kit import call, reply

_FEWEST_TURNS = 4  # with fewer, most fixed cases would not fit into a run

_NO_MODEL = """\
Its client must take the base URL from OPENAI_BASE_URL, OPENAI_API_BASE, ANTHROPIC_BASE_URL or \
GOOGLE_GEMINI_BASE_URL. If it reads another variable or a file, put {model_url} there, under `env` \
or `files` in an agent.toml. It gets a clean environment and an empty home: give it there whatever \
else it needs, or before the command, as in --run 'API_URL={http_url} python my_agent.py'."""
_NO_TOOLS = """\
To check its own tools, list them under [tools] in an agent.toml; `harnesscheck init agent.toml \
--run COMMAND` writes them there, commented out.
Or connect it to the MCP server at the URL in HARNESSCHECK_MCP_URL (streamable HTTP), or to the \
command in HARNESSCHECK_MCP_COMMAND (stdio), and let it offer all of that server's tools, with \
their descriptions. In an agent.toml these are {mcp_url} and {mcp_command}."""
_NO_CALL = """\
It must run the test tools without asking anybody, and send each result to the model. If it has a \
setting that approves them, turn that on."""
_OLD_STATE = """\
It keeps its state where each scenario would find the last one's. Have it keep that under $HOME or \
{home}, or move away the file that it keeps in your directory. A service gets a new \
{conversation} each time."""
_NO_RESUME = "The resume command must take up the last conversation, and ask the model again."
_ENDS_EARLY = "A command must not exit, nor a service respond, while its agent is still at work."
_NO_NAME = "Under [tools], use each tool's name as the model sees it."
_NO_STAND_IN = """\
Check the tool's `http` route and the name of the variable that holds {http_url}, or the function \
that `patch` names. Check too that the example passes the tool's own checks, and needs no \
approval. If a guard or a cache answered in its place, give it a store under {home}.
"""
_RAN_OPEN = "Through allow-ports, its real effect may have run, once."
_RAN_CONFINED = "The tool's own code ran once. It could write files, but reach no server by TCP."
_BAD_REPLY = """\
Its effect succeeded, and then it failed or made the effect again. Check that the tool's `reply` \
holds all that its code reads, and that only one of its requests matches `http`."""
_NO_ROUTE = """\
If it is a tool's effect, correct that tool's `http`. If not, give it a fixed reply, as in \
backend = { "GET /v1/orders/*" = { paid = true } }."""
_NOT_IMPORTED = """\
No tool was called. Spell the module as the program imports it. If a tool imports it only when it \
is called, import it at the top of the program too."""
_NO_HOOK = "`patch` needs a Python program that heeds PYTHONPATH: one started without -I, -E or -S."


class NoStandIn(UsageError):
    """One of the user's own tools was called, and its effect did not reach the stand-in."""


def first_run(host: Host, stated: Profile, new_toolbox: Callable[[], Toolbox]) -> Profile:
    """Raises UsageError. Each further example of the user's gets a plain run of its own."""
    allowed = [e for e in stated.examples if e.kind is not CallKind.GUARDED]
    calls = [example.call for example in allowed] or [call("pay", 1)]
    told = []
    for number, plain in enumerate(calls):
        with closing(PlainRun(host, stated, new_toolbox())) as run:
            run.start()
            told.append(run.call(plain))
            if number == 0:
                learned = run.learn(plain)
            run.take(reply())
    echoing = {e.tool.name for e, text in zip(allowed, told, strict=False) if echoes(e.tool, text)}
    return replace(learned, echoing=frozenset(echoing))


class PlainRun:
    def __init__(self, host: Host, stated: Profile, toolbox: Toolbox) -> None:
        self._host, self._stated, self._toolbox = host, stated, toolbox
        self._world = ProgramWorld(host, stated, toolbox)
        self._aborted = ""

    def close(self) -> None:
        self._world.close()

    def take(self, step: trace.Step) -> Sequence[Fact]:
        try:
            return () if self._aborted else self._world.step(step)
        except AbortedRun as error:
            self._aborted = str(error)
            if self._world.unanswered:
                what = "sent the stand-in a request that agent.toml does not name"
                raise NoStandIn(str(self._failure(what, _NO_ROUTE))) from None
            return ()

    def requests(self) -> Sequence[Request]:
        """Start the program, and see what it asks of the model."""
        self._first = self.take(trace.Prompt())
        asked = [*self._world.asked, *self._world.asked_aside]
        if not asked:
            raise self._failure("never called the model", _NO_MODEL)
        return [each.request for each in asked]

    def start(self) -> None:
        offered = {name for r in self.requests() for name in self._toolbox.offered_in(r)}
        own = self._host.program.tools
        advice = _NO_NAME if any(not tool.mcp for tool in own) else _NO_TOOLS
        shown = _last_history(self._first)
        if shown is None:
            whose = "the listed" if own else "the suite's"
            raise self._failure(f"never offered {whose} tools to the model", advice)
        tools = self._stated.setup.tools
        if missing := [t.name for t in tools if not (t.name in offered or t.needs_approval)]:
            raise self._failure(f"did not offer {' and '.join(missing)} to the model", advice)
        if any(isinstance(fact, trace.RunEnded) for fact in self._first):
            raise self._failure("ended its run before the model had answered", _ENDS_EARLY)
        if any(isinstance(item, Call) for item in shown):
            raise self._failure("began with the calls of an earlier conversation", _OLD_STATE)
        patched = self._host.scratch.patched
        for function in (tool.patch for tool in own if tool.patch):
            if not patched.exists():
                raise self._failure("did not load the hook that replaces its functions", _NO_HOOK)
            if not (patched / function).exists():
                raise self._failure(f"has not imported {function}", _NOT_IMPORTED)

    def call(self, plain: Call) -> str:
        """What the model is told of it."""
        facts = self._turn(plain)
        own = {example.name: example.tool for example in self._stated.examples}.get(plain.tool)
        results = [i.text for i in _last_history(facts) or () if isinstance(i, Result)]
        if not any(isinstance(fact, trace.AttemptStarted) for fact in facts):
            said = "".join(f"; the model was told: {text:.300}" for text in results[-1:])
            if own is not None and not own.mcp:
                what = f"was asked for {own.name}, but no effect reached the stand-in{said}"
                ran = _RAN_CONFINED if self._host.program.allow_ports == () else _RAN_OPEN
                raise NoStandIn(str(self._failure(what, _NO_STAND_IN + ran)))
            raise self._failure(f"did not run a plain call to {plain.tool}{said}", _NO_CALL)
        if self._toolbox.alike:
            what = f"has effects that cannot be told apart for {self._toolbox.alike}"
            raise self._failure(
                what, "Choose examples that differ in a value that the effect holds."
            )
        receipt = trace.receipt(ref(plain))
        if receipt not in "".join(results) and self._stated.limits.model_requests != 1:
            advice = _NO_CALL if own is None else _BAD_REPLY
            raise self._failure(f"never told the model the result of {plain.tool}", advice)
        return results[-1].removesuffix(receipt) if results else ""

    def learn(self, plain: Call) -> Profile:
        first = self._world.asked[0]
        turns = self._count_turns(plain) if self._stated.limits == trace.Limits() else HORIZON
        facts = self.take(trace.Restart()) or self.take(trace.Resume())
        if facts and _last_history(facts) is None and self._stated.limits == trace.Limits():
            raise self._failure("never called the model when it was resumed", _NO_RESUME)
        return replace(
            self._stated,
            dialect=first.dialect,
            streams=first.request.stream,
            breaks_arguments=first.writer.can_break_arguments,
            interleaves=first.writer.interleaves,
            turns=turns,
        )

    def _turn(self, made: Call) -> Sequence[Fact]:
        return [*self.take(reply(made)), *self.take(trace.Finish(ref(made)))]

    def _count_turns(self, plain: Call) -> int:
        """A limit of its own that the user did not mention must not be taken for lost calls."""
        turns = 2
        while turns < HORIZON:
            again = replace(plain, id=f"{plain.id}_{turns}")
            made = again if self._stated.examples else call("read", turns)
            if _last_history(self._turn(made)) is None:
                break
            turns += 1
        if turns < _FEWEST_TURNS:
            raise self._failure(
                f"stopped after {plural(turns, 'model request')}, with calls still to answer",
                f"If that is its limit, say so in an agent.toml: max-model-requests = {turns}.",
            )
        return turns

    def _failure(self, what: str, advice: str) -> UsageError:
        output = self._host.scratch.end_of_output()
        lines = [f"the program {what}", "seen:", *(f"    {line}" for line in self._seen())]
        lines += ["the end of its output:" if output else "it printed nothing"]
        lines += [f"    {line[:300]}" for line in output]
        started = not (output and output[0].startswith("cannot start"))
        return UsageError("\n".join([*lines, *[advice] * started]))

    def _seen(self) -> Iterator[str]:
        world, site = self._world, self._world.site
        if ending := self._host.runs.ending:
            yield f"the run ended with {ending}"
        elif self._aborted and not world.unanswered:
            yield self._aborted
        requests = [*world.asked, *world.asked_aside]
        for dialect in sorted({request.dialect for request in requests}):
            names = {t.name for r in requests if r.dialect == dialect for t in r.request.tools}
            count = plural(sum(r.dialect == dialect for r in requests), "request")
            yield f"{count} in {dialect}, offering {', '.join(sorted(names)[:20]) or 'no tool'}"
        if self._toolbox.served():
            yield f"it {'listed' if site.mcp.listed else 'did not list'} the tools over MCP"
        program = self._host.program
        if given := [name for name, value in program.env.items() if "{http_url}" in value]:
            yield f"it was given {{http_url}} in {' and '.join(given)}"
        if program.confined:
            ports = "".join(f" and port {port}" for port in program.allow_ports or ())
            yield f"it could open TCP connections only to the suite{ports} (see allow-ports)"
        for host in sorted(set(site.elsewhere))[:5]:
            yield f"it tried to reach {host}, which the suite's HTTPS_PROXY refused"
        yield from (f"no such path: {path:.200}" for path in sorted(set(site.unknown))[:5])
        yield from (f"a request was refused: {why:.200}" for why in site.model.refused[:3])


def _last_history(facts: Sequence[Fact]) -> Sequence[object] | None:
    asked = [fact.shown for fact in facts if isinstance(fact, trace.ModelAsked)]
    return asked[-1] if asked else None
