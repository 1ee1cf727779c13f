"""The fixed cases on the reference, against values written down here."""

import pytest

from harness_spec._codec import decode, encode
from harness_spec.gate._trace import Decided, Ended, Fact, Setup, Step
from harnesscheck import Target
from harnesscheck._core.part import Offer
from harnesscheck.gate._cases import cases
from harnesscheck.gate._reference import FEATURES, adapter
from tests.gate.support import having, run, verified

REFERENCE = Target(gate=adapter, features=FEATURES)
CASES = cases(Offer(FEATURES))

# For each call: the gate that refuses it, the tokens of its row, or None for a failure.
EXPECTED = {
    "two-megabytes-against-a-budget-of-200": [200],
    "anchored-pattern-in-the-second-argument": ["regex"],
    "anchored-pattern-in-the-first-argument": ["regex"],
    "pattern-deep-in-an-argument": ["regex"],
    "pattern-within-an-argument": [1, "regex"],
    "names-near-an-allowed-one": [1, "whitelist", "whitelist", "whitelist"],
    "empty-whitelist": ["whitelist"],
    "last-turn-of-the-window": [1, 1],
    "stale-call-asked-again": [1, "recency", "recency"],
    "refresher-after-a-gap": [1, 1, 1],
    "budget-reached-exactly": [4, 1, "budget"],
    "share-reached-exactly": [2, "per-tool", 7, "budget"],
    "stale-spent-and-forbidden": [1, "whitelist", "recency"],
    "every-gate-denies": [1, "whitelist", "regex"],
    "failures-and-an-empty-result": [None, 0, None],
    "two-results-in-one-turn": [1, 2],
    "output-over-the-cap": [8, 8],
    "no-room-for-any-output": [0],
    "no-room-for-the-rest-of-a-batch": [3, 0],
    "no-room-for-a-mark": [2],
    "share-reached-by-two-results": [1, 1, "per-tool"],
    "two-custom-gates-deny": ["guard"],
    "custom-gate-raises": ["guard", 1],
    "a-second-chain-at-work": ["whitelist", 1],
    "long-session": [1] * 130 + ["budget"],
}


@pytest.mark.parametrize("name", CASES)
def test_the_reference_gives_the_right_value(name):
    outcome = run(REFERENCE, CASES[name].setup, *CASES[name].steps)
    decided = [fact for fact in outcome.facts if isinstance(fact, Decided)]
    ended = [fact for fact in outcome.facts if isinstance(fact, Ended)]
    got = [
        end.rows[0].tokens if end.rows else None if verdict.allowed else verdict.decisions[-1].gate
        for verdict, end in zip(decided, ended, strict=True)
    ]
    assert got == EXPECTED[name]
    assert not outcome.findings


@pytest.mark.parametrize("name", CASES)
def test_a_scenario_and_its_trace_survive_json(name):
    setup, steps = CASES[name].setup, CASES[name].steps
    facts = tuple(run(REFERENCE, setup, *steps).facts)
    for shape, value in [(Setup, setup), (tuple[Step, ...], steps), (tuple[Fact, ...], facts)]:
        assert decode(shape, encode(value)) == value


@pytest.mark.parametrize("effort", ["quick", pytest.param("normal", marks=pytest.mark.slow)])
def test_every_rule_holds_on_the_reference(effort):
    reports = verified(REFERENCE, effort)
    assert having("holds", reports) == set(reports)
    assert len(reports) == 20
