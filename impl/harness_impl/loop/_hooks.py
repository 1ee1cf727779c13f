"""Hooks: the user's code, run at ten places in a session."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import TypeAlias

from harness_impl.loop._values import Call, FinalResult, Outcome, Plan, PullRequest
from harness_spec import Json
from harness_spec.loop import Topic


class HookAbort(Exception):
    """Raised in `before_tool_call` with a reason: skip this call, and go on."""


class HookReview(Exception):
    """Raised in `before_tool_call` with a reason: pause, and let the caller decide on this call."""


@dataclass(slots=True)
class Occasion:
    """What a hook is handed. Only edits of `call` before it runs and of `plan` have any effect."""

    topic: Topic
    step: str = ""  # "plan.step"
    call: Call | None = None  # before_tool_call, after_tool_call, on_error
    outcome: Outcome | None = None  # after_tool_call, on_error
    plan: Plan | None = None  # after_plan
    message: str = ""  # on_error
    pull: PullRequest | None = None  # on_pause, on_budget_exceeded
    result: FinalResult | None = None  # on_complete
    note: str = ""  # before_step, after_step: the step's

    def edit(self, arguments: Json) -> None:
        """In `before_tool_call`: request the call with these arguments."""
        if self.topic is not Topic.BEFORE_TOOL_CALL or self.call is None:
            raise ValueError(f"a call can be edited in before_tool_call, not in {self.topic}")
        self.call = replace(self.call, arguments=arguments)


Hook: TypeAlias = Callable[[Occasion], object]


class Hooks:
    def __init__(self) -> None:
        # Tuples, so that a hook that registers another does not change the round under way.
        self.on: dict[Topic, tuple[Hook, ...]] = dict.fromkeys(Topic, ())
        self.any = self.any_async = False

    def add(self, topic: str, hook: Hook) -> None:
        if topic not in self.on:
            raise ValueError(f"unknown hook topic {topic!r}; the topics are {', '.join(Topic)}")
        lazy = isgeneratorfunction(hook) or isasyncgenfunction(hook)
        if not callable(hook) or lazy:  # to call a generator runs none of its body
            raise TypeError(f"a hook must be a plain function or an async one, not {hook!r}")
        self.any = True
        self.any_async |= iscoroutinefunction(hook) or iscoroutinefunction(type(hook).__call__)
        self.on[Topic(topic)] += (hook,)


def describe(source: str, error: BaseException) -> str:
    try:
        return f"{source} raised {type(error).__name__}: {error}"
    except (Exception, SystemExit):  # its __str__ is the user's code too
        return f"{source} raised {type(error).__name__}"
