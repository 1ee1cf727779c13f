"""Writes docs/proofs.md from the claims. With --check, fails if the page is stale instead."""

import argparse
import ast
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import get_args

from harness_spec import RULES, Rule
from harnesscheck._core.claim import Claim
from harnesscheck._prove.against import signature_of
from harnesscheck._prove.claims import EXPLORATIONS, STATED, THEOREMS, all_claims, calls
from harnesscheck._prove.decisions import NOT_PROVED, decisions
from harnesscheck.dispatch import _theorems as call
from harnesscheck.loop import _theorems as loop

PROSE = Path(__file__).with_suffix(".md")
ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "proofs.md"

_LABELS = ("proved", "in part", "explored", "lemmas only", "only tested")
_SHELLS = (
    ("a call", "dispatch/_step.py", call.SHELL),
    ("a key store", "dispatch/_step.py", call.STORE_SHELL),
    ("the loop", "loop/_step.py", loop.SHELL),
)


def render() -> str:
    labels = Counter(_evidence(rule)[2] for rule in RULES.values())
    return Template(PROSE.read_text(encoding="utf-8")).substitute(
        theorems=len(THEOREMS),
        lemmas=len(all_claims()),
        contracts=len(all_claims()) - len(STATED),
        decisions=len(decisions()),
        explorations=len(EXPLORATIONS),
        rules=len(RULES),
        **{label.replace(" ", "_"): labels[label] for label in _LABELS},
        stated_theorems="\n\n".join(f"### {each.name}\n\n{each.sentence}" for each in THEOREMS),
        shells=_rows(_shell(*each) for each in _SHELLS),
        excused=_rows((f"`{name}`", why) for name, why in NOT_PROVED.items()),
        signatures=_rows(
            (f"`{signature_of(found)}`", _type(found.returns)) for found in decisions().values()
        ),
        by_rule=_rows(map(_evidence, RULES.values())),
        stated=_rows((claim.name, claim.sentence, _decisions_in(claim)) for claim in STATED),
        models="\n\n".join(
            f"### {each.name}\n\n{each.sentence}\n\nBounds: {each.bounds}." for each in EXPLORATIONS
        ),
    )


def _evidence(rule: Rule) -> Sequence[str]:
    """The rule's row. Its label is that of its best evidence."""
    names = (
        [each.name for each in THEOREMS if rule.id in each.rules],
        [each.name for each in THEOREMS if rule.id in each.bears_on],
        [each.name for each in EXPLORATIONS if rule.id in each.rules],
        [claim.name for claim in STATED if rule.id in claim.rules],
        [""],
    )
    label, best = next(pair for pair in zip(_LABELS, names, strict=True) if pair[1])
    return f"`{rule.id}`", rule.level, label, ", ".join(best)


def _shell(what: str, step: str, files: Sequence[str]) -> Sequence[str]:
    """Rounded, so that a small edit does not make the page stale."""
    shell = sum(_code_lines(ROOT / "impl/harness_impl" / name) for name in files)
    listed = ", ".join(f"`{name}`" for name in files)
    source = f"[`{step}`](../spec/harness_spec/{step})"
    return what, source, f"about {round(shell, -2):,}", listed


def _code_lines(path: Path) -> int:
    """Not blank lines, comments, docstrings or imports."""
    source = path.read_text(encoding="utf-8")
    lines = dict(enumerate(map(str.strip, source.splitlines()), 1))
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant(str())):
                lines |= dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), "")
    return sum(bool(line) and not line.startswith("#") for line in lines.values())


def _decisions_in(claim: Claim) -> str:
    return ", ".join(f"`{d.body.__name__}`" for d in decisions().values() if calls(claim, d))


def _type(kind: object) -> str:
    members = get_args(kind) or (kind,)
    return " or ".join(f"`{member.__name__}`".replace("NoneType", "None") for member in members)


def _rows(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(render(), encoding="utf-8", newline="\n")
    elif not PAGE.is_file() or PAGE.read_text(encoding="utf-8") != render():
        sys.exit("docs/proofs.md is stale: run python scripts/proofs_page.py")


if __name__ == "__main__":
    main()
