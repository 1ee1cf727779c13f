"""Lets a plan call one tool again and again, while the trace keeps a name for each call.

A loop that remembers an approval, an abort or a result by the tool's name is right as long as no
name comes twice. Here the calls "pay1" and "pay2" may both reach the loop as `refund`. Twins
have the same arguments too, so only the step that is under way tells them apart.
"""

from string import digits

REF = "ref"  # the argument that holds the call's own name


class ToolNames:
    """With no `tool`, every name is left as it is."""

    def __init__(self, tool: str, twins: bool = False) -> None:
        self._tool, self._twins = tool, twins
        self._step: str | None = None  # the number of the step that `before_step` last named
        self._planned: set[str] = set()
        self._succeeded: set[str] = set()
        self._latest: dict[str, str] = {}  # by name as shown: the last call that the loop took up
        self._untold: dict[tuple[str, int], str] = {}  # by that and subscriber: a result's call

    def shown(self, call: str) -> str:
        """The calls of one batch keep their letters, so that their results can be told apart."""
        self._planned.add(call)
        return self._tool + call.removeprefix("pay").lstrip(digits) if self._tool else call

    def begin_step(self, step: object) -> None:
        self._step = str(step).removeprefix("step")

    def of_call(self, shown: str, arguments: object) -> str:
        if not (self._tool and isinstance(shown, str)):
            return shown
        ref = arguments.get(REF) if isinstance(arguments, dict) else None
        if self._twins:
            # For a loop that fires no `before_step`, it is the first that has not succeeded.
            number = self._step or len(self._succeeded) + 1
            ref = f"pay{number}{shown.removeprefix(self._tool)}"
        if isinstance(ref, str) and ref in self._planned and self.shown(ref) == shown:
            self._latest[shown] = ref
        return self._latest.get(shown, shown)

    def succeeded(self, shown: str, call: str) -> None:
        self._succeeded.add(call)
        self._untold.update({(shown, 0): call, (shown, 1): call})

    def of_result(self, shown: str, subscriber: int) -> str:
        """`after_tool_call` is told no arguments, and may come after the next call's hook."""
        if not (self._tool and isinstance(shown, str)):
            return shown
        return self._untold.pop((shown, subscriber), None) or self._latest.get(shown, shown)
