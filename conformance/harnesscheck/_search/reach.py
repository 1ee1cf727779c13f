"""Which lines of a target's own code a search reached, as coverage.py measures it."""

import ast
import linecache
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from harnesscheck._core.origins import Place
from harnesscheck._core.own_code import OwnCode

if TYPE_CHECKING:
    from coverage import Coverage

Lines: TypeAlias = frozenset[tuple[str, int]]  # file and line number

_Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
_T = TypeVar("_T")

_measurements: list["Coverage"] = []  # under way


@contextmanager
def measuring(own: OwnCode | None) -> Iterator[Callable[[], Lines]]:
    """Yields a function that gives the lines that have run since it was last called."""
    if own is None or not own.folders:
        yield frozenset
        return
    coverage = _coverage(include=[os.path.join(folder, "*") for folder in own.folders])
    coverage.set_option("run:omit", own.omitted())

    def take() -> Lines:
        data = coverage.get_data()
        files = filter(own.includes, data.measured_files())
        lines = frozenset((file, line) for file in files for line in data.lines(file) or ())
        data.erase()
        return lines

    _measurements.append(coverage)
    try:
        with coverage.collect():
            yield take
    finally:
        _measurements.pop()


def unmeasured(work: Callable[[], _T]) -> _T:
    """Tracing slows all code nearly threefold, so the suite's own heavy work is done without."""
    if not _measurements:
        return work()  # any tracer is someone else's, such as a debugger's
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return work()
    finally:
        sys.settrace(tracer)


def unreached(reached: Collection[tuple[str, int]]) -> tuple[Place, ...]:
    """The statements that never ran, in functions that did. Others may be no part of the target."""
    if not reached:
        return ()
    from coverage.exceptions import CoverageException

    by_file: defaultdict[str, set[int]] = defaultdict(set)
    for file, line in reached:
        by_file[file].add(line)
    coverage, found = _coverage(include=None), list[Place]()
    coverage.get_data().add_lines(by_file)
    for file in sorted(by_file):
        try:
            _, statements, _, missing, _ = coverage.analysis2(file)
            tree = ast.parse("".join(linecache.getlines(file)))
        except (CoverageException, SyntaxError):  # the file has gone, or has changed meanwhile
            continue
        for name, lines in _functions(tree):
            own = lines.intersection(statements)
            # By its first statement: a lambda further down may run though the function does not.
            if (never := own.intersection(missing)) and min(own) not in never:
                found += [Place.at(file, line, name) for line in never]
    return tuple(sorted(found))


def _coverage(include: list[str] | None) -> "Coverage":
    from coverage import Coverage

    # Neither the user's settings nor their data file: this run is no part of their measurement.
    coverage = Coverage(data_file=None, config_file=False, include=include)
    coverage.set_option("run:disable_warnings", ["no-data-collected", "trace-changed"])
    return coverage


def _functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, set[int]]]:
    """Each function's dotted name and the lines of its body, less those of functions inside it."""
    for child in ast.iter_child_nodes(node):
        named = isinstance(child, _Function | ast.ClassDef)
        name = f"{prefix}{getattr(child, 'name', '')}"
        if isinstance(child, _Function):
            inner = (n for n in ast.walk(child) if isinstance(n, _Function) and n is not child)
            yield name, _body(child).difference(*map(_body, inner))
        yield from _functions(child, f"{name}." if named else prefix)


def _body(function: _Function) -> set[int]:
    return set(range(function.body[0].lineno, (function.end_lineno or 0) + 1))
