"""Hands each step to the target's function for it, and records the answer."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

from harness_spec import JsonObject
from harness_spec._internal.task import Fact, Setup, Step, trace
from harness_spec.task import Task
from harnesscheck._core.errors import AbortedRun, AdapterError
from harnesscheck._core.part import Binding
from harnesscheck._core.values import copy_object, describe
from harnesscheck._sim.runtime import Runtime, open_runtime
from harnesscheck.task._port import Adapter, Reading, Toolkit


class TaskWorld:
    def __init__(self, target: Binding, setup: Setup, seed: int) -> None:
        self._runtime: Runtime[Fact] = open_runtime(target.clock, seed)
        toolkit: object = self._runtime.build(cast(Adapter, target.adapter))
        if not isinstance(toolkit, Toolkit):
            self.close()
            raise AdapterError(f"a task adapter returns a Toolkit, not {toolkit!r:.60}")
        self._toolkit = toolkit

    def step(self, step: Step) -> Sequence[Fact]:
        call = self._call_for(step)
        if call is None:
            return []
        try:
            result = self._runtime.call(call)
        except (AbortedRun, AdapterError):
            raise
        except Exception as error:
            return [trace.Raised(step, describe(error))]
        match step:
            case trace.Read(lines):
                return [trace.WasRead(lines, *_as_json(result))]
            case trace.Render(record):
                return [trace.Rendered(record, _text("render", result))]
            case trace.Process(rule, generation):
                return [trace.Processed(rule, generation, _text("post_process", result))]

    def close(self) -> None:
        self._runtime.close()

    def _call_for(self, step: Step) -> Callable[[], object] | None:
        toolkit = self._toolkit
        match step:
            case trace.Read(lines) if toolkit.read:
                return partial(
                    toolkit.read, b"".join(trace.bytes_of(line) + b"\n" for line in lines)
                )
            case trace.Render(record) if toolkit.render:
                return partial(toolkit.render, cast(Task, copy_object(record)))
            case trace.Process(rule, generation) if toolkit.post_process:
                return partial(toolkit.post_process, rule.value, generation)
        return None


def _text(function: str, result: object) -> str:
    if not isinstance(result, str):
        raise AdapterError(f"{function} must return a string, not {result!r:.60}")
    return str(result)


def _as_json(reading: object) -> tuple[tuple[JsonObject, ...], tuple[int, ...]]:
    if not isinstance(reading, Reading):
        raise AdapterError(f"read must return a Reading, not {reading!r:.60}")
    try:
        numbers = sorted(set(reading.bad_lines))
        # A target that accepts NaN must be able to say so, and a fact must stay strict JSON.
        text = json.dumps(list(reading.accepted), default=_mapping)
        records = json.loads(text, parse_constant=str)
    except RecursionError:
        raise AbortedRun("an accepted record is nested too deep to be recorded") from None
    except (TypeError, ValueError) as error:
        raise AdapterError(f"a Reading holds JSON values and line numbers: {error}") from None
    if not all(type(number) is int for number in numbers):
        raise AdapterError(f"bad_lines must hold line numbers, not {numbers!r:.60}")
    # A line that is no object may have been accepted as it is.
    return tuple(r if isinstance(r, dict) else {"": r} for r in records), tuple(numbers)


def _mapping(value: object) -> dict[object, object]:
    if not isinstance(value, Mapping):
        raise TypeError(f"got {value!r:.60}")
    return dict(value)
