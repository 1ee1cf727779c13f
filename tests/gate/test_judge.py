"""Traces that the suite's own world never makes: batches, and logs that were cut or forged."""

import pickle

import pytest

from harness_spec._judges.gate.judge import Judge, judge
from harness_spec.gate import GateDecision, Row
from harness_spec.gate._trace import (
    Asked,
    Counted,
    Decided,
    Dispatched,
    Ended,
    Output,
    Setup,
    UserGate,
)

FEATURES = {"output-cap", "regex", "custom-gates"}


def decided(call, denier=None, turn=1, tool="read", **args):
    decisions = (GateDecision(denier, False, "no"),) if denier else ()
    return [Asked(call, turn, tool, args), Decided(call, turn, tool, not denier, decisions)]


def booked(call, shown, of=None, turn=1):
    output = Output(of or shown, shown, shown)
    return [Dispatched(call), Ended(call, output, (Row(turn, "read", shown),))]


def blamed(setup, *parts):
    facts = [fact for part in parts for fact in part]
    return [(finding.rule, finding.fact) for finding in judge(setup, FEATURES, facts).findings]


def test_a_batch_is_held_to_the_ledger_at_its_decisions_and_cut_at_its_results():
    batch = [decided(1), decided(2), booked(2, 5)]
    assert blamed(Setup(budget=5), *batch, booked(1, 0, of=3), decided(3, "budget")) == []
    assert blamed(Setup(budget=5), *batch, booked(1, 3)) == [("gate.budget-never-overshot", 7)]
    assert blamed(Setup(budget=5), *batch, decided(3)) == [("gate.budget", 7)]


def test_refusals_are_counted_while_their_batch_is_open():
    batch = [decided(1), decided(2, "whitelist", tool="pay")]
    assert blamed(Setup(("read",)), *batch, [Counted(1)]) == []
    assert blamed(Setup(("read",)), *batch, [Counted(0)]) == [("gate.refusals-counted", 4)]


@pytest.mark.parametrize(
    ("forgery", "at"),
    [
        ([Dispatched(1)], 2),
        ([Dispatched(1), Ended(1, None, ())], 2),
        ([Ended(1, None, ()), Dispatched(1)], 3),
        ([Dispatched(7)], 2),
        (booked(1, 1)[1:], 2),
    ],
)
def test_a_refused_call_that_is_made_to_look_run_is_found(forgery, at):
    assert blamed(Setup(()), decided(1, "whitelist"), forgery) == [("gate.refusal-never-runs", at)]


def test_a_right_trace_has_no_finding_wherever_it_is_cut():
    facts = [*decided(1), *decided(2, "whitelist", tool="pay"), *booked(1, 2), Ended(2, None, ())]
    for length in range(len(facts) + 1):
        assert blamed(Setup(("read",)), facts[:length]) == []


def test_outcomes_must_be_on_record_in_order_and_once():
    first, second = decided(1), decided(2)
    swapped = [first[0], second[0], second[1], first[1]]
    assert blamed(Setup(), swapped) == [("gate.every-call-audited", 3)]
    assert blamed(Setup(), first, booked(1, 1), first[1:]) == [("gate.every-call-audited", 4)]


def test_a_second_row_for_a_call_is_found():
    facts = [decided(1), booked(1, 1), booked(1, 1)[1:]]
    assert blamed(Setup(), *facts) == [("gate.ledger-only-successes", 4)]


def test_a_users_gate_of_unknown_logic_may_deny_but_an_undeclared_one_may_not():
    assert blamed(Setup(custom=(UserGate("mine"),)), decided(1, "mine")) == []
    assert blamed(Setup(), decided(1, "mine")) == [("gate.refusal-never-runs", 1)]


@pytest.mark.parametrize(
    ("args", "if_allowed", "if_denied"),
    [
        ({"a": "x rm -rf"}, ["gate.regex"], []),
        ({"a": ["rm -rf"]}, ["gate.regex-per-argument"], []),
        ({"a": "x.env"}, ["gate.regex-per-argument"], []),
        ({"a": "rm", "b": "-rf"}, [], []),
        ({"rm -rf": 1}, [], []),
        ({"a": "ls"}, [], ["gate.regex"]),
    ],
)
def test_a_match_binds_by_where_it_is(args, if_allowed, if_denied):
    setup = Setup(patterns=("rm -rf", r"\.env$"))
    assert [rule for rule, _ in blamed(setup, decided(1, **args))] == if_allowed
    assert [rule for rule, _ in blamed(setup, decided(1, "regex", **args))] == if_denied


def test_a_gate_that_only_ever_passes_calls_is_not_exercised():
    exercised = judge(Setup(("read",), window=1, budget=9), (), decided(1) + booked(1, 1)).exercised
    assert not {"gate.whitelist", "gate.recency", "gate.budget", "gate.order"} & set(exercised)


def test_findings_point_at_the_numbers_given():
    fold = Judge(Setup(()), ())
    for line, fact in zip((10, 20), decided(1), strict=True):
        fold.see(fact, line)
    assert [(f.rule, f.fact) for f in fold.finish().findings] == [("gate.whitelist", 20)]


def test_the_fold_does_not_grow_with_finished_calls():
    def size(calls):
        fold = Judge(Setup(window=1, budget=10**6, shares={"read": 10**6}), FEATURES)
        for call in range(1, calls):
            for fact in decided(call, turn=call) + booked(call, 1, turn=call):
                fold.see(fact)
        assert not fold.judgement.findings
        return len(pickle.dumps(fold))

    assert size(1500) == size(300)
