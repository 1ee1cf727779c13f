"""The session's state machine, as plain data.

A session is in one of six states. IDLE stands for two situations, fresh and paused, which
`paused_in` tells apart: it names the state that a paused session will go back to. The reference's
machine, the judge's idea of a legal move and the diagram in the docs are all built from `TABLE`.
"""

from enum import StrEnum
from typing import NamedTuple

from harness_spec._contracts import ensure, implies, require


class State(StrEnum):
    IDLE = "IDLE"
    PLANNING = "PLANNING"
    EXECUTING = "EXECUTING"
    AWAITING_TOOL = "AWAITING_TOOL"
    REFLECTING = "REFLECTING"
    DONE = "DONE"


class Trigger(StrEnum):
    RUN = "run"
    COMMIT = "commit"
    NO_PLAN = "no_plan"
    REQUEST = "request"
    SKIP = "skip"
    ANSWER = "answer"
    NEXT = "next"
    REPLAN = "replan"
    FINISH = "finish"
    PAUSE = "pause"
    RESUME = "resume"
    CLOSE = "close"


class Row(NamedTuple):
    sources: tuple[State, ...]
    trigger: Trigger
    targets: tuple[State, ...]  # several only for RESUME, where `paused_in` picks one
    when: str


IDLE, PLANNING, EXECUTING = State.IDLE, State.PLANNING, State.EXECUTING
AWAITING_TOOL, REFLECTING, DONE = State.AWAITING_TOOL, State.REFLECTING, State.DONE

# The states in which the loop has control. In the other three the caller has it.
WORKING = (PLANNING, EXECUTING, REFLECTING)

TABLE = (
    Row((IDLE,), Trigger.RUN, (PLANNING,), "`run(goal)` on a fresh session"),
    Row((PLANNING,), Trigger.COMMIT, (EXECUTING,), "a plan is committed"),
    Row((PLANNING,), Trigger.NO_PLAN, (DONE,), "the plan is empty"),
    Row((EXECUTING,), Trigger.REQUEST, (AWAITING_TOOL,), "the step needs a tool"),
    Row((EXECUTING,), Trigger.SKIP, (REFLECTING,), "it needs none, or its call was aborted"),
    Row((AWAITING_TOOL,), Trigger.ANSWER, (REFLECTING,), "`resume` with the result or error"),
    Row((REFLECTING,), Trigger.NEXT, (EXECUTING,), "the next step, or the rest of a batch"),
    Row((REFLECTING,), Trigger.REPLAN, (PLANNING,), "the loop plans again"),
    Row((REFLECTING,), Trigger.FINISH, (DONE,), "the goal is met"),
    Row(
        WORKING,
        Trigger.PAUSE,
        (IDLE,),
        "a budget is spent; review, a run of refusals, or a crashed hook or planner needs the "
        "caller",
    ),
    Row((IDLE,), Trigger.RESUME, WORKING, "`resume` on a paused session: back to where it paused"),
    Row((IDLE, *WORKING, AWAITING_TOOL), Trigger.CLOSE, (DONE,), "`close`, by the caller alone"),
)


@require(lambda state, paused_in: paused_in is None or (state is IDLE and paused_in in WORKING))
@ensure(lambda state, result: implies(state is DONE, result is None))
@ensure(lambda state, result: result is not state)
@ensure(
    lambda state, trigger, result: (
        (result is AWAITING_TOOL) == (state is EXECUTING and trigger is Trigger.REQUEST)
    )
)
@ensure(
    lambda state, trigger, result: (
        (result is IDLE) == (state in WORKING and trigger is Trigger.PAUSE)
    )
)
@ensure(lambda paused_in, result: implies(paused_in is not None, result in (paused_in, DONE, None)))
@ensure(
    lambda state, trigger, result: implies(
        trigger is Trigger.CLOSE and state is not DONE, result is DONE
    )
)
def next_state(state: State, trigger: Trigger, paused_in: State | None) -> State | None:
    """Where `trigger` leads from `state`, or None if the table has no such move."""
    for row in TABLE:
        if row.trigger is trigger and state in row.sources:
            if trigger is Trigger.RESUME:
                return paused_in
            if trigger is Trigger.RUN and paused_in is not None:
                return None
            return row.targets[0]
    return None


def markdown() -> str:
    rows = (f"| {', '.join(r.sources)} | {', '.join(r.targets)} | {r.when} |" for r in TABLE)
    return "\n".join(("| from | to | when |", "|---|---|---|", *rows))


def mermaid() -> str:
    """The table as a Mermaid state diagram, with one arrow for each pair of states."""
    arrows: dict[tuple[State, State], list[str]] = {}
    for row in TABLE:
        for source in row.sources:
            for target in row.targets:
                arrows.setdefault((source, target), []).append(row.trigger)
    lines = (f"    {a} --> {b}: {', '.join(labels)}" for (a, b), labels in arrows.items())
    return "\n".join(("stateDiagram-v2", f"    [*] --> {IDLE}", *lines, f"    {DONE} --> [*]"))
