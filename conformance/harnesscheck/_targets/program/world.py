"""Runs an agent scenario's steps against a program, and records what the endpoint sees of it.

The event loop runs only inside a step. Each step ends when the program is idle and needs something
of the suite, or its run is over. A cancel is SIGINT; a restart is SIGKILL and the resume command.
"""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from harness_spec._internal.agent import HORIZON, Fact, Outcome, Start, Step, Stop, ref_of, trace
from harnesscheck._core.errors import AbortedRun, Stalled
from harnesscheck._targets.program.backend import REFUSED, Backend, EffectRequest
from harnesscheck._targets.program.clock import ProgramClock
from harnesscheck._targets.program.endpoint import Endpoint, Site
from harnesscheck._targets.program.mcp import McpServer, ToolRequest
from harnesscheck._targets.program.model import ModelRequest, ModelServer
from harnesscheck._targets.program.profile import Profile
from harnesscheck._targets.program.replies import Replier
from harnesscheck._targets.program.runs import Runs
from harnesscheck._targets.program.scratch import Scratch
from harnesscheck._targets.program.settings import Program
from harnesscheck._targets.program.toolbox import Toolbox
from harnesscheck._targets.program.waiting import Waiter

# Seconds for which the program must be idle, not seconds by the wall.
LOST_TOOL_PATIENCE = 8.0  # beyond its own tool-timeout; the shortest usual default is 5
_TO_EXIT = 1.0  # after SIGINT. It may also choose to wait for its tools
_TO_START = 0.1  # for a call that a step names, in case a short timer holds it back
BACK_OFF_FACTOR = 3  # times the step timeout, after a model failure

_ERRORS = {
    Outcome.TRANSIENT: (REFUSED, "The service is busy, and did nothing. Try again."),
    Outcome.TIMEOUT: (504, "The service timed out. The outcome is unknown."),
    Outcome.CRASH: (502, "Internal error. The outcome is unknown."),
}


@dataclass(frozen=True)
class _HeldAttempt:
    tool: str
    ref: int
    request: ToolRequest | EffectRequest


@dataclass(frozen=True)
class Host:
    """What lasts from one scenario to the next."""

    program: Program
    loop: asyncio.AbstractEventLoop
    endpoint: Endpoint
    scratch: Scratch
    runs: Runs
    step_timeout: float


class ProgramWorld:
    def __init__(self, host: Host, profile: Profile, toolbox: Toolbox) -> None:
        self._turns, self._limits = profile.turns, profile.limits
        self._longest_stall = (profile.stall_ms or 500) / 1000 + 0.5
        self._host, self._runs, self._toolbox = host, host.runs, toolbox
        self._clock = ProgramClock(host.program.tool_timeout)
        self._waiter = Waiter(host.runs, self._events, BACK_OFF_FACTOR * host.step_timeout)
        self._facts: list[Fact] = []
        self._replier: Replier | None = None
        self._attempts = self._conversations = self._runs_made = 0
        self._running: dict[int, _HeldAttempt] = {}
        self._conversation = ""  # its id, once it has had a prompt
        self._under_way = self._answered = self._hung = self._closed = False
        self._lost_tool = self._model_failed = False
        # A service may remember that it has refunded an order, and the examples come again.
        self._disturbed = bool(host.program.tools)
        # For the first plain run to learn from.
        self.site = Site(
            ModelServer(self._on_model),
            McpServer(toolbox.served(), self._on_tool),
            Backend(host.program.tools, host.program.backend, self._on_tool),
        )
        self.asked: list[ModelRequest] = []
        self.asked_aside: list[ModelRequest] = []
        host.endpoint.site = self.site
        host.loop.run_until_complete(self._runs.begin_scenario())

    def step(self, step: Step, /) -> Sequence[Fact]:
        try:
            self._host.loop.run_until_complete(self._step(step))
        except BaseException:
            self._disturbed = True
            raise
        facts, self._facts = self._facts, []
        return facts

    @property
    def unanswered(self) -> Sequence[str]:
        """The real backend would have answered these, so what a tool made of a 404 is no fault."""
        return self.site.backend.unanswered if self._host.program.tools else ()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._host.loop.run_until_complete(self._close())

    async def _close(self) -> None:
        self._forget_requests()
        if await self._runs.end_scenario(self._disturbed or self._under_way):
            await self._host.endpoint.hang_up()

    async def _step(self, step: Step) -> None:
        self._clock.begin_step()
        if (
            await self._model_step(step)
            or await self._tool_step(step)
            or await self._run_step(step)
        ):
            await self._settle()
        for route in self.unanswered:
            raise AbortedRun(
                f"the program sent {route:.200} to {{http_url}}, which no tool's `http` and no "
                "route under `backend` names"
            )

    # What the suite does. Each returns whether the step made sense now.

    async def _model_step(self, step: Step) -> bool:
        replier, now = self._replier, self._clock.now_ms()
        if replier is None or not replier.waiting:
            return False
        match step:
            case trace.Reply() | trace.Stream() if self._over_own_limit(step):
                return False
            case trace.Reply(calls) if not replier.begun and (replier.sendable(calls) or not calls):
                calls = replier.sendable(calls)
                replier.reply(calls)
                self._facts.append(trace.ModelReplied(now, calls))
                self._answered = not calls
            case trace.Stream(fragments):
                if sent := replier.stream(fragments):
                    self._facts.append(trace.ModelStreamed(now, sent))
            case trace.EndStream(stop) if replier.can_end(stop):
                if sent := replier.end(stop):
                    self._facts.append(trace.ModelStreamed(now, sent))
                self._facts.append(trace.StreamEnded(now, stop))
                self._answered = stop is Stop.DONE and not replier.has_calls
                self._model_failed |= stop is not Stop.DONE
            case trace.FailRequest(status) if not replier.begun:
                replier.fail(status)
                self._facts.append(trace.RequestFailed(now, status))
                self._model_failed = True
            case _:
                return False
        return True

    def _over_own_limit(self, step: trace.Reply | trace.Stream) -> bool:
        """The judge expects a program to allow as many calls and requests as the horizon."""
        ids = [
            part.id for part in (step.calls if isinstance(step, trace.Reply) else step.fragments)
        ]
        calls = sum(map(bool, ids))
        most = max(len(self.asked), len(self._toolbox.sent) + calls)
        return self._turns < HORIZON and calls > 0 and most >= self._turns

    async def _tool_step(self, step: Step) -> bool:
        if not isinstance(step, trace.Finish):
            return False

        def attempts() -> list[int]:
            return [attempt for attempt, held in self._running.items() if held.ref == step.ref]

        if self._under_way and not attempts():
            await self._waiter.until(attempts, _TO_START)
        if not attempts():
            return self._under_way
        outcome, held = step.outcome, self._running[attempts()[0]]
        self._end_attempt(attempts()[0], outcome)
        if outcome is Outcome.LOST:
            self._lost_tool = self._disturbed = True
            held.request.drop()
        elif outcome in _ERRORS:
            held.request.fail(*_ERRORS[outcome])
        else:
            held.request.succeed(self._toolbox.result(held.tool, held.ref, outcome))
        return True

    async def _run_step(self, step: Step) -> bool:
        program, now = self._host.program, self._clock.now_ms()
        match step:
            # Whether a second start of the command goes on with the conversation is unknown.
            case trace.Prompt() if not self._conversation:
                self._conversation = str(uuid.uuid4())
                await self._start(Start.PROMPT)
            case trace.NewConversation() if program.service and not self._under_way:
                self._conversations, self._conversation = self._conversations + 1, ""
                self._facts.append(trace.InConversation(now, self._conversations))
            case trace.Resume() if program.resume and self._conversation:
                if self._under_way or self._answered:
                    return False
                await self._start(Start.RESUME)
            case trace.Restart() if program.resume and self._under_way:
                self._forget_requests()
                await self._runs.kill()
                await self._host.endpoint.hang_up()
                self._host.endpoint.site = self.site
                await self._start(Start.RESTART)
            case trace.Cancel() if self._under_way and not program.service:
                self._facts.append(trace.CancelRequested(now))
                self._runs.interrupt()
                await self._waiter.until(lambda: self._runs.ending, _TO_EXIT)
            case trace.Advance(ms):
                await self._advance(now, ms)
            case _:
                return False
        return True

    async def _start(self, by: Start) -> None:
        self._facts.append(trace.RunStarted(self._clock.now_ms(), by, self._limits))
        self._runs_made += 1
        self._under_way, self._replier = True, None
        self._answered = self._hung = self._lost_tool = self._model_failed = False
        await self._runs.start(self._conversation, resume=by is not Start.PROMPT)

    async def _advance(self, now: int, ms: int) -> None:
        """Real time passes, but only until the program reacts, and not once its run is over."""
        waited_on = set(self._running)
        longest = self._longest_stall

        def over() -> bool:
            return bool(self._facts or self._runs.ending) if waited_on else not self._under_way

        if not await self._waiter.until(over, min(ms / 1000, longest)) and ms > longest * 1000:
            raise AbortedRun(f"a program is not left waiting for {ms / 1000:g} s of real time")
        await self._waiter.settle()
        self._clock.reach(now + ms)
        self._facts.append(trace.Waited(self._clock.now_ms(), ms))

    def _forget_requests(self) -> None:
        """The attempts of a killed program never end."""
        for attempt, held in self._running.items():
            held.request.on_abandon = lambda: None
            self._clock.attempt_ended(attempt)
        self._running.clear()

    # Waiting for the program.

    def _events(self) -> object:
        return self._host.endpoint.requests, len(self._facts), self._runs.ending

    def _needs_us(self) -> bool:
        asking = self._replier is not None and self._replier.waiting
        return asking or bool(self._running) or self._runs.ending is not None

    async def _settle(self) -> None:
        await self._waiter.settle()
        while self._under_way and not self._hung and not self._needs_us():
            if await self._waiter.until(self._needs_us, self._patience()):
                await self._waiter.settle()
            elif self._answered:  # it has said all that it will, and only waits for more input
                self._under_way = False
                self._facts.append(trace.RunEnded(self._clock.now_ms()))
            elif self._lost_tool:
                self._hung = True
                self._clock.reach(self._clock.now_ms() + round(self._patience() * 1000))
                self._facts.append(trace.Hung(self._clock.now_ms()))
            else:  # the spec's hang is ten minutes long, and less is no evidence of one
                seconds = f"{self._patience():g} s"
                raise AbortedRun(f"the program did nothing for {seconds} (see --step-timeout)")
        if self._under_way and (ending := self._runs.ending) is not None:
            self._under_way = False
            if self._runs_made == 1 and not self.asked:
                raise Stalled(f"the program ended with {ending} before it asked the model")
            # An exit status says little: what counts is whether it got to the model's answer.
            self._facts.append(
                trace.RunEnded(self._clock.now_ms(), None if self._answered else ending)
            )

    def _patience(self) -> float:
        if self._answered and not self._host.program.service:
            return _TO_EXIT
        if self._lost_tool:
            return LOST_TOOL_PATIENCE + (self._host.program.tool_timeout or 0)
        return self._host.step_timeout * (BACK_OFF_FACTOR if self._model_failed else 1)

    # What the program does.

    def _on_model(self, asked: ModelRequest) -> None:
        """A request without our tools, or after the final answer, is for a title or the like."""
        if self._closed or self._answered or not self._toolbox.offered_in(asked.request):
            self.asked_aside.append(asked)
            asked.answer()
            return
        self.asked.append(asked)
        self._toolbox.address(asked.request)
        self._replier = Replier(asked, self._toolbox)
        shown = self._toolbox.shown(asked.request)
        self._facts.append(trace.ModelAsked(self._clock.now_ms(), shown))

    def _on_tool(self, request: ToolRequest | EffectRequest) -> None:
        known = None if self._closed else self._toolbox.attempt(request)
        if known is None:
            request.fail(400, "Invalid arguments: they do not fit the tool's schema.")
            return
        tool, arguments = known
        attempt = self._attempts = self._attempts + 1
        now = self._clock.now_ms()
        self._facts.append(trace.AttemptStarted(now, attempt, tool, arguments))
        self._running[attempt] = _HeldAttempt(tool, ref_of(arguments), request)
        self._clock.attempt_started(attempt)
        # An MCP server may answer either way, and clients fail differently when each is dropped.
        if isinstance(request, ToolRequest) and ref_of(arguments) % 2:
            request.open_stream()
        request.on_abandon = lambda: self._end_attempt(attempt, Outcome.CANCELLED)

    def _end_attempt(self, attempt: int, outcome: Outcome) -> None:
        self._facts.append(trace.AttemptEnded(self._clock.now_ms(), attempt, outcome))
        del self._running[attempt]
        self._clock.attempt_ended(attempt)
