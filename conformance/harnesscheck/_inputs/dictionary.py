"""The numbers, strings and exception classes that a target's own source mentions.

A threshold of 1,000 or a test for "timeout" is hard to hit by chance, and easy to read off. The
source is found by following names from the adapter, and not from what happens to be imported, so
the same source gives the same dictionary in every process.
"""

import ast
import inspect
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType

from harnesscheck._core.own_code import OwnCode
from harnesscheck._core.part import Dictionary
from harnesscheck._inputs.errors import LIBRARIES, NOTHING_WAS_SENT, name_of

_LONGEST_WORD, _LARGEST = 40, 2**40
_ARITHMETIC: Mapping[type, Callable[[int, int], int]] = {
    ast.Mult: operator.mul,
    ast.Pow: lambda base, power: int(base ** min(power, 64)),
    ast.LShift: lambda number, places: number << min(places, 64),
}
# The language raises or swallows these for its own ends, wherever they come from.
_NOT_ERRORS = (StopIteration, StopAsyncIteration, Warning, BaseExceptionGroup)


@dataclass(frozen=True)
class _Source:
    numbers: frozenset[int]
    words: frozenset[str]
    named: tuple[str, ...]  # dotted names
    raised: tuple[str, ...]  # those that it calls or raises


def dictionary_of(adapter: object, declared: Iterable[type[Exception]] = ()) -> Dictionary:
    """`declared` are exception classes to raise whether or not the source mentions them."""
    numbers: set[int] = set()
    words: set[str] = set()
    named: list[object] = []
    raised: list[object] = []
    for module, source in _sources(adapter):
        numbers |= source.numbers
        words |= source.words
        named += [_resolve(module, name) for name in source.named]
        raised += [_resolve(module, name) for name in source.raised]
    packages = {_package(thing) for thing in named}
    errors = {f"{lib}.{name}" for lib in LIBRARIES if lib in packages for name in LIBRARIES[lib]}
    errors |= {name_of(kind) for kind in (*_foreign_errors(named, raised), *declared)}
    return Dictionary(tuple(sorted(numbers)), tuple(sorted(words)), tuple(sorted(errors)))


def own_code_of(adapter: object) -> OwnCode | None:
    """None for the reference, which is not the user's to cover or to mend."""
    if (own := OwnCode.of(adapter)).reference:
        return None
    folders = {os.path.dirname(vars(module)["__file__"]) for module, _ in _sources(adapter)}
    return replace(own, folders=tuple(sorted(map(os.path.realpath, folders))))


def _foreign_errors(named: list[object], raised: list[object]) -> Iterator[type[Exception]]:
    """The classes that the target expects from others. What it raises is its own signalling."""
    own = {id(thing) for thing in raised}
    kinds = [k for k in named if isinstance(k, type) and issubclass(k, Exception)]
    signals = [kind for kind in kinds if id(kind) in own and kind.__module__ != "builtins"]
    for kind in kinds:
        harmless = any(base.__name__ in NOTHING_WAS_SENT for base in kind.__mro__)
        ours = _package(kind) in ("harnesscheck", "harness_spec", "asyncio")
        signal = any(issubclass(kind, s) or issubclass(s, kind) for s in signals)
        if not (harmless or ours or signal or issubclass(kind, _NOT_ERRORS)):
            yield kind


def _sources(adapter: object) -> Iterator[tuple[ModuleType, _Source]]:
    own, pending = OwnCode.of(adapter), [adapter]
    seen: dict[int, object] = {}  # holding each keeps its id unique
    while pending:
        thing = pending.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if not isinstance(thing, ModuleType):
            pending += _holds(thing)
        elif own.includes(vars(thing).get("__file__") or "") and (source := _read(thing)):
            yield thing, source
            pending += [_resolve(thing, name) for name in source.named]


def _holds(thing: object) -> list[object]:
    """Where the code behind a callable may be."""
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, FunctionType):
        held: list[object] = [sys.modules.get(thing.__module__)]
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # its variable has no value yet
                held.append(cell.cell_contents)
        return held
    kind = thing if isinstance(thing, type) else type(thing)
    return [sys.modules.get(base.__module__) for base in kind.__mro__]


def _resolve(module: ModuleType, name: str) -> object:
    """What a dotted name stands for in a module, without running any of the target's code."""
    first, *rest = name.split(".")
    found: object = vars(module).get(first, vars(sys.modules["builtins"]).get(first))
    for attribute in rest:
        found = inspect.getattr_static(found, attribute, None)
    return found


def _package(thing: object) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    named = thing if isinstance(thing, type | FunctionType) else type(thing)
    return str(named.__module__).partition(".")[0]


@cache
def _read(module: ModuleType) -> _Source | None:
    try:
        nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    except (OSError, TypeError, SyntaxError):
        return None
    prose = {id(part) for node in nodes if _is_prose(node) for part in ast.walk(node)}
    # A decorator's strings are labels, such as a route or a marker. Its numbers are often limits.
    decorators = (each for node in nodes for each in getattr(node, "decorator_list", ()))
    prose |= {id(part) for decorator in decorators for part in ast.walk(decorator)}
    constants = [n.value for n in nodes if isinstance(n, ast.Constant) and id(n) not in prose]
    # The alternatives of a regular expression are words too.
    words = {word for text in constants if isinstance(text, str) for word in text.split("|")}
    made = [n.func for n in nodes if isinstance(n, ast.Call)]
    made += [n.exc for n in nodes if isinstance(n, ast.Raise) and n.exc]
    return _Source(
        frozenset(n for n in map(_number, nodes) if n is not None and 2 <= n <= _LARGEST),
        frozenset(word for word in words if 0 < len(word) <= _LONGEST_WORD and word.isprintable()),
        tuple(sorted(set(filter(None, map(_dotted, nodes))))),
        tuple(sorted(set(filter(None, map(_dotted, made))))),
    )


def _is_prose(node: ast.AST) -> bool:
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return docstring or isinstance(node, ast.JoinedStr | ast.Raise)


def _number(node: ast.AST) -> int | None:
    """Of `300`, and of `5 * 60`."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return int(node.value) if 0 <= node.value <= _LARGEST else None
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = _number(node.left), _number(node.right)
        if left is not None and right is not None:
            return _ARITHMETIC[type(node.op)](left, right)
    return None


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        owner = _dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    if isinstance(node, ast.alias):  # what is imported counts, even if only to be exported again
        return node.asname or node.name
    return node.id if isinstance(node, ast.Name) else ""
