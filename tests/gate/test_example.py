from examples.zero_row_gates import target
from harness_spec.gate._trace import Ask, Dispatched, Setup
from tests.gate.support import having, run, verified


def test_booking_refusals_as_zero_rows_is_caught_in_one_step_under_its_own_rule():
    reports = verified(target)
    assert having("violated", reports) == {"gate.refusal-never-in-ledger"}
    assert not having("inconclusive", reports)
    assert len(reports["gate.refusal-never-in-ledger"].counterexample.scenario.steps) == 1


def test_the_zero_row_lets_a_stale_call_through_when_it_is_asked_again():
    facts = run(target, Setup(window=3), Ask(5, "read"), Ask(9, "read"), Ask(10, "read")).facts
    assert [fact.call for fact in facts if isinstance(fact, Dispatched)] == [1, 3]
