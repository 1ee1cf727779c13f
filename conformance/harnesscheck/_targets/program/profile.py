"""What is known of a program: its own settings, and what the first plain run saw."""

import math
from dataclasses import dataclass, field

from harness_spec import JsonObject
from harness_spec._internal.agent import HORIZON, trace
from harnesscheck._targets.program.calls import Example, Supply, examples_of, tools_of
from harnesscheck._targets.program.settings import Program

_ANY_AMOUNT = 10**9
_USUAL_TIMEOUT_MS = 5000  # the default of httpx, and the shortest among the agent frameworks


@dataclass(frozen=True)
class Profile:
    resumes: bool
    is_service: bool
    timeout_ms: int | None
    limits: trace.Limits
    denies: bool
    examples: tuple[Example, ...]  # of the user's own tools, if they are the ones judged
    # Learned in the first plain run.
    listed: tuple[JsonObject, ...] = field(default=(), hash=False)  # by the user's MCP server
    dialect: str = ""
    streams: bool = False
    breaks_arguments: bool = False  # they travel as text, so they can be cut or malformed
    interleaves: bool = False
    turns: int = HORIZON  # the model requests that a run allows, up to the spec's horizon
    echoing: frozenset[str] = frozenset()  # the user's tools that pass their backend's reply on

    @property
    def setup(self) -> trace.Setup:
        tools = tools_of(self.examples, self.denies)
        # The program's own policy is the guard. It goes by the tool, never by the amount.
        denied = tuple(tool.name for tool in tools if tool.needs_approval)
        guard = trace.Guard(_ANY_AMOUNT, -_ANY_AMOUNT, denied) if denied else None
        return trace.Setup(tools, self.limits, guard, timeout_ms=self.timeout_ms)

    @property
    def stall_ms(self) -> int | None:
        """How long a tool is left to hang. A backend's client often has a timeout that its user
        does not know of."""
        usual = _USUAL_TIMEOUT_MS if self.examples else None
        timeout = self.timeout_ms or usual
        return timeout and timeout + 500

    def supply(self, first: Example | None = None) -> Supply:
        ordered = sorted(self.examples, key=lambda example: example is not first)
        return Supply(ordered, self.denies)


def as_stated(program: Program) -> Profile:
    timeout, examples = program.tool_timeout, examples_of(program.tools)
    return Profile(
        bool(program.resume),
        program.service is not None,
        None if timeout is None else math.ceil(timeout * 1000),
        trace.Limits(program.max_tool_calls, program.max_model_requests),
        bool(program.denied_tools) or any(tool.needs_approval for tool in program.tools),
        examples,
    )
