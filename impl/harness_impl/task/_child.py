"""The program of the child process: it runs an answer, then one check, and reports how far it got.

It is run by its path and imports nothing of this package. Success is a secret word in the report
file, so that neither an exit status nor anything printed can be taken for it.
"""

import json
import os
import resource
import signal
import sys
import types
from collections.abc import Callable
from contextlib import suppress


def main() -> None:
    job = json.load(sys.stdin)
    write, leave, channel = os.write, os._exit, job["channel"]  # the answer may replace them

    def report(word: str) -> None:
        write(channel, word.encode(errors="backslashreplace") + b"\n")

    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_AS, job["memory"])
    _limit(resource.RLIMIT_FSIZE, job["output"])
    signal.alarm(int(job["seconds"]) + 2)  # in case the parent is no longer there to kill
    report("started")
    try:
        check = _compile(job["check"])
        module = sys.modules["answer"] = types.ModuleType("answer")
        report("loading")
        exec(compile(job["answer"], "<answer>", "exec"), vars(module))
        report("loaded")
        # An answer's demo under `if __name__ == "__main__"` must not run, but a check's must.
        module.__name__ = "__main__"
        report(job["secret"] if check(vars(module)) else "failed the check is false")
    except SystemExit:
        pass
    except BaseException as error:
        report(f"failed {type(error).__name__}: {' '.join(str(error)[:200].split())}")
    leave(0)  # without waiting for the answer's threads


def _compile(source: str) -> Callable[[dict[str, object]], object]:
    try:
        expression = compile(source.strip(), "<check>", "eval")
    except SyntaxError:
        statements = compile(source, "<check>", "exec")
        return lambda names: eval(statements, names) is None
    return lambda names: eval(expression, names)


def _limit(kind: int, most: int) -> None:
    with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
        resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    main()
