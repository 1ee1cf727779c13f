"""The machine finds no fault in the joined harness, and does find those put in its seams."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from harness_impl._harness import _call, _calls, _harness, _restore
from harness_impl._log import records
from harness_impl.dispatch import _execution
from harness_impl.gate import GateChain
from harness_spec.dispatch._step import Event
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


@pytest.mark.slow
def test_the_joined_harness_breaks_no_rule_in_a_search_that_reaches_every_situation():
    SEEN.clear()
    search(300, number=1)
    assert SEEN.keys() >= SITUATIONS


def a_refusal_is_dispatched_anyway(patch):
    feed = _call.SessionCall.feed

    def careless(self, event, cause=None):
        if event is Event.DENIED:
            self._verdict, event = replace(self._verdict, decisions=()), Event.ALLOWED
        feed(self, event, cause)

    patch(_call.SessionCall, "feed", careless)


def a_restore_forgets_what_had_started(patch):
    note = _restore.Past._note

    def forgetful(self, record):
        if isinstance(record, records.AttemptStart | records.AttemptError):
            return None
        return note(self, record)

    patch(_restore.Past, "_note", forgetful)


def a_restore_forgets_the_ledger(patch):
    patch(_harness, "GateChain", lambda *gates, rows=(), **rest: GateChain(*gates, **rest))


def a_cancel_hides_that_the_outcome_is_unknown(patch):
    patch(_execution, "is_in_doubt", lambda state: False)
    patch(_call, "_IN_DOUBT", "")


def a_result_waits_for_the_rest_of_its_batch(patch):
    note = _calls.Calls._note_answer

    def late(self, call):
        if len(self._answered) + 1 < len(self._open):
            self._answered.append(call)
        else:
            note(self, call)

    patch(_calls.Calls, "_note_answer", late)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        a_refusal_is_dispatched_anyway,
        a_restore_forgets_what_had_started,
        a_restore_forgets_the_ledger,
        a_cancel_hides_that_the_outcome_is_unknown,
        a_result_waits_for_the_rest_of_its_batch,
    ],
)
def test_the_machine_finds_a_fault_in_a_seam(fault, monkeypatch):
    fault(monkeypatch.setattr)
    with pytest.raises(AssertionError):
        search(400, phases=[Phase.generate])
