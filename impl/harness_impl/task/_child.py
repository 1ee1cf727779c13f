"""The program of the child process: it runs an answer, then one check, and reports how far it got.

It is run by its path and imports nothing of this package. Success is a secret word in the report
file, so that neither an exit status nor anything printed can be taken for it.

The answer and the check share a real `__main__` module, with a file behind it, because that is
where unittest, doctest, pickle, inspect and multiprocessing look for them.
"""

import ast
import json
import linecache
import os
import resource
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable
from contextlib import suppress

_CHECK = "<check>"
_USUAL_STACK = 8 << 20


class Failed(BaseException):
    """The check has failed, for this reason. No `except Exception` in it can hide that."""


def main() -> None:
    job = json.load(sys.stdin)
    write, leave, channel = os.write, os._exit, job["channel"]  # the answer may replace them

    def report(word: str) -> None:
        write(channel, word.encode(errors="backslashreplace") + b"\n")

    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_FSIZE, job["output"])
    _limit_memory(job["memory"])
    signal.alarm(int(job["seconds"]) + 2)  # in case the parent is no longer there to kill
    report("started")
    try:
        check = _compile_check(job["check"], job["file"])
        names = _become_main(job["file"], job["answer"], job["check"])
        report("loading")
        answer = _WithoutDemo().visit(ast.parse(job["answer"], "<answer>"))
        exec(compile(answer, job["file"], "exec"), names)
        report("loaded")
        check(names)
        report(job["secret"])
    except SystemExit:
        pass
    except Failed as error:
        report(f"failed {error}")
    except BaseException as error:
        report(f"failed {type(error).__name__}: {' '.join(str(error)[:200].split())}")
    leave(0)  # without waiting for the answer's threads


def _become_main(file: str, answer: str, check: str) -> dict[str, object]:
    # multiprocessing and pytest import this file again, and a check with no guard would then run.
    source = f"{answer}\n{check}\n" if "__main__" in check else f"{answer}\n"
    with open(file, "w", encoding="utf-8", errors="backslashreplace") as out:
        out.write(source)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = file
    sys.argv[:] = [file]
    sys.path.insert(0, os.getcwd())
    return vars(module)


class _WithoutDemo(ast.NodeTransformer):
    """Makes an answer's `__name__ == "__main__"` false: its demo may wait for input, or exit."""

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if "'__main__'" in ast.unparse(node):
            node.left, *node.comparators = map(self._renamed, [node.left, *node.comparators])
        return node

    def _renamed(self, side: ast.expr) -> ast.expr:
        is_name = isinstance(side, ast.Name) and side.id == "__name__"
        return ast.copy_location(ast.Constant("answer"), side) if is_name else side


def _compile_check(source: str, answers_file: str) -> Callable[[dict[str, object]], None]:
    """A function that runs the check in these names, and raises unless it passes."""
    try:
        tree: ast.AST = ast.parse(source.strip(), _CHECK, "eval")
    except SyntaxError:
        tree = ast.fix_missing_locations(_HeedingTestRuns().visit(ast.parse(source, _CHECK)))
    assert isinstance(tree, ast.Expression | ast.Module)
    is_expression = isinstance(tree, ast.Expression)
    code = compile(tree, _CHECK, "eval" if is_expression else "exec")
    linecache.cache[_CHECK] = (len(source), None, source.splitlines(keepends=True), _CHECK)

    def check(names: dict[str, object]) -> None:
        names["__heed__"] = _heed
        try:
            value = eval(code, names)
        except SystemExit as exit:
            _judge_exit(exit, source, answers_file)
        else:
            if is_expression and not _heed(value) and not value:
                raise Failed("the check is false")

    return check


class _HeedingTestRuns(ast.NodeTransformer):
    """A bare `doctest.testmod()` raises nothing, so look at each value that a check drops."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Call):
            node.value = ast.Call(ast.Name("__heed__", ast.Load()), [node.value], [])
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A test may well run another that should fail, and examine the result itself."""
        return node if node.name.startswith("test") else self.generic_visit(node)


def _heed(value: object) -> bool:
    """Whether this is the result of a test run. Raises if that failed, or found no test."""
    unittest, doctest, pytest = map(sys.modules.get, ("unittest", "doctest", "pytest"))
    if unittest and isinstance(value, unittest.TestProgram):
        value = getattr(value, "result", None)
    if unittest and isinstance(value, unittest.TestResult):
        passed, found = value.wasSuccessful(), value.testsRun
    elif doctest and isinstance(value, doctest.TestResults):
        passed, found = not value.failed, value.attempted
    elif pytest and isinstance(value, pytest.ExitCode):
        passed, found = value == pytest.ExitCode.OK, value != pytest.ExitCode.NO_TESTS_COLLECTED
    else:
        return False
    if not (passed and found):
        raise Failed("a test failed" if found else "no test was run")
    return True


def _judge_exit(exit: SystemExit, check: str, answers_file: str) -> None:
    """A check may end by exiting, as `unittest.main()` does. The answer may not end it so."""
    frames = [frame for frame, _ in traceback.walk_tb(exit.__traceback__)]
    if any(frame.f_code.co_filename == answers_file for frame in frames):
        raise exit
    if frames[-1].f_globals.get("__name__") == "unittest.main":
        if not _heed(frames[-1].f_locals.get("self")):
            raise exit
    elif "exit" not in check.lower():
        raise exit
    if exit.code not in (None, 0):
        raise Failed(f"the check exited with {exit.code!r:.200}")


def _limit_memory(most: int) -> None:
    """Limits the heap. Each thread adds its stack, which is reserved whole and seldom used."""
    start, stack_size = threading.Thread.start, threading.stack_size
    usual = max(resource.getrlimit(resource.RLIMIT_STACK)[0], _USUAL_STACK)

    def start_with_room(thread: threading.Thread) -> None:
        stack_size(chosen := stack_size())  # asking for the size also resets it
        _limit(resource.RLIMIT_DATA, most + (chosen or usual) * threading.active_count())
        start(thread)

    _limit(resource.RLIMIT_DATA, most)
    setattr(threading.Thread, "start", start_with_room)  # noqa: B010


def _limit(kind: int, most: int) -> None:
    with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    main()
