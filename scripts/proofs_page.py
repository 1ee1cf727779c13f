"""Writes docs/proofs.md from the claims. With --check, fails if the page is stale instead."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import get_args

from harness_spec import RULES, Rule
from harnesscheck._core.claim import Claim
from harnesscheck._prove.against import signature_of
from harnesscheck._prove.claims import EXPLORATIONS, STATED, all_claims, calls
from harnesscheck._prove.decisions import NOT_PROVED, decisions

PROSE = Path(__file__).with_suffix(".md")
PAGE = Path(__file__).parent.parent / "docs" / "proofs.md"


def render() -> str:
    proved = {rule for claim in STATED for rule in claim.rules}
    explored = {rule for exploration in EXPLORATIONS for rule in exploration.rules}
    return Template(PROSE.read_text(encoding="utf-8")).substitute(
        claims=len(all_claims()),
        contracts=len(all_claims()) - len(STATED),
        decisions=len(decisions()),
        explorations=len(EXPLORATIONS),
        rules=len(RULES),
        proved=len(proved),
        explored=len(explored),
        both=len(proved & explored),
        tested=len(RULES.keys() - proved - explored),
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
    claims = [claim.name for claim in STATED if rule.id in claim.rules]
    models = [each.name for each in EXPLORATIONS if rule.id in each.rules]
    kinds = ["decision proved"] * bool(claims) + ["explored to a bound"] * bool(models)
    return f"`{rule.id}`", rule.level, ", ".join(kinds) or "only tested", ", ".join(claims + models)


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
