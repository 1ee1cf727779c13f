"""Nothing in the spec escapes the claims, and no claim escapes a planted bug."""

import ast
from pathlib import Path

import pytest

import harness_spec
from harnesscheck._prove.claims import STATED, THEOREMS, calls
from harnesscheck._prove.decisions import NOT_PROVED, candidates, decisions
from harnesscheck._prove.domain import is_provable
from harnesscheck._prove.jobs import subjects
from scripts import proofs_page
from tests.prove.planted import all_bugs, planted

EVERYTHING = subjects()
BUGS = all_bugs()


def test_every_function_with_a_contract_in_the_source_is_found():
    root = Path(harness_spec.__file__).parent
    contracted = {
        f"{path.relative_to(root).parts[0]}.{node.name}"
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(d).startswith(("ensure(", "require(")) for d in node.decorator_list)
    }
    names = [found.name for found in candidates()]
    assert "dispatch.should_retry" in contracted
    assert contracted <= set(names)
    assert len(names) == len(set(names))


@pytest.mark.parametrize("decision", decisions().values(), ids=decisions())
def test_each_decision_has_a_stated_claim_or_else_is_listed_as_not_proved(decision):
    assert all(map(is_provable, decision.parameters.values()))
    assert any(calls(claim, decision) for claim in STATED)
    felled = {name for bug in BUGS if bug.decision == decision.name for name in bug.names}
    assert felled & {claim.name for claim in STATED}


def test_only_what_the_solver_cannot_cover_is_excused():
    excused = [found for found in candidates() if found.name in NOT_PROVED]
    assert len(excused) == len(NOT_PROVED)
    for found in excused:
        assert not found.ensures or not all(map(is_provable, found.parameters.values()))


def test_every_claim_and_exploration_has_a_planted_bug():
    assert sorted({name for bug in BUGS for name in bug.names}) == sorted(
        each.name for each in EVERYTHING
    )


def test_every_planted_bug_still_fits_the_source():
    for bug in BUGS:
        with planted(bug):  # asserts that its edit applies in exactly one place
            pass


def test_every_claim_has_a_sentence_and_backs_real_rules():
    for each in EVERYTHING:
        assert each.sentence.endswith(".")
        named = {*each.rules, *getattr(each, "bears_on", ())}
        assert named <= set(harness_spec.RULES), each.name


def test_only_a_theorem_makes_a_rule_proved():
    rows = [line.split(" | ") for line in proofs_page.render().splitlines()]
    proved = {row[0].strip("|` ") for row in rows if row[2:3] == ["proved"]}
    assert proved == {rule for theorem in THEOREMS for rule in theorem.rules}
    assert "gate.refusal-never-in-ledger" in proved and "agent.refusal-loop-ends" not in proved


def test_the_proofs_page_is_not_stale():
    page = proofs_page.PAGE.read_text(encoding="utf-8")
    assert page == proofs_page.render(), "run python scripts/proofs_page.py"
