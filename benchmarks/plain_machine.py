"""The baseline of `search` and `first-bug`: a stateful test, written the way Hypothesis teaches.

It gets every advantage that a careful author would give it: virtual time, two keys, one or two
slots, rules that are offered only when they can act, and an invariant that flags a second run
as it starts. It takes from the suite only the port's values, so that it can test the same code.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Mapping

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from harness_spec.dispatch import TransientError
from harnesscheck.dispatch import Adapter, Call, Dispatch, Envelope, Setup, Tool

SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
TIMEOUT, ATTEMPTS = 1.0, 2


class SecondRun(AssertionError):
    """The duplicate-key race."""


class VirtualTime(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector, self._now, self._until = self, 0.0, 0.0

    def run_for(self, seconds: float) -> None:
        self._until = self._now + seconds
        self.run_forever()

    def select(self, timeout: float | None) -> None:
        if timeout is None or self._now + timeout > self._until:
            self._now = self._until
            self.stop()
        else:
            self._now += timeout

    def time(self) -> float:
        return self._now

    def _process_events(self, events: None) -> None:
        pass


class Machine(RuleBasedStateMachine):
    adapter = None
    steps = 0

    def __init__(self) -> None:
        super().__init__()
        self.loop = VirtualTime()
        self.calls = []  # the task of each
        self.running = []  # a future for each handler, with which a rule ends it
        self.entries = Counter()  # by amount, which tells one payment from another
        self.charged = set()  # amounts whose charge has begun, and has not been declined
        self.twice = False

    @initialize(slots=st.integers(1, 2))
    def build(self, slots: int) -> None:
        async def make() -> Dispatch | Awaitable[Dispatch]:
            tools = (self.tool("charge", False), self.tool("read", True))
            return type(self).adapter(Setup(tools, ATTEMPTS, TIMEOUT, slots, 3600, None, None))

        self.slots, self.dispatch = slots, self.loop.run_until_complete(make())

    def tool(self, name: str, idempotent: bool) -> Tool:
        async def handler(arguments: Mapping[str, int]) -> str:
            amount, ending = arguments["amount"], self.loop.create_future()
            self.entries[amount] += 1
            if not idempotent:
                self.twice |= amount in self.charged
                self.charged.add(amount)
            self.running.append(ending)
            try:
                return await ending
            except TransientError:
                self.charged.discard(amount)
                raise
            finally:
                self.running.remove(ending)

        return Tool(name, SCHEMA, idempotent, TIMEOUT, handler, False, handler)

    def settle(self, seconds: float = 0.0) -> None:
        type(self).steps += 1
        self.loop.run_for(seconds)

    def waiting(self) -> list[asyncio.Task[Envelope]]:
        return [call for call in self.calls if not call.done()]

    @rule(tool=st.sampled_from(["charge", "read"]), key=st.sampled_from([None, "a", "b"]))
    def submit(self, tool: str, key: str | None) -> None:
        amount = -1 - len(self.calls) if key is None else ord(key) * 2 + (tool == "read")
        call = Call(tool, {"amount": amount}, key and f"{tool}/{key}")
        self.calls.append(self.loop.create_task(self.dispatch(call)))
        self.settle()

    @precondition(lambda self: self.running)
    @rule(which=st.integers(0, 1), error=st.sampled_from([None, TransientError, RuntimeError]))
    def finish(self, which: int, error: type[Exception] | None) -> None:
        ending = self.running[which % len(self.running)]
        ending.set_result("done") if error is None else ending.set_exception(error())
        self.settle()

    @precondition(waiting)
    @rule(which=st.integers(0, 1))
    def cancel(self, which: int) -> None:
        waiting = self.waiting()
        waiting[which % len(waiting)].cancel()
        self.settle()

    @rule(seconds=st.sampled_from([0.2, 1.1]))
    def advance(self, seconds: float) -> None:
        self.settle(seconds)

    @invariant()
    def a_key_charges_once(self) -> None:
        if self.twice:
            raise SecondRun

    @invariant()
    def limits_hold(self) -> None:
        assert len(self.running) <= self.slots
        assert all(count <= ATTEMPTS for amount, count in self.entries.items() if amount < 0)

    def teardown(self) -> None:
        self.loop.run_for(600)
        hung = self.waiting()
        self.loop.close()
        assert not hung


def search(adapter: Adapter, seed: int, examples: int) -> int:
    """The steps taken. If it finds the race, it shrinks it and raises SecondRun."""
    machine = type("Machine", (Machine,), {"adapter": staticmethod(adapter)})
    phases = [hypothesis.Phase.generate, hypothesis.Phase.shrink]  # `explain` would only slow it
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        phases=phases,
        report_multiple_bugs=False,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=settings)
    return machine.steps
