"""What the suite hands a loop: its planner and its hooks. They do as they are armed, and record."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from string import ascii_lowercase
from typing import cast

from harness_spec import Json
from harness_spec._internal.loop import Act, Arm, Edit, trace
from harness_spec.loop import State, Topic
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Binding
from harnesscheck._core.values import as_json
from harnesscheck._inputs import exception
from harnesscheck._sim.runtime import Runtime
from harnesscheck.loop import _port as port
from harnesscheck.loop._names import REF, ToolNames

_NAMED = (Topic.BEFORE_STEP, Topic.AFTER_STEP, Topic.BEFORE_TOOL_CALL, Topic.AFTER_TOOL_CALL)
_NOTHING = Arm(None, Act.NOTHING)


class Runaway(BaseException):
    """Stops a loop that spins. It is no Exception, so that the loop does not contain it."""


class Acts:
    """The armed acts, and who takes which."""

    def __init__(self) -> None:
        self.armed: defaultdict[Topic | None, deque[Arm]] = defaultdict(deque)
        self._jammed: dict[Topic | None, Arm] = {}
        self._edited: str | None = None  # the call that the first subscriber has just edited

    def new_input(self) -> None:
        self._jammed.clear()
        self._edited = None

    def take(self, topic: Topic | None, subscriber: int = 0, name: str = "") -> Arm:
        armed, edited, self._edited = self.armed[topic], self._edited, None
        if subscriber > 0:
            reviews = name == edited and armed and armed[0].act is Act.REVIEW
            return armed.popleft() if reviews else _NOTHING
        if topic in self._jammed:
            return self._jammed[topic]
        arm = armed.popleft() if armed else _NOTHING
        if arm.act is Act.JAM:
            arm = self._jammed[topic] = replace(arm, act=Act.CRASH)
        if arm.act is Act.EDIT:
            self._edited = name
        return arm


class Fakes:
    def __init__(
        self,
        target: Binding,
        setup: trace.Setup,
        runtime: Runtime[trace.Fact],
        state: Callable[[], State],
    ) -> None:
        self._target, self._setup = target, setup
        self.tools = ToolNames(setup.tool, setup.twins)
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

    def _act(self, topic: Topic | None, subscriber: int = 0, name: str = "") -> Arm:
        self._uses += 1
        if self._uses > self._most_uses:
            raise Runaway("it kept calling its hooks or its planner, and never returned")
        return self.acts.take(topic, subscriber, name)

    def planner(self) -> list[port.Step]:
        arm = self._act(None)
        if arm.act is Act.STALL:
            time.sleep(trace.STALL_MS / 1000)
        if arm.act is Act.CRASH:
            now = self._runtime.now_ms
            self._runtime.record(trace.Planned(now, self._state(), None, arm.error))
            raise self._error(arm)
        sizes = self._plans.popleft() if self._plans else ()
        first, self._steps = self._steps + 1, self._steps + len(sizes)
        steps = tuple(_step(self._setup, number, size) for number, size in enumerate(sizes, first))
        self._runtime.record(trace.Planned(self._runtime.now_ms, self._state(), steps))
        return [port.Step(self._name(s.name), [self._lend(c) for c in s.calls]) for s in steps]

    def _error(self, arm: Arm) -> Exception:
        if arm.error is not None:
            return exception(arm.error, self._target)
        return RuntimeError(f"{arm.topic or 'the planner'} crashed")

    def _name(self, name: str) -> str:
        self._names.add(name)
        return name

    def _lend(self, call: trace.Call) -> port.Call:
        self.copies[call.name].append(arguments := snapshot(call.arguments))
        return port.Call(self.tools.shown(self._name(call.name)), arguments)

    def _hook(
        self,
        topic: Topic,
        subscriber: int,
        name: str = "",
        arguments: Json = None,
        message: str = "",
        value: Json = None,
    ) -> None:
        if topic is Topic.BEFORE_STEP:
            self.tools.begin_step(name)
        elif topic is Topic.BEFORE_TOOL_CALL:
            name = self.tools.of_call(name, arguments)
            if self._setup.twins and self.tools.step is None:
                # Without `before_step`, the twin after one that is stopped would be taken for it.
                self.acts.armed.clear()
        elif topic is Topic.AFTER_TOOL_CALL:
            name = self.tools.of_result(name, subscriber, value)
        arm = self._act(topic, subscriber, name)
        act, edited = arm.act, None
        if topic in _NAMED and not (name and isinstance(name, str) and name in self._names):
            self.misuse = AdapterError(f"{topic} needs its step's or tool's name, not {name!r:.60}")
            return
        if topic is Topic.BEFORE_TOOL_CALL:
            if not isinstance(arguments, dict):
                self.misuse = AdapterError(f"{topic} needs the call's arguments, as a dict")
                return
            self.copies[name].append(arguments)
            if act is Act.EDIT:
                _edit(arguments, arm.edit)
                edited = snapshot(arguments)
        name = name if topic in _NAMED else ""
        told = str(message) if topic is Topic.ON_ERROR else ""
        value = as_json(value) if topic is Topic.AFTER_TOOL_CALL else None
        fact = trace.Hooked(
            self._state(), topic, subscriber, name, act, edited, told, value, arm.error
        )
        self._runtime.record(fact)
        if act is Act.ABORT:
            raise port.HookAbort(trace.ABORT_REASON)
        if act is Act.REVIEW:
            raise port.HookReview("please check")
        if act is Act.CRASH:
            raise self._error(arm)


def _edit(arguments: dict[str, Json], edit: Edit) -> None:
    match edit, arguments.get("to"):
        case Edit.NESTED, dict() as payee:
            payee["name"] = "bob"
        case Edit.REMOVE, _:
            arguments.pop("to", None)
        case Edit.ADD, _:
            arguments["dry_run"] = False
        case _:
            arguments["amount"] = True if edit is Edit.RETYPE else 0


def _step(setup: trace.Setup, number: int, size: int) -> trace.PlannedStep:
    suffixes = ("", *ascii_lowercase[1:])[:size]
    amount = 1 if setup.twins else number
    arguments: dict[str, Json] = {"amount": amount, "to": {"name": "ann"}}
    if amount >= 4:  # not sooner, so that most counterexamples stay short
        arguments["shares"] = [0.25, 0.75]
    if setup.memo is not None:
        arguments["memo"] = setup.memo
    names = (f"pay{number}{suffix}" for suffix in suffixes)
    marked = setup.tool and (size > 1 or not setup.twins)
    calls = tuple(trace.Call(n, {**arguments, REF: n} if marked else arguments) for n in names)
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
