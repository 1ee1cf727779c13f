"""Runs one piece of work under one key, by handing it to a dispatcher that has a key store."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from concurrent import futures
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

from harness_impl.dispatch import Dispatcher, Envelope, Ok, Tool, TransientError
from harness_spec import JsonObject
from harness_spec._json import canonical

_T = TypeVar("_T")

_NO_TIMEOUT = 1e9  # seconds; timing a tool out stays the job of whoever did it before


class OutcomeUnknown(Exception):
    """An earlier run under this key may have taken effect, so the tool was not run again."""


class NotRun(Exception):
    """The tool was not run: the store is out of reach, or the key is another call's."""


@dataclass(frozen=True, slots=True)
class Recalled:
    """The result of an earlier run, in the JSON form that the store keeps."""

    value: object


@dataclass(frozen=True)
class Once:
    key_store: str
    key_lifetime: float | None
    transient: tuple[type[BaseException], ...]
    scope: Callable[[], str] | None

    def __post_init__(self) -> None:
        # A bad setting fails here. And while one dispatcher lives, the store's connection does.
        idle = Dispatcher(key_store=self.key_store, key_lifetime=self.key_lifetime)
        object.__setattr__(self, "_idle", idle)

    def also_transient(self, *more: type[BaseException]) -> Self:
        return replace(self, transient=(*self.transient, *more))

    def key_of_call(self, tool: str, arguments: JsonObject, *ids: str) -> str:
        """Some providers number calls from zero in every reply, so the arguments count too."""
        scope = self.scope() if self.scope else ""
        digest = hashlib.sha256(canonical([scope, *ids, arguments]).encode()).hexdigest()
        return f"{tool}:{ids[-1]}:{digest[:24]}"

    async def run(
        self, tool: str, arguments: JsonObject, key: str, work: Callable[[], Awaitable[_T]]
    ) -> _T | Recalled:
        """What `work` returns or raises, untouched, if it is this caller who gets to run it."""
        ran = _Ran[_T]()

        async def handler(arguments: object) -> object:
            try:
                ran.results.append(await work())
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                # asyncio would let a SystemExit end the loop, with the outcome never recorded.
                ran.error = error
                kind = TransientError if isinstance(error, self.transient) else RuntimeError
                raise kind(type(error).__name__) from None
            return ran.results[0]

        dispatcher = Dispatcher(
            [Tool(tool, handler, True)],
            max_attempts=1,
            timeout=_NO_TIMEOUT,
            key_store=self.key_store,
            key_lifetime=self.key_lifetime,
        )
        return ran.outcome(await dispatcher.dispatch(tool, arguments, key=key))

    def run_blocking(
        self, tool: str, arguments: JsonObject, key: str, work: Callable[[], _T]
    ) -> _T | Recalled:
        """`work` stays in the caller's thread, which may own a connection or a transaction.

        The dispatcher gets a thread of its own, where it goes on telling the store that it lives.
        """
        go, done = futures.Future[None](), futures.Future[_T]()

        async def ask_the_caller() -> _T:
            go.set_result(None)
            await asyncio.wait([asyncio.wrap_future(finished)])
            return done.result()

        finished = futures.Future[None]()
        pool = futures.ThreadPoolExecutor(1, thread_name_prefix="guard")
        answer = pool.submit(asyncio.run, self.run(tool, arguments, key, ask_the_caller))
        pool.shutdown(wait=False)
        answer.add_done_callback(lambda answer: go.cancel())
        try:
            go.result()
        except futures.CancelledError:  # the dispatcher has answered without an attempt
            return answer.result()
        except BaseException:  # Ctrl-C while waiting: the attempt must not begin now
            go.cancel()
            finished.cancel()
            raise
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)
        finished.set_result(None)
        return answer.result()


class _Ran(Generic[_T]):
    """What this caller's own attempt came to, if it made one."""

    def __init__(self) -> None:
        self.results: list[_T] = []
        self.error: BaseException | None = None

    def outcome(self, envelope: Envelope) -> _T | Recalled:
        if self.error is not None:
            raise self.error
        if self.results:
            return self.results[0]
        if isinstance(envelope, Ok):
            return Recalled(envelope.result)
        raise (OutcomeUnknown if envelope.outcome_unknown else NotRun)(envelope.message)


def for_the_model(error: OutcomeUnknown | NotRun) -> str:
    """Raising would end the run, and its next resume would end in the same way."""
    if isinstance(error, NotRun):
        return f"This call was not run: {error}."
    return (
        "This call was started before, and may have taken effect. It was not run again. "
        "Do not repeat it: check whether it happened, or tell the user."
    )


def as_text(recalled: Recalled) -> str:
    value = recalled.value
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
