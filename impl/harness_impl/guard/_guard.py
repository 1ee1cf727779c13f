"""`Guard` itself. A framework is imported only when its method is called."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from harness_impl.dispatch import TransientError
from harness_impl.guard._functions import guarded
from harness_impl.guard._once import Once

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from pydantic_ai.capabilities import AbstractCapability

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Guard:
    """Keeps, in `key_store`, which calls have started and how they ended.

    `transient` lists the exceptions that promise that nothing was committed: after one, the call
    may run again. `scope` names the current conversation, for providers whose call ids repeat.
    """

    def __init__(
        self,
        key_store: str,
        *,
        key_lifetime: float | None = None,
        transient: Iterable[type[Exception]] = (),
        scope: Callable[[], str] | None = None,
    ) -> None:
        if not isinstance(key_store, str):
            raise TypeError(
                f'key_store must be a URL such as "sqlite:///keys.db", not {key_store!r}'
            )
        self._once = Once(key_store, key_lifetime, (TransientError, *transient), scope)

    def once(
        self, key: Callable[..., object], *, name: str | None = None
    ) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
        """Decorates a function, sync or async. `key` takes some of its parameters, by name."""
        return lambda function: guarded(self._once, function, key, name)

    def langchain(
        self, tools: Iterable["BaseTool | Callable[..., object]"], idempotent: Collection[str] = ()
    ) -> list["BaseTool"]:
        """Copies of the tools, for `create_agent` or a `ToolNode`."""
        from harness_impl.guard._langchain import guarded_tools

        return guarded_tools(self._once, tools, idempotent)

    langgraph = langchain

    def pydantic_ai(self, idempotent: Collection[str] = ()) -> "AbstractCapability[object]":
        """A capability that guards every tool of its agent. List it last."""
        from harness_impl.guard._pydantic_ai import GuardCapability

        return GuardCapability(self._once, idempotent)

    def openai_agents(self, tools: Iterable[_T], idempotent: Collection[str] = ()) -> list[_T]:
        """Copies of the function tools. Hosted tools run at the provider, and stay as they are."""
        from harness_impl.guard._openai_agents import guarded_tool

        return [guarded_tool(self._once, tool, idempotent) for tool in tools]
