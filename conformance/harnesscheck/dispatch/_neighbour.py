"""A second dispatcher from the same adapter. Nothing that it does is recorded.

Its tools have the same names, other handlers and the opposite idempotence. So whatever the
two share, by a class attribute or a default argument, shows in what the first one does.
"""

from contextlib import suppress
from dataclasses import replace
from typing import cast

from harness_spec import Json
from harness_spec._internal.dispatch import Fact, Submit
from harnesscheck._core.part import Binding
from harnesscheck._core.values import copy_object
from harnesscheck._sim.runtime import Runtime, resolve
from harnesscheck.dispatch._port import Adapter, Call, Dispatch, Setup


class SecondDispatcher:
    def __init__(self, runtime: Runtime[Fact], target: Binding, first: Setup) -> None:
        self._runtime = runtime
        self._shares_keys = "durable-keys" in target.features  # as it is meant to
        self._dispatch: Dispatch | None = None
        tools = tuple(
            replace(t, idempotent=not t.idempotent, handler=_answer, blocking_handler=_answer_now)
            for t in first.tools
        )
        other = replace(first, tools=tools)
        with suppress(Exception):  # an adapter that cannot make two is tested alone
            self._dispatch = runtime.call(lambda: cast(Adapter, target.adapter)(other))

    def imitate(self, step: Submit) -> None:
        """Make the same call, just ahead of the first dispatcher."""
        key = None if self._shares_keys else step.key
        self._runtime.spawn(self._call(Call(step.tool, copy_object(step.arguments), key)))

    async def _call(self, call: Call) -> None:
        if (dispatch := self._dispatch) is not None:
            with suppress(Exception):
                await resolve(lambda: dispatch(call))


def _answer_now(*arguments: object, **keywords: object) -> Json:
    return "the other dispatcher's result"


async def _answer(*arguments: object, **keywords: object) -> Json:
    return _answer_now()
