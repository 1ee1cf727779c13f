"""The machine finds no fault in the joined harness, and does find those put in its seams."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from harness_impl._harness import _calls, _harness, _restore
from harness_impl.gate import GateChain
from stateful_tests.joined.machine import SEEN, JoinedHarness

SITUATIONS = {
    *("ok", "refused", "aborted", "blocked", "rejected", "schema", "not_found", "retry"),
    *("timeout", "transient", "internal", "cancelled", "interrupted"),
    *("budget_exceeded", "review", "refusals", "error"),
}


def search(examples, number=0, phases=(Phase.generate, Phase.shrink)):
    run_state_machine_as_test(
        seed(number)(lambda: JoinedHarness()),
        settings=settings(
            max_examples=examples,
            stateful_step_count=20,
            deadline=None,
            database=None,
            phases=phases,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_the_joined_harness_breaks_no_rule():
    search(30)


@pytest.mark.slow
def test_the_joined_harness_breaks_no_rule_in_a_search_that_reaches_every_situation():
    SEEN.clear()
    search(300, number=1)
    assert SEEN.keys() >= SITUATIONS


def a_refusal_is_dispatched_anyway(patch):
    begin = _calls.Calls._begin

    def careless(self, key, alone):
        self._open[key].verdict = replace(self._open[key].verdict, decisions=())
        begin(self, key, alone)

    patch(_calls.Calls, "_begin", careless)


def a_restore_forgets_what_had_started(patch):
    note = _restore.Past._note
    patch(_restore.Past, "_note", lambda s, r: r["type"].startswith("attempt") or note(s, r))


def a_restore_forgets_the_ledger(patch):
    patch(_harness, "GateChain", lambda *gates, rows=(), **rest: GateChain(*gates, **rest))


def a_cancel_hides_that_the_outcome_is_unknown(patch):
    patch(_calls, "_cancelled", lambda progress: "the call was cancelled before it took effect")
    patch(_calls, "_IN_DOUBT", "")


def a_result_waits_for_the_calls_ahead_of_it(patch):
    begin = _calls.Calls._begin
    patch(_calls.Calls, "_begin", lambda self, key, alone: begin(self, key, True))


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        a_refusal_is_dispatched_anyway,
        a_restore_forgets_what_had_started,
        a_restore_forgets_the_ledger,
        a_cancel_hides_that_the_outcome_is_unknown,
        a_result_waits_for_the_calls_ahead_of_it,
    ],
)
def test_the_machine_finds_a_fault_in_a_seam(fault, monkeypatch):
    fault(monkeypatch.setattr)
    with pytest.raises(AssertionError):
        search(400, phases=[Phase.generate])
