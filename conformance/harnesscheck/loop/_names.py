"""Lets a plan call one tool again and again, while the trace keeps a name for each call.

A loop that remembers an approval, an abort or a result by the tool's name is right as long as no
name comes twice. Here the calls "pay1" and "pay2" may both reach the loop as `refund`. Twins
in two steps have the same arguments too, so only the step that is under way tells them apart.
"""

from collections import defaultdict
from string import digits

from harness_spec._internal.loop import trace

REF = "ref"  # the argument that holds the call's own name


class ToolNames:
    """With no `tool`, every name is left as it is."""

    def __init__(self, tool: str, twins: bool = False) -> None:
        self._tool, self._twins = tool, twins
        self.step: str | None = None  # the number of the step that `before_step` last named
        self._planned: set[str] = set()
        self._succeeded: set[str] = set()
        self._latest: dict[str, str] = {}  # by name as shown: the last call that the loop took up
        # By that and subscriber: the calls of whose results it has yet to be told.
        self._untold: defaultdict[tuple[str, int], list[str]] = defaultdict(list)

    def shown(self, call: str) -> str:
        """The calls of a batch keep their letters, unless they are twins."""
        self._planned.add(call)
        letter = "" if self._twins else call.removeprefix("pay").lstrip(digits)
        return self._tool + letter if self._tool else call

    def begin_step(self, step: object) -> None:
        self.step = str(step).removeprefix("step")

    def of_call(self, shown: str, arguments: object) -> str:
        if not (self._tool and isinstance(shown, str)):
            return shown
        ref = arguments.get(REF) if isinstance(arguments, dict) else None
        if self._twins and ref is None:
            # For a loop that fires no `before_step`, it is the first that has not succeeded.
            ref = f"pay{self.step or len(self._succeeded) + 1}"
        if isinstance(ref, str) and ref in self._planned and self.shown(ref) == shown:
            self._latest[shown] = ref
        return self._latest.get(shown, shown)

    def succeeded(self, shown: str, call: str) -> None:
        self._succeeded.add(call)
        for subscriber in (0, 1):
            untold = self._untold[shown, subscriber]
            untold[:] = [*untold, call] if self._twins else [call]

    def of_result(self, shown: str, subscriber: int, value: object) -> str:
        """`after_tool_call` is told no arguments, and may come after the next call's hook."""
        if not (self._tool and isinstance(shown, str)):
            return shown
        if not (untold := self._untold[shown, subscriber]):
            return self._latest.get(shown, shown)
        call = next((one for one in untold if value == trace.value_for(one)), untold[0])
        untold.remove(call)
        return call
