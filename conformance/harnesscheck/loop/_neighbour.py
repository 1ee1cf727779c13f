"""A second session from the same adapter, with no limits. Nothing that it does is recorded.

Whatever the two share, by a class attribute or a default argument, shows in what the first does.
"""

from contextlib import suppress
from typing import cast

from harness_spec.loop import Reason, Topic
from harnesscheck._core.part import Binding
from harnesscheck._sim.runtime import resolve
from harnesscheck.loop import _port as port


class SecondSession:
    def __init__(self, target: Binding) -> None:
        self._adapter = cast(port.Adapter, target.adapter)
        self._session: port.Session | None = None
        self._last: object = None

    async def go_on(self) -> None:
        """Give it one input, ahead of the first session's."""
        with suppress(Exception):  # an adapter that cannot make two is tested alone
            if self._session is None:
                hooks = [(topic.value, _ignore) for topic in Topic]
                setup = port.Setup(_plan, hooks, port.Limits(), _ignore, None)
                self._session = await resolve(lambda: self._adapter(setup))
            self._last = await resolve(self._input)

    def _input(self) -> object:
        session, last = cast(port.Session, self._session), self._last
        if isinstance(last, port.PullRequest) and last.reason == Reason.TOOL_CALL:
            return session.answer([port.Result(call, "another result") for call in last.calls])
        return last or session.run("pay other bills")


def _plan() -> list[port.Step]:
    return [port.Step(f"step{n}", [port.Call(f"pay{n}", {"amount": -n})]) for n in range(1, 7)]


def _ignore(*arguments: object, **keywords: object) -> None:
    pass
