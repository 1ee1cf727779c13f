"""The joined harness on virtual time, with a planner, hooks and tools that the machine controls.

Each call has a number `n` of its own, and its `hook` argument says what the hooks do with it.
"""

import asyncio
from collections import defaultdict
from dataclasses import replace

from harness_impl import Harness, HookAbort, HookReview, Tool, TransientError, current_attempt
from harness_impl.gate import CustomGate
from harness_spec.dispatch import CODES
from harness_spec.dispatch import _trace as trace
from harness_spec.dispatch._trace import Ending, Manner
from harnesscheck._sim.runtime import VirtualRuntime
from stateful_tests.joined.monitors import Handlers

TIMEOUT_MS = 3000
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}
TOOLS = (
    trace.ToolSpec("pay", SCHEMA),
    trace.ToolSpec("read", SCHEMA, idempotent=True),
    trace.ToolSpec("wire", SCHEMA, manner=Manner.STUBBORN),
)
_ERRORS = {
    Ending.TRANSIENT: TransientError,
    Ending.CRASHES: KeyError,
    Ending.OWN_TIMEOUT: TimeoutError,
}


class Truth:
    """What really happened, through every restart."""

    def __init__(self):
        self.entries = defaultdict(list)  # by key: (tool, arguments) of each entry into a handler
        self.endings = defaultdict(list)  # by key
        self.outputs = {}  # by key
        self.history = ()  # as the planner was last shown it
        self.lives = []  # each process's dispatch facts
        self.handlers = Handlers({t.name for t in TOOLS if not t.idempotent}, TIMEOUT_MS)


class Process:
    """One life of the harness, from its start or restore until it is dropped."""

    def __init__(self, make, policy, log, truth):
        self.runtime, self.truth = VirtualRuntime(seed=0), truth
        self.facts, self.waiting, self.request, self.run = [], [], None, None
        self._submitted, self._answered, self._attempts = {}, set(), 0
        truth.lives.append(self.facts)
        tools = [Tool(t.name, self._handle, t.schema, idempotent=t.idempotent) for t in TOOLS]
        policy = replace(policy, gates=[*policy.gates, CustomGate("last", self._passed)])
        try:
            self.harness: Harness = self.runtime.call(
                lambda: make(self._plan, tools, policy, log=log)
            )
        except BaseException:
            self.runtime.close()
            raise
        self.harness.on("before_tool_call", self._before)
        self.harness.on("after_tool_call", self._after)

    def start(self, coroutine):
        self.run = self.runtime.spawn(coroutine)

    def settle(self, ms=0):
        self.runtime.advance(ms)
        self._note(trace.Idle)
        if self.request is not None and self.request.done():
            self.request = None
        if self.run is not None and self.run.done():
            run, self.run = self.run, None
            if not run.cancelled():
                run.result()

    def cancel(self):
        self.abandon_calls()
        self.run.cancel()

    def abandon_calls(self):
        for n in sorted(self._submitted.keys() - self._answered):
            self._answered.add(n)
            self._note(trace.Cancelled, n)

    def drop(self):
        """Nothing that it does while it is torn down counts."""
        self.abandon_calls()
        started = {fact.attempt for fact in self.facts if isinstance(fact, trace.Started)}
        exited = {fact.attempt for fact in self.facts if isinstance(fact, trace.Exited)}
        for attempt in sorted(started - exited):
            self._note(trace.Exited, attempt, Ending.CANCELLED)
        self.truth.handlers.power_cut(self.runtime.now_ms)
        self.facts, self.truth = [], Truth()
        self.runtime.close()

    def _note(self, kind, *fields):
        self.facts.append(kind(self.runtime.now_ms, *fields))

    async def _plan(self, request):
        self.truth.history = request.history
        self.request = self.runtime.loop.create_future()
        return await self.request

    def _before(self, occasion):
        arguments = occasion.call.arguments
        match arguments["hook"]:
            case "abort":
                raise HookAbort("not today")
            case "review":
                raise HookReview("a large payment")
            case "crash":
                raise RuntimeError("the guard is down")
            case "redirect":
                occasion.edit({**arguments, "to": "mallory"})

    def _passed(self, call, ledger):
        """The last gate: what it sees goes on to the dispatcher."""
        n = call.arguments["n"]
        self._submitted[n] = 0
        self._note(
            trace.Submitted, n, call.tool, {"n": n}, None, isinstance(call.arguments["to"], str)
        )

    def _after(self, occasion):
        outcome, n = occasion.outcome, occasion.call.arguments["n"]
        if n in self._submitted and n not in self._answered:
            self._answered.add(n)
            code = CODES.get(outcome.error)  # an outcome has none of its own
            self._note(trace.Answered, n, outcome.error, self._submitted[n], None, code)
        if occasion.call.arguments["hook"] == "crash after":
            raise RuntimeError("the audit trail is full")

    async def _handle(self, arguments):
        tool, key, _ = current_attempt()
        self.truth.entries[key].append((tool, arguments))
        # The attempts of a call that an earlier process admitted are left to the log's audit.
        note = self._note if arguments["n"] in self._submitted else lambda *fact: None
        if arguments["n"] in self._submitted:
            self._submitted[arguments["n"]] += 1
        self._attempts += 1
        number, order = self._attempts, self.runtime.loop.create_future()
        note(trace.Started, number, tool, {"n": arguments["n"]})
        attempt = self.truth.handlers.started(self.runtime.now_ms, tool, arguments["n"])
        self.waiting.append(order)
        ending, words = Ending.CANCELLED, 0
        try:
            ending, words = await self._obey(order, tool, lambda: note(trace.Interrupted, number))
        finally:
            self.waiting.remove(order)
            self.truth.endings[key].append(ending)
            self.truth.handlers.exited(self.runtime.now_ms, attempt, ending)
            note(trace.Exited, number, ending)
        if ending in _ERRORS:
            raise _ERRORS[ending]("failed")
        self.truth.outputs[key] = f"<{arguments['n']}>" + "word" * words
        return self.truth.outputs[key]

    async def _obey(self, order, tool, interrupted):
        while True:
            try:
                return await asyncio.shield(order)
            except asyncio.CancelledError:
                interrupted()
                if tool != "wire" or self.runtime.closing:
                    raise
                interrupted = list
