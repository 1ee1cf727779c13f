"""Which commands can be forked from a Python that has already imported their libraries."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

_HARMLESS_FLAGS = ("-u", "-B", "-O", "-OO", "-s")


@dataclass(frozen=True)
class PythonCommand:
    interpreter: tuple[str, ...]  # with its flags
    arguments: tuple[str, ...]  # a script or `-m MODULE`, and what follows

    @property
    def own_package(self) -> str:
        """That of `-m`. It is the program, even if it is installed among the libraries."""
        return self.arguments[1].partition(".")[0] if self.arguments[0] == "-m" else ""

    def search_path(self, cwd: Path) -> str:
        """The first entry of its `sys.path`."""
        return str(cwd if self.own_package else (cwd / self.arguments[0]).resolve().parent)

    def leading_imports(self, cwd: Path) -> list[str]:
        """The modules that the script imports before it does anything that could affect them."""
        try:
            body = ast.parse((cwd / self.arguments[0]).read_bytes()).body
        except (OSError, SyntaxError, ValueError, RecursionError):
            return []
        folder = Path(self.search_path(cwd))

        def is_foreign(name: str) -> bool:
            package = name.partition(".")[0]
            return not ((folder / package).is_dir() or (folder / f"{package}.py").exists())

        return list(takewhile(is_foreign, _imported(body)))


def python_command(words: Sequence[str]) -> PythonCommand | None:
    if not re.fullmatch(r"python[\d.]*", os.path.basename(words[0])):
        return None
    flags = tuple(takewhile(_HARMLESS_FLAGS.__contains__, words[1:]))
    rest = tuple(words[1 + len(flags) :])
    if (len(rest) > 1 and rest[0] == "-m") or (rest and rest[0].endswith(".py")):
        return PythonCommand((words[0], *flags), rest)
    return None


def _imported(body: Sequence[ast.stmt]) -> Iterator[str]:
    for statement in body:
        match statement:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module
            case ast.Expr(ast.Constant()):  # a docstring
                continue
            case _:
                return
