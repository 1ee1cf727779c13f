"""Where in its plan the loop has certainly got to, and what certainly remains. It judges nothing.

A step with no call is *silent*: only its hooks can show that it ran.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from harness_spec._json import Json
from harness_spec.loop._trace import Hooked, PlannedStep

# ABORTED is by a hook's choice, BLOCKED by its exception, and REJECTED by a reviewer.
Status = Enum("Status", "WAITING IN_REVIEW REQUESTED ANSWERED ABORTED BLOCKED REJECTED")
OPEN = (Status.WAITING, Status.IN_REVIEW, Status.REQUESTED)


@dataclass(slots=True)
class PlannedCall:
    step: int
    arguments: Json
    status: Status = Status.WAITING
    hooked: bool = False
    edit: Hooked | None = None
    edit_binds: bool = False  # not once the hook has been asked again and has left the call alone
    asker: int | None = None  # the subscriber whose request for a review has had no pause yet
    approved: bool = False
    approved_for: int | None = None  # the subscriber whose request the approval certainly answered
    succeeded: bool = False
    value: Json = None  # its result, where the scenario chose one


class Cursor:
    def __init__(self, steps: Sequence[PlannedStep] | None, hooks_seen: bool) -> None:
        self.planned, self.steps = steps is not None, steps or ()  # None: the planner gave no plan
        self.index = {step.name: i for i, step in enumerate(self.steps)}
        self.calls = {
            c.name: PlannedCall(i, c.arguments) for i, s in enumerate(self.steps) for c in s.calls
        }
        self.at = -1  # the last step that has certainly started
        self.in_step = self.ended = False  # the loop is still in that step; its after_step fired
        self.failed = False  # in that step, a tool failed or a reviewer said no
        self.announced: set[str] = set()  # steps whose before_step has fired
        self.excused: set[str] = set()  # steps whose before_step raised
        self._hooks_seen = hooks_seen

    def current(self, *statuses: Status) -> list[str]:
        calls = self.steps[self.at].calls if self.in_step else ()
        return [call.name for call in calls if self.calls[call.name].status in statuses]

    def ahead(self) -> Iterator[PlannedStep]:
        return (self.steps[index] for index in range(self.at + 1, len(self.steps)))

    def troubled(self) -> bool:
        return self.failed or bool(self.current(Status.ABORTED, Status.BLOCKED))

    def is_silent(self, name: str | None) -> bool:
        return name in self.index and not self.steps[self.index[name]].calls

    def may_have_run(self, step: PlannedStep) -> bool:
        if step.calls or step.name in self.excused:
            return False
        return step.name in self.announced or not self._hooks_seen

    def undone(self) -> str | None:
        """The first piece of work that certainly remains."""
        if not self.planned:
            return "the planning"
        if left := self.current(*OPEN):
            return left[0]
        names = (step.name for step in self.ahead() if not self.may_have_run(step))
        return next((name for name in names if name not in self.excused), None)

    def next_work(self) -> tuple[int, int]:
        """The most steps and calls that the loop may want room for before it goes on."""
        if left := self.current(Status.WAITING):
            return 1, len(left)
        for steps, step in enumerate(self.ahead(), 1):
            if not self.may_have_run(step):
                return steps, max(len(step.calls), 1)
        return len(self.steps) - self.at, 1
