"""The gate monitors, on traces written by hand."""

from itertools import permutations

import pytest

from harness_spec.gate import GateDecision, Row
from harness_spec.gate._invariants import RefusalNeverInLedger, RunsOnlyIfAllowed
from harness_spec.gate._trace import Asked, Consulted, Decided, Dispatched, Ended, UserGate

ASKED, RAN, ENDED = Asked(1, 1, "pay", {}), Dispatched(1), Ended(1, None, ())
ALLOWED = Decided(1, 1, "pay", True, ())
REFUSED = Decided(1, 1, "pay", False, (GateDecision("budget", False, "spent"),))


def messages(monitor, *facts):
    return [breach.message for fact in facts if (breach := monitor.see(fact))]


@pytest.mark.parametrize(
    ("gate", "facts", "words"),
    [
        (UserGate("guard", ("pay",)), (Consulted(1, "guard"), ALLOWED), "'guard' denied it"),
        (UserGate("guard", (), ("pay",)), (Consulted(1, "guard"), ALLOWED), "'guard' raised"),
        (UserGate("guard", (), ("pay",)), (Consulted(1, "guard"),), "'guard' raised"),
        (UserGate("guard", ("pay",)), (ALLOWED,), "'guard' was never asked"),
        (UserGate("guard", ()), (REFUSED,), "'budget' denied it"),
    ],
)
def test_a_forbidden_call_is_a_breach_exactly_if_it_ran(gate, facts, words):
    for order in permutations((*facts, RAN)):
        found = messages(RunsOnlyIfAllowed([gate]), ASKED, *order, ENDED)
        assert found == [f"call #1 ran, though the gate {words}"]
    assert messages(RunsOnlyIfAllowed([gate]), ASKED, *facts, ENDED) == []


def test_a_refused_call_that_runs_after_its_end_is_a_breach():
    assert messages(RunsOnlyIfAllowed(), ASKED, REFUSED, ENDED, RAN)
    assert not messages(RunsOnlyIfAllowed(), ASKED, ALLOWED, ENDED, RAN)


def test_a_row_is_a_breach_only_for_a_refusal():
    booked = Ended(1, None, (Row(1, "pay", 0),))
    assert messages(RefusalNeverInLedger(), ASKED, REFUSED, booked)
    assert not messages(RefusalNeverInLedger(), ASKED, REFUSED, ENDED)
    assert not messages(RefusalNeverInLedger(), ASKED, ALLOWED, RAN, booked)
