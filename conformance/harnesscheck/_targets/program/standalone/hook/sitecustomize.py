"""Replaces the user's effectful functions with calls to the suite's stand-in backend.

Python imports this at start-up, because the suite puts its folder on PYTHONPATH. It waits for each
module named in HARNESSCHECK_PATCH to be imported, and then swaps the function's code, not its
name. So a reference taken earlier, as by a decorator or a table of tools, cannot reach the real
effect, and a decorator that retries stays in place to be judged.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Mapping, Sequence
from types import FunctionType, ModuleType
from urllib.parse import quote, urlsplit

_SETTINGS = json.loads(os.environ["HARNESSCHECK_PATCH"])
_ERRORS = {b"503": ConnectionRefusedError, b"504": TimeoutError}


def _request(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
    arguments = _signatures[name].bind(*args, **kwargs).arguments
    given = {key: value for key, value in arguments.items() if key not in ("self", "cls")}
    key = given.get("idempotency_key") or kwargs.get("idempotency_key") or ""
    body = json.dumps(given, default=str, skipkeys=True)
    path = f"{urlsplit(_SETTINGS['url']).path}/patched/{quote(name)}"
    head = f"POST {path} HTTP/1.0\r\nIdempotency-Key: {quote(str(key))}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def _result(response: bytes) -> object:
    head, _, body = response.partition(b"\r\n\r\n")
    if not body:
        raise ConnectionResetError("the connection was lost")
    status, answer = head.split()[1], json.loads(body)
    if status != b"200":
        raise _ERRORS.get(status, RuntimeError)(answer["error"]["message"])
    return answer


def call(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    import socket

    request = _request(name, args, kwargs)
    with socket.create_connection(("127.0.0.1", urlsplit(_SETTINGS["url"]).port)) as connection:
        connection.sendall(request)
        return _result(b"".join(iter(lambda: connection.recv(65536), b"")))


async def call_async(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    import asyncio

    request = _request(name, args, kwargs)
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(_SETTINGS["url"]).port)
    try:
        writer.write(request)
        return _result(await reader.read())
    finally:
        writer.close()


def _replace_code(name: str, function: FunctionType) -> None:
    _signatures[name] = vars(function)["__signature__"] = inspect.signature(function)
    waits = inspect.iscoroutinefunction(function)
    # New code must have as many free variables as the function's closure has cells.
    cells = ", ".join(f"cell{n}" for n in range(len(function.__closure__ or ())))
    hook = f"__import__({_MODULE!r})"
    source = f"""def outer({cells}):
    {"async " * waits}def stand_in(*args, **kwargs):
        [{cells}] if args is None else None
        return {f"await {hook}.call_async" if waits else f"{hook}.call"}({name!r}, args, kwargs)
    return stand_in.__code__"""
    made: dict[str, FunctionType] = {}
    exec(source, {}, made)
    function.__code__ = made["outer"](*[None] * len(function.__closure__ or ()))


def _patch(module: ModuleType) -> None:
    for name in _SETTINGS["functions"]:
        if name in _signatures or not name.startswith(module.__name__ + "."):
            continue
        path = name[len(module.__name__) + 1 :].split(".")
        if path[1:] and hasattr(module, "__path__") and not hasattr(module, path[0]):
            continue  # a submodule, which has yet to be imported
        found: object = module
        for attribute in path:
            found = getattr(found, attribute, None)
        found = inspect.unwrap(found) if callable(found) else found
        found = getattr(found, "__func__", found)
        if not isinstance(found, FunctionType):
            print(f"harnesscheck: cannot patch {name}: no such Python function", file=sys.stderr)
            sys.stderr.flush()
            os._exit(70)  # no handler of the program's may let it go on to the real effect
        _replace_code(name, found)
        # The suite calls no tool until it has seen this file for each function.
        open(os.path.join(_SETTINGS["done"], name), "w").close()


class _Finder:
    """Lets the other finders find a module, and patches it once it has been run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not any(function.startswith(name + ".") for function in _SETTINGS["functions"]):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None and not isinstance(spec.loader, type):
            run = spec.loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                _patch(module)

            vars(spec.loader)["exec_module"] = run_and_patch
        return spec


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    path = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", path)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


_MODULE = "_harnesscheck_hook"
_signatures: dict[str, inspect.Signature] = {}
sys.modules[_MODULE] = sys.modules[__name__]
sys.meta_path.insert(0, _Finder())
os.makedirs(_SETTINGS["done"], exist_ok=True)
_run_the_hidden_sitecustomize()
