"""Makes the mutants of a source file, with mutmut's operators and one more.

mutmut leaves decorated functions and constants alone, because it cannot switch them at run time.
Here a mutant is imported afresh, so each is handed to mutmut by itself, without its decorators.
mutmut never deletes a statement, and a forgotten `task.cancel()` is a likely fault: so each call
that stands alone is also dropped in turn.
"""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import libcst as cst
import libcst.matchers as m
from mutmut.mutation.file_mutation import create_mutations

_TOKEN = re.compile(r"\w+|\W")
_BEFORE, _AFTER = 48, 24  # characters of the statement that are kept around a change


@dataclass(frozen=True)
class Mutant:
    module: str
    function: str  # such as "Slots.release"; for a constant, its name
    change: str  # such as "if self.busy [-==-]{+!=+} before:"; unique within the function
    by_mutmut: bool
    source: str  # of the whole module

    @property
    def part(self) -> str:
        return self.module.split(".")[1]

    @property
    def place(self) -> str:
        return f"{self.module.partition('.')[2]}:{self.function}"


def mutants_of(module: str, source: str) -> Iterator[Mutant]:
    lines, seen = source.splitlines(keepends=True), Counter[tuple[str, str]]()
    for name, node in _units(ast.parse(source).body):
        head, tail = "".join(lines[: node.lineno - 1]), "".join(lines[node.end_lineno :])
        text = textwrap.dedent("".join(lines[node.lineno - 1 : node.end_lineno]))
        plain = ast.unparse(ast.parse(text))
        for mutated, by_mutmut in _variants(text):
            change = _change(plain, ast.unparse(ast.parse(mutated)))
            seen[name, change] += 1
            if seen[name, change] > 1:
                change += f" #{seen[name, change]}"
            body = textwrap.indent(mutated, " " * node.col_offset)
            yield Mutant(module, name, change, by_mutmut, head + body + tail)


def _units(body: list[ast.stmt], scope: str = "") -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        match node:
            case ast.ClassDef():
                yield from _units(node.body, f"{scope}{node.name}.")
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield scope + node.name, node
            case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
                yield scope + ast.unparse(target), node


def _variants(text: str) -> Iterator[tuple[str, bool]]:
    tree, mutations, _, _ = create_mutations("", text)
    for mutation in mutations:
        yield tree.deep_replace(mutation.original_node, mutation.mutated_node).code, True
    for call in m.findall(tree, m.Expr(m.Call() | m.Await())):
        yield tree.deep_replace(call, cst.Pass()).code, False


def _change(before: str, after: str) -> str:
    """The difference as `git diff --word-diff` writes it, so that it needs no line number."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    start = _in_common(old, new)
    end = _in_common(old[start:][::-1], new[start:][::-1])
    left = "".join(old[:start]).rpartition("\n")[2][-_BEFORE:]
    right = "".join(old[len(old) - end :]).partition("\n")[0][:_AFTER]
    removed, added = ("".join(tokens[start : len(tokens) - end]) for tokens in (old, new))
    return " ".join(f"{left}[-{removed}-]{{+{added}+}}{right}".split())


def _in_common(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))
