"""Exceptions that retry code is tempted to single out, none of which says that nothing happened.

Errors that do say so are left out, as retrying them is safe: a refused connection, a name that
does not resolve, a connect or pool timeout, a 429.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from harness_spec._internal import Chain, Failure
from harnesscheck._core.part import Binding

STANDARD = tuple(
    f"builtins.{name}"
    for name in (
        *("RuntimeError", "ConnectionResetError", "BrokenPipeError", "ConnectionError"),
        *("ConnectionAbortedError", "OSError", "TimeoutError", "PermissionError", "EOFError"),
        *("FileNotFoundError", "KeyError", "IndexError", "ValueError", "TypeError", "Exception"),
        *("AttributeError", "AssertionError", "NotImplementedError", "ZeroDivisionError"),
        *("RecursionError", "MemoryError"),
    )
)
# By the module that the target must have imported. Each may follow a request that was carried out.
LIBRARIES: Mapping[str, tuple[str, ...]] = {
    "httpx": ("ReadTimeout", "WriteTimeout", "ReadError", "RemoteProtocolError", "HTTPStatusError"),
    "requests": ("ReadTimeout", "ConnectionError", "HTTPError", "JSONDecodeError"),
    "aiohttp": (
        *("ServerDisconnectedError", "ServerTimeoutError", "ClientOSError", "ClientPayloadError"),
        "ClientResponseError",
    ),
    "json": ("JSONDecodeError",),
}
NOTHING_WAS_SENT = frozenset(
    {
        *("ConnectionRefusedError", "gaierror", "ConnectError", "ConnectTimeout", "PoolTimeout"),
        *("ClientConnectorError", "ConnectionTimeoutError", "NewConnectionError", "RateLimitError"),
    }
)
MESSAGES = (
    "it broke",
    None,
    "",
    "timeout",
    "Request timed out",
    "transient error, temporarily unavailable: try again, retry later",
    "503 Service Unavailable",
    "connection reset by peer",
    "not found",
    "invalid arguments: schema validation failed",
    "budget exceeded",
    "cancelled",
    "échec 支付 {0} %s\nsecond line",
    "x" * 5000,
)
_BAD_GATEWAY = 502


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def is_timeout(failure: Failure) -> bool:
    """Whether a target may fairly take it for a timeout, by its class. A message is no reason."""
    kind = _find(failure.name)
    names = (failure.name.rpartition(".")[2], *(base.__name__ for base in kind.__mro__))
    return any(word in name for name in names for word in ("Timeout", "TimedOut", "Deadline"))


def exception(failure: Failure, target: Binding, *, transient: bool = False) -> Exception:
    """The exception itself. It is one of the target's transient errors exactly if `transient`."""
    if transient:
        kind = type(failure.name, (target.transient,), {}) if failure.name else target.transient
        error: Exception = kind(failure.message or "")
        second: Exception = ConnectionRefusedError("nobody is listening")
    else:
        error, second = _make(_unsafe(_find(failure.name), target), failure), target.transient("")
    match failure.chain:
        case Chain.CAUSE:
            error.__cause__ = second
        case Chain.CONTEXT:
            error.__context__ = second
        case Chain.GROUP if not transient:
            return ExceptionGroup("several things went wrong", [second, error])
    return error


def plainer_failures(failure: Failure | None) -> Iterator[Failure | None]:
    """For the shrinker, so that what is left of an exception is what the target went by."""
    if failure is not None:
        yield None
        yield replace(failure, chain=Chain.ALONE)
        yield replace(failure, message=MESSAGES[0])
        if "." in failure.name and not is_timeout(failure):
            yield replace(failure, name=STANDARD[0])


def _find(name: str) -> type[Exception]:
    """Imports nothing, as the name may come from a file. An unknown class gets a stand-in."""
    parts = name.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        found: object = sys.modules.get(".".join(parts[:cut]))
        for attribute in parts[cut:]:
            found = getattr(found, attribute, None)
        if isinstance(found, type) and issubclass(found, Exception):
            return found
    return type(parts[-1] or "Crash", (Exception,), {})


def _unsafe(kind: type[Exception], target: Binding) -> type[Exception]:
    promises = issubclass(kind, (target.transient, *target.also_transient))
    if promises and not issubclass(kind, target.may_have_committed):
        return type("Crash", (Exception,), {})
    return kind


def _make(kind: type[Exception], failure: Failure) -> Exception:
    arguments = () if failure.message is None else (failure.message,)
    for attempt in _constructors(kind, failure.message or ""):
        with suppress(Exception):  # a class may want any arguments, and its text may need them
            error = attempt() if arguments or kind.__module__ != "builtins" else kind()
            str(error), repr(error)
            return error
    return RuntimeError(*arguments)


def _constructors(kind: type[Exception], text: str) -> Iterator[Callable[[], Exception]]:
    build: Callable[..., Exception] = kind
    library = sys.modules.get(kind.__module__.partition(".")[0])
    match getattr(library, "__name__", ""), kind.__name__:
        case "httpx", "HTTPStatusError" if library:
            request = library.Request("POST", "http://localhost/")
            response = library.Response(_BAD_GATEWAY, request=request)
            yield lambda: build(text, request=request, response=response)
        case "requests", "HTTPError" if library:
            response = library.Response()
            response.status_code = _BAD_GATEWAY
            yield lambda: build(text, response=response)
        case "aiohttp", "ClientResponseError" if library:
            info = library.RequestInfo("http://localhost/", "POST", {}, "http://localhost/")
            yield lambda: build(info, (), status=_BAD_GATEWAY, message=text)
        case _, "JSONDecodeError":
            yield lambda: build(text, "", 0)
    yield from (lambda: build(text), build, lambda: build(_BAD_GATEWAY, text))
    yield lambda: build(text, _BAD_GATEWAY)
