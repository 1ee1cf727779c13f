"""Opening the commands' files, and telling of their faults."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import BinaryIO, TextIO, TypeVar

from harness_impl.task import Problem, Task, read_tasks
from harness_impl.task._lines import Readable
from harnesscheck._core.errors import UsageError
from harnesscheck._core.text import plural, printable
from harnesscheck._reporting.terminal import ProgressLine

_T = TypeVar("_T")
_SHOWN = 10  # faults that `render` and `score` print for a file; `validate` prints all


class TaskFile:
    """A file named on the command line, or standard input for `-`."""

    def __init__(self, path: str, progress: ProgressLine) -> None:
        self.path = path
        self.name = "<stdin>" if path == "-" else printable(path)
        self.faults = 0
        self._progress = progress

    def through(self, reader: Callable[[Readable], Iterator[_T]]) -> Iterator[_T]:
        try:
            with ExitStack() as exits:
                stdin = self.path == "-"
                file = sys.stdin.buffer if stdin else exits.enter_context(open(self.path, "rb"))
                yield from reader(_Watched(file, self.name, self._progress))
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror or error}") from None

    def tell(self, problem: Problem, out: TextIO) -> None:
        fault = problem.fault
        field = "" if fault.field is None else f"{fault.field[:60]}: "
        told = printable(f"{field}{fault.message}; {fault.hint}")
        self._progress.wipe()
        print(f"{self.name}:{problem.line}: {told} [{fault.rule.id}]", file=out)

    def warn(self, problem: Problem) -> None:
        self.faults += 1
        if self.faults <= _SHOWN:
            self.tell(problem, sys.stderr)

    def valid_tasks(self) -> Iterator[Task]:
        for item in self.through(read_tasks):
            if isinstance(item, Problem):
                self.warn(item)
            else:
                yield item

    def is_refused(self, valid: int, allow_bad_tasks: bool) -> bool:
        """Once the tasks are read: say what becomes of a file with faults."""
        if not self.faults:
            return False
        if valid or self.faults > 1:  # a lone message speaks for itself
            rest = " (`harnesscheck tasks validate` lists them all)" if self.faults > _SHOWN else ""
            if not valid:
                outcome = "no task is valid"
            elif allow_bad_tasks:
                outcome = f"going on with {plural(valid, 'valid task')}"
            else:
                outcome = "mend the file, or skip the faulty lines with --allow-bad-tasks"
            self._progress.wipe()
            print(f"{self.name}: {plural(self.faults, 'fault')}{rest}; {outcome}", file=sys.stderr)
        return not (valid and allow_bad_tasks)


def keep_inputs_safe(output: str | None, *inputs: str) -> None:
    for path in inputs:
        with suppress(OSError):
            if output and "-" not in (output, path) and os.path.samefile(output, path):
                raise UsageError(f"--json {output} would overwrite an input file")


class _Watched:
    """Shows progress by the block read, which costs nothing for each line."""

    def __init__(self, file: BinaryIO, name: str, progress: ProgressLine) -> None:
        self._file, self._name, self._progress, self._done = file, name, progress, 0

    def read(self, size: int, /) -> bytes:
        if self._done > 2**20:
            self._progress.show(f"{self._done / 1e6:,.0f} MB read of {self._name}")
        data = self._file.read(size)
        self._done += len(data)
        return data
