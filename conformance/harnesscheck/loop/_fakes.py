"""What the suite hands a loop: its planner and its hooks. They do as they are armed, and record."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from string import ascii_lowercase
from typing import cast

from harness_spec import Json
from harness_spec._internal.loop import Act, trace
from harness_spec.loop import State, Topic
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.values import as_json
from harnesscheck._sim.runtime import Runtime
from harnesscheck.loop import _port as port

_NAMED = (Topic.BEFORE_STEP, Topic.AFTER_STEP, Topic.BEFORE_TOOL_CALL, Topic.AFTER_TOOL_CALL)


class Runaway(BaseException):
    """Stops a loop that spins. It is no Exception, so that the loop does not contain it."""


class Acts:
    """The armed acts, and who takes which."""

    def __init__(self) -> None:
        self.armed: defaultdict[Topic | None, deque[Act]] = defaultdict(deque)
        self._jammed: set[Topic | None] = set()
        self._edited: str | None = None  # the call that the first subscriber has just edited

    def new_input(self) -> None:
        self._jammed.clear()
        self._edited = None

    def take(self, topic: Topic | None, subscriber: int = 0, name: str = "") -> Act:
        armed, edited, self._edited = self.armed[topic], self._edited, None
        if subscriber > 0:
            reviews = name == edited and armed and armed[0] is Act.REVIEW
            return armed.popleft() if reviews else Act.NOTHING
        if topic in self._jammed:
            return Act.CRASH
        act = armed.popleft() if armed else Act.NOTHING
        if act is Act.JAM:
            self._jammed.add(topic)
            return Act.CRASH
        if act is Act.EDIT:
            self._edited = name
        return act


class Fakes:
    def __init__(
        self, setup: trace.Setup, runtime: Runtime[trace.Fact], state: Callable[[], State]
    ) -> None:
        self.acts = Acts()
        self.copies: defaultdict[str, list[Json]] = defaultdict(list)  # of each call's arguments
        self.misuse: AdapterError | None = None  # kept, since the loop would swallow it
        self._runtime, self._state = runtime, state
        self._plans = deque(setup.plans)
        self._names = {""}
        self._steps = self._uses = 0
        self._most_uses = 1000 + 50 * sum(len(plan) + sum(plan) for plan in setup.plans)
        self.hooks = [
            (topic.value, partial(self._hook, topic, subscriber))
            for subscriber in range(setup.subscribers)
            for topic in Topic
        ]

    def new_input(self) -> None:
        self._uses = 0
        self.acts.new_input()

    def _act(self, topic: Topic | None, subscriber: int = 0, name: str = "") -> Act:
        self._uses += 1
        if self._uses > self._most_uses:
            raise Runaway("it kept calling its hooks or its planner, and never returned")
        return self.acts.take(topic, subscriber, name)

    def planner(self) -> list[port.Step]:
        act = self._act(None)
        if act is Act.STALL:
            time.sleep(trace.STALL_MS / 1000)
        if act is Act.CRASH:
            self._runtime.record(trace.Planned(self._runtime.now_ms, self._state(), None))
            raise RuntimeError("the planner crashed")
        sizes = self._plans.popleft() if self._plans else ()
        first, self._steps = self._steps + 1, self._steps + len(sizes)
        steps = tuple(_step(number, size) for number, size in enumerate(sizes, first))
        self._runtime.record(trace.Planned(self._runtime.now_ms, self._state(), steps))
        return [port.Step(self._name(s.name), [self._lend(c) for c in s.calls]) for s in steps]

    def _name(self, name: str) -> str:
        self._names.add(name)
        return name

    def _lend(self, call: trace.Call) -> port.Call:
        self.copies[call.name].append(arguments := snapshot(call.arguments))
        return port.Call(self._name(call.name), arguments)

    def _hook(
        self,
        topic: Topic,
        subscriber: int,
        name: str = "",
        arguments: Json = None,
        message: str = "",
        value: Json = None,
    ) -> None:
        act, edited = self._act(topic, subscriber, name), None
        if topic in _NAMED and not (name and isinstance(name, str) and name in self._names):
            self.misuse = AdapterError(f"{topic} needs its step's or tool's name, not {name!r:.60}")
            return
        if topic is Topic.BEFORE_TOOL_CALL:
            if not isinstance(arguments, dict):
                self.misuse = AdapterError(f"{topic} needs the call's arguments, as a dict")
                return
            self.copies[name].append(arguments)
            if act is Act.EDIT:
                arguments["amount"] = 0
                edited = snapshot(arguments)
        name = name if topic in _NAMED else ""
        told = str(message) if topic is Topic.ON_ERROR else ""
        value = as_json(value) if topic is Topic.AFTER_TOOL_CALL else None
        fact = trace.Hooked(self._state(), topic, subscriber, name, act, edited, told, value)
        self._runtime.record(fact)
        if act is Act.ABORT:
            raise port.HookAbort(trace.ABORT_REASON)
        if act is Act.REVIEW:
            raise port.HookReview("please check")
        if act is Act.CRASH:
            raise RuntimeError(f"{topic} crashed")


def _step(number: int, size: int) -> trace.PlannedStep:
    suffixes = ("", *ascii_lowercase[1:])[:size]
    arguments: dict[str, Json] = {"amount": number, "to": {"name": "ann"}}
    if number >= 4:  # not sooner, so that most counterexamples stay short
        arguments["shares"] = [0.25, 0.75]
    calls = tuple(trace.Call(f"pay{number}{suffix}", arguments) for suffix in suffixes)
    return trace.PlannedStep(f"step{number}", calls)


_ENCODER = json.JSONEncoder()


def as_text(value: object) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise AdapterError(f"arguments and events must be JSON values: {error}") from None


def snapshot(value: object) -> Json:
    return cast(Json, json.loads(as_text(value)))


def scribble_on(value: Json) -> None:
    if isinstance(value, dict):
        for item in value.values():
            scribble_on(item)
        value["scribbled"] = True
    elif isinstance(value, list):
        value.append("scribbled")
