import dataclasses
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_impl.gate import (
    Budget,
    Call,
    CustomGate,
    GateChain,
    GateDecision,
    PerToolBudget,
    Recency,
    Regex,
    Row,
    Whitelist,
    estimate_tokens,
)


def call(turn=1, tool="read", **args):
    return Call(turn, tool, args)


def succeed(chain, text, turn=1, tool="read"):
    return chain.book(chain.decide(call(turn, tool)), text)


def test_an_outcome_lists_each_consulted_gate_up_to_the_denial():
    chain = GateChain([Whitelist(["read"]), Regex(["rm"]), Recency(3), Budget(9)])
    outcome = chain.decide(call(cmd="rm x"))
    assert outcome.decisions == (
        GateDecision("whitelist", True),
        GateDecision("regex", False, "an argument matches the forbidden pattern rm"),
    )
    assert (outcome.allowed, chain.refusals, list(chain.ledger)) == (False, 1, [])


def test_a_batch_shares_the_budget_in_the_order_of_its_results():
    chain = GateChain([Budget(20)], count=len)
    first, second, third = (chain.decide(call(tool=tool)) for tool in "abc")
    assert chain.book(third, "x" * 15).text == "x" * 15
    assert chain.book(first, "y" * 15).text == "y" * 5
    assert chain.book(second, "z").text == ""
    assert list(chain.ledger) == [Row(1, "c", 15), Row(1, "a", 5), Row(1, "b", 0)]


def test_a_late_result_does_not_move_the_latest_turn_back():
    chain = GateChain()
    early = chain.decide(call(1))
    succeed(chain, "x", turn=4)
    chain.book(early, "x")
    assert chain.ledger.latest_turn == 4


def test_a_chain_rebuilt_from_rows_and_refusals_decides_alike():
    gates = [Recency(1), Budget(10), PerToolBudget({"read": 4})]
    old = GateChain(gates, count=len)
    succeed(old, "xxxx", turn=2)
    old.decide(call(2))
    new = GateChain(gates, count=len, rows=old.ledger, refusals=old.refusals)
    probes = [call(3), call(3, "write"), call(4, "write")]
    assert [new.decide(c) for c in probes] == [old.decide(c) for c in probes]
    assert (new.refusals, new.ledger.tokens, new.ledger.tokens_of("read")) == (3, 4, 4)


def test_a_decision_runs_no_more_lines_as_the_ledger_grows():
    def lines(rows):
        gates = [Recency(3), Budget(10**9), PerToolBudget({"read": 10**9})]
        chain = GateChain(gates, rows=[Row(1, "read", 1)] * rows)
        chain.decide(call())
        events, before = [], sys.gettrace()

        def tracer(frame, event, arg):
            if "harness_" in frame.f_globals.get("__name__", ""):
                events.append(event)
            return tracer

        sys.settrace(tracer)
        try:
            chain.decide(call())
        finally:
            sys.settrace(before)
        return len(events)

    assert lines(2000) == lines(1) > 0


def test_two_megabytes_are_cut_to_the_budget_mark_included():
    seen = succeed(GateChain([Budget(200)]), "x" * 2_000_000)
    assert seen.text == "x" * 788 + "\n[truncated]"
    assert (seen.tokens, seen.output_tokens, seen.truncated) == (200, 500_000, True)
    assert seen.row == Row(1, "read", 200)


def test_the_default_cap_is_8000_tokens():
    assert not succeed(GateChain(), "x" * 32_000).truncated
    assert succeed(GateChain(), "x" * 32_001).tokens == 8000


def test_an_error_is_capped_but_neither_booked_nor_cut_to_the_budget():
    chain = GateChain([Budget(1)], cap=20, count=len)
    seen = chain.book(chain.decide(call()), "e" * 99, failed=True)
    assert (seen.text, seen.row, len(chain.ledger)) == ("e" * 8 + "\n[truncated]", None, 0)


def test_run_turns_a_refusal_and_an_exception_into_capped_texts():
    chain = GateChain([Whitelist(["read"])], cap=45, count=len)
    assert chain.run(call(), lambda c: 1 / 0)[1] == "ZeroDivisionError: division by zero"
    text = chain.run(call(tool="x" * 99), pytest.fail)[1]
    assert text == "refused by whitelist: the tool 'x\n[truncated]"
    assert (chain.refusals, len(chain.ledger)) == (1, 0)


COUNTERS = [estimate_tokens, len, lambda t: len(t.split()), lambda t: len(t) * 7 % 11 + len(t) // 3]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab \n字\U0001f600", max_size=80), st.integers(0, 30), st.sampled_from(COUNTERS))
def test_what_is_shown_is_the_outputs_start_and_fits_whatever_the_counter(text, cap, count):
    seen = succeed(GateChain(cap=cap, count=count), text)
    assert seen.row.tokens == count(seen.text) <= cap
    assert text.startswith(seen.text.removesuffix("\n[truncated]"))
    assert (seen.text == text) == (count(text) <= cap)


@pytest.mark.parametrize(("text", "tokens"), [("", 0), ("abcde", 2), ("答案是", 3), ("a\ud800", 2)])
def test_the_default_counter_gives_a_cjk_character_a_whole_token(text, tokens):
    assert estimate_tokens(text) == tokens


def test_patterns_reach_any_depth_and_any_text():
    deep = ".env"
    for _ in range(5000):
        deep = [deep]
    chain = GateChain([Regex([r"\.env$", "^a.b$"])])
    assert not chain.decide(call(a="ok", b=deep)).allowed
    assert not chain.decide(call(a="a\ud800b")).allowed
    assert not chain.decide(call(a="a字b")).allowed
    assert chain.decide(call(a=".envy", b=[1, None, {".env": True}])).allowed


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert GateChain([Regex(["(a+)+$"])]).decide(call(text="a" * 100_000 + "!")).allowed


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (lambda call, ledger: {}["k"], "the gate crashed: KeyError: 'k'"),
        (lambda call, ledger: False, "the gate returned bool, not a reason or None"),
        (lambda call, ledger: "", "the gate gave no reason"),
        (lambda call, ledger: ledger.append(Row(1, "x", 1)), "no attribute 'append'"),
        (lambda call, ledger: setattr(ledger, "tokens", 0), "the gate crashed: AttributeError"),
    ],
)
def test_a_gate_that_misbehaves_has_refused(check, reason):
    chain = GateChain([CustomGate("mine", check)])
    assert reason in chain.decide(call()).denial.reason
    assert (chain.refusals, len(chain.ledger)) == (1, 0)


def test_a_row_cannot_be_changed():
    chain = GateChain(rows=[Row(1, "read", 1)])
    chain.ledger[:].clear()
    with pytest.raises(dataclasses.FrozenInstanceError):
        chain.ledger[0].tokens = 0


def test_a_users_gates_may_stand_anywhere():
    a, b, c = (CustomGate(name, lambda call, ledger: None) for name in "abc")
    outcome = GateChain([a, Whitelist(["read"]), b, Budget(1), c]).decide(call())
    assert [d.gate for d in outcome.decisions] == ["a", "whitelist", "b", "budget", "c"]


async def async_check(call, ledger):
    return None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GateChain([Budget(1), Recency(1)]), "recency gate must stand before the budget"),
        (lambda: GateChain([Budget(1), Budget(2)]), "two gates named 'budget'"),
        (lambda: GateChain([CustomGate("budget", print)]), "belongs to a built-in gate"),
        (lambda: GateChain([print]), "is not a gate"),
        (lambda: GateChain([Budget]), "is not a gate"),
        (lambda: GateChain([CustomGate("a", async_check)]), "must be a synchronous function"),
        (lambda: GateChain(cap=-1), "the cap must be 0 or more, not -1"),
        (lambda: GateChain(rows=[Row(1, "a", -1)]), "a row's tokens must be 0 or more"),
        (lambda: GateChain(refusals=-1), "the refusal count must be 0 or more"),
        (lambda: Regex(["("]), r"bad pattern '\('.*missing \)"),
        (lambda: Regex(["(?=a)"]), "a lookahead or lookbehind cannot"),
        (lambda: Regex("rm"), r"such as \['rm'\]"),
        (lambda: Whitelist("read"), r"such as \['read'\]"),
        (lambda: Recency(-1), "the window must be 0 or more"),
        (lambda: Budget(1.5), "the token budget must be a whole number"),
        (lambda: PerToolBudget({"a": -1}), "the share of 'a' must be 0 or more"),
    ],
)
def test_a_bad_policy_is_rejected_with_its_cause(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda chain: chain.decide(call(4, "pay")), "turns cannot run backwards: 4 comes after 5"),
        (lambda chain: chain.decide(call("6")), "the turn must be a whole number"),
        (lambda chain: succeed(chain, b"x", turn=5), "the output must be a string, not bytes"),
        (lambda chain: succeed(chain, "bad", turn=5), "the token counter's answer must be 0 or"),
    ],
)
def test_a_misuse_is_rejected_and_changes_nothing(misuse, message):
    chain = GateChain([Whitelist(["read"])], count=lambda text: -1 if text == "bad" else 1)
    succeed(chain, "x", turn=5)
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(chain)
    assert (list(chain.ledger), chain.refusals) == ([Row(5, "read", 1)], 0)
    assert chain.decide(call(5)).allowed


def test_a_refused_call_cannot_be_booked():
    chain = GateChain([Whitelist([])])
    with pytest.raises(ValueError, match="was refused, so it has no result"):
        succeed(chain, "x")
    assert not chain.ledger
