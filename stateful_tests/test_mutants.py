"""Every rule can fail, and a defect is blamed only under the rules that it breaks."""

import pytest

from harness_spec import PARTS, RULES
from stateful_tests.suite import check, mutants_of, violated

MUTANTS = [
    pytest.param(part, mutant, id=f"{part}-{mutant.name}")
    for part in PARTS
    for mutant in mutants_of(part)
]


def test_every_rule_has_a_mutant():
    assert {mutant.rule for part in PARTS for mutant in mutants_of(part)} == set(RULES)


@pytest.mark.slow
@pytest.mark.parametrize(("part", "mutant"), MUTANTS)
def test_a_mutant_is_caught_under_its_rule_and_no_unlisted_one(part, mutant):
    blamed = set(violated(check(mutant.target, part)))
    assert mutant.rule in blamed
    assert blamed <= {mutant.rule, *mutant.also}
