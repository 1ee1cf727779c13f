"""What it takes for the solver and the explorer to say yes."""

import icontract
import pytest

from harness_spec._contracts import ensure
from harness_spec.dispatch import _retry
from harness_spec.gate._decisions import is_spent
from harnesscheck._core.claim import Status, assume, claim
from harnesscheck._core.exploration import Move
from harnesscheck._prove.explore import explore
from harnesscheck._prove.solver import prove
from harnesscheck._prove.watchdog import Overdue, stopped_after
from tests.crosshair_support import confirmed
from tests.prove.planted import BUGS, planted


def test_a_callees_false_postcondition_is_not_assumed():
    @ensure(lambda result: result >= 0)
    def magnitude(n: int) -> int:
        return -1 if n == 70_001 else abs(n)

    @ensure(lambda result: result >= 1)
    def successor(n: int) -> int:
        return magnitude(n) + 1

    assert not confirmed(successor)


def test_a_bug_in_a_decision_refutes_the_contract_of_its_caller():
    assert confirmed(_retry.should_retry)
    with planted(next(bug for bug in BUGS if bug.decision == "dispatch.is_retryable")):
        assert not confirmed(_retry.should_retry)


def test_a_claim_may_not_call_a_decision_outside_its_precondition():
    def careless(used: int) -> bool:
        from harness_spec.gate import is_spent

        return is_spent(used, 0) or used < 0

    result = prove(claim()(careless))
    assert result.status is Status.REFUTED
    assert "gate.is_spent is called outside its precondition" in result.detail


def test_assumptions_that_nothing_meets_confirm_nothing():
    def vacuous(n: int) -> bool:
        assume(n > 0 and n < 1)
        return False

    assert prove(claim()(vacuous)).status is Status.UNKNOWN


def test_integers_are_not_machine_words():
    def small(n: int) -> bool:
        return n != 2**80

    assert prove(claim()(small)).detail == f"false, for n={2**80}"


def test_contracts_are_still_checked_after_a_proof():
    assert confirmed(is_spent)
    with pytest.raises(icontract.ViolationError):
        is_spent(-1, 0)


def test_work_that_never_ends_is_interrupted():
    with pytest.raises(Overdue), stopped_after(0.01):
        while True:
            pass


class Graph:
    """From "a" to "z". An edge in capitals is optional."""

    def __init__(self, edges):
        self.edges = edges.split()

    def starts(self):
        return [Move("start", "a")]

    def moves(self, state):
        return [Move(e, e[1].lower(), e.isupper()) for e in self.edges if e[0].lower() == state]

    def is_goal(self, state):
        return state == "z"


@pytest.mark.parametrize(
    ("edges", "on_some_path", "on_every_path"),
    [
        ("ab ac bz cz", "confirmed", "confirmed"),
        ("ab ba bz", "confirmed", "refuted"),  # a cycle that can be left
        ("az ab", "refuted", "refuted"),  # a dead end
        ("ab BZ", "refuted", "refuted"),  # only an optional move helps
        ("az AB", "refuted", "refuted"),  # only an optional move harms
    ],
)
def test_the_explorer_tells_can_from_must(edges, on_some_path, on_every_path):
    assert explore(Graph(edges), on_every_path=False).status == on_some_path
    assert explore(Graph(edges), on_every_path=True).status == on_every_path


def test_a_dead_end_comes_with_the_shortest_way_to_it():
    assert explore(Graph("az ab bc cd ad"), False).detail == "stuck after: start; ad"


def test_a_model_that_is_too_large_is_unknown():
    assert explore(Graph("ab bc cz"), True, max_states=2).status is Status.UNKNOWN
