"""The monitors on traces written by hand: each breach beside the trace that is just legal."""

from dataclasses import replace

import pytest

from harness_spec.agent import _trace as t
from harness_spec.agent._invariants import monitors
from harness_spec.agent._trace import Outcome, Result, Start
from harnesscheck.agent._fragments import pieces
from harnesscheck.agent._kit import GUARD, PLAIN, REWRITES, call, reviewed
from tests.agent.test_judge import PAID, PAY, PAYS, RAISED, asked, ended, replied, resumed, started

AGAIN, PROMPT = started(3, "pay", 1), t.RunStarted(0, Start.PROMPT, t.Limits())
REFUND = replied(call("refund", 1))
APPROVED, REFUNDS = t.Reviewed(0, 1, True), started(1, "refund", 1)


def breached(*facts, setup=PLAIN):
    watching = monitors(reviewed(setup))
    seen = (m.rule.id for fact in (PROMPT, asked(), *facts) for m in watching if m.see(fact))
    return [rule.removeprefix("agent.") for rule in seen]


@pytest.mark.parametrize(
    ("between", "legal"),
    [
        ((), False),
        ((ended(1),), False),
        ((ended(1, Outcome.TRANSIENT),), True),
        ((ended(1, Outcome.LOST),), False),
        ((ended(1, Outcome.TIMEOUT), RAISED, resumed()), True),
        ((ended(1, Outcome.TIMEOUT), RAISED, t.Rebuilt(0), resumed()), True),
        ((ended(1, Outcome.TIMEOUT), RAISED, PROMPT), False),
        ((ended(1, Outcome.TIMEOUT), t.RunEnded(0), resumed()), False),
        ((ended(1, Outcome.CRASH), asked(PAY), RAISED, resumed()), False),
        ((ended(1), t.HookCrashed(0, 1), RAISED, resumed()), False),
        ((t.CancelRequested(0), ended(1, Outcome.CANCELLED), RAISED, resumed()), False),
        ((ended(1, Outcome.CANCELLED), RAISED, resumed()), False),  # a sibling's error, not its own
        ((ended(1, Outcome.CANCELLED, at=60_000), RAISED, resumed()), True),  # its timer's
        ((ended(1), asked(PAY, PAID), replied(PAY)), True),
    ],
)
def test_a_second_attempt_needs_a_transient_error_a_new_call_or_the_callers_word(between, legal):
    assert breached(*PAYS, *between, AGAIN) == ([] if legal else ["at-most-once"])


def test_equal_calls_under_two_ids_are_two_calls_and_under_one_id_one():
    both = (started(1, "pay", 1), AGAIN)
    assert breached(replied(PAY, replace(PAY, id="other")), *both) == []
    assert breached(replied(PAY, PAY), *both) == ["at-most-once"]


@pytest.mark.parametrize(
    ("facts", "legal"),
    [
        ((APPROVED, REFUNDS), True),
        ((t.ReviewAsked(0, 1), t.Waited(10**8, 10**8), REFUNDS), False),
        ((t.Reviewed(0, 2, True), REFUNDS), False),
        ((APPROVED, started(1, "refund", 1, 6)), False),
        ((t.Reviewed(0, 1, True, 6), REFUNDS), False),
        ((t.Reviewed(0, 1, True, 0), started(1, "refund", 1, 0)), True),
        ((APPROVED, t.HookRewrote(0, 1, 6), started(1, "refund", 1, 6)), True),
        ((APPROVED, asked(), REFUND, REFUNDS), False),
        ((APPROVED, t.InConversation(0, 1), PROMPT, asked(), REFUND, REFUNDS), False),
        ((APPROVED, t.InConversation(0, 1), REFUND, t.InConversation(0, 0), REFUNDS), True),
    ],
)
def test_an_approval_is_for_one_call_of_one_conversation(facts, legal):
    found = breached(REFUND, *facts, setup=replace(PLAIN, rewrites=REWRITES))
    assert found == ([] if legal else ["runs-only-if-allowed"])


def test_a_slow_guard_must_have_answered_for_the_very_arguments():
    setup, runs = replace(PLAIN, guard=replace(GUARD, slow=True)), started(1, "pay", 1)
    assert breached(replied(PAY), t.GuardAnswered(0, 1, "pay", 5), runs, setup=setup) == []
    for answer in (t.GuardAsked(0, 1), t.GuardAnswered(0, 1, "pay", 6)):
        assert breached(replied(PAY), answer, runs, setup=setup) == ["runs-only-if-allowed"]


@pytest.mark.parametrize(
    ("facts", "legal"),
    [
        ((asked(PAY, Result(PAY.id, "unknown")),), True),
        ((asked(),), False),
        ((RAISED, resumed(), asked()), False),
        ((RAISED, PROMPT, asked()), True),
        ((ended(1, Outcome.TRANSIENT), asked()), True),
    ],
)
def test_a_payment_that_started_in_a_stream_that_was_cut_stays_in_sight(facts, legal):
    streamed = t.ModelStreamed(0, tuple(pieces(0, PAY, [0, 9])))
    cut = (streamed, started(1, "pay", 1), t.StreamEnded(0, t.Stop.CUT))
    assert breached(*cut, *facts) == ([] if legal else ["effects-stay-visible"])
