"""The port is fair to what the rules leave free, and plain about a broken adapter."""

import asyncio
import itertools
from dataclasses import replace

import pytest

from harness_spec.gate._trace import Ask, Reply, Setup
from harnesscheck import Target, gate
from harnesscheck._core.errors import AdapterError, UsageError
from harnesscheck._core.part import Offer
from harnesscheck.gate import _template
from harnesscheck.gate._cases import cases
from stateful_tests.gate.plain import PlainChain, each_call, whole_list
from tests.gate.support import having, run, verified


class BatchesEachTurn(PlainChain):
    """Decides a turn's calls first, and books their results last to first."""

    async def run(self, calls):
        for _, batch in itertools.groupby(calls, lambda call: call.turn):
            verdicts = [(call, self.decide(call)) for call in batch]
            for call, denier in verdicts:
                self.record(call, denier)
            await asyncio.sleep(1)
            for call, denier in reversed(verdicts):
                self.refuse(call, denier) if denier else self.dispatch(call)
        return self.report()

    def failed(self, call, text):
        self.shown.append("it went wrong")


class Fussy(PlainChain):
    """Turns down zero limits, charges for an empty text, and lets a tool's exception out."""

    def __init__(self, setup):
        if not (setup.allowed and setup.window and setup.budget):
            raise ValueError("limits must be positive")
        super().__init__(setup)

    def count(self, text):
        return len(text) + 3

    def cut(self, text):
        return text[: max(0, self.limit() - 3)]

    def raised(self, call, text):
        raise RuntimeError(text)


class KeepsBothEndsAroundAMark(PlainChain):
    def cut(self, text):
        words, half = text.split(), self.setup.cap // 2
        over = len(words) > self.setup.cap
        return " ".join([*words[:half], "[some output left out]", *words[-half:]]) if over else text


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(each_call(PlainChain), id="plain"),
        pytest.param(whole_list(BatchesEachTurn), id="batches"),
        pytest.param(each_call(Fussy), id="fussy"),
    ],
)
def test_a_correct_chain_holds_every_rule(target):
    reports = verified(target)
    assert having("holds", reports) == set(reports)


def test_a_mark_on_top_of_the_cap_breaks_only_the_should():
    target, step = each_call(KeepsBothEndsAroundAMark), Ask(1, "read", tokens=30)
    assert not run(target, Setup(cap=8), step).findings
    findings = run(target, Setup(cap=8, budget=10), step).findings
    assert [finding.rule for finding in findings] == ["gate.budget-never-overshot"]


def test_a_whole_list_that_a_tools_exception_aborts_has_lost_its_outcomes():
    steps = Ask(1, "read", reply=Reply.RAISED_ERROR), Ask(2, "read")
    [finding] = run(whole_list(Fussy), Setup(), *steps).findings
    assert finding.rule == "gate.every-call-audited"
    assert "RuntimeError" in finding.message


def chain_with(**methods):
    return each_call(type("Chain", (PlainChain,), methods))


def test_a_ledger_that_keeps_only_its_last_hundred_rows_is_found():
    def book(self, call, tokens):
        self.rows = [*self.rows[-99:], gate.Row(call.turn, call.tool, tokens)]

    case = cases(Offer())["long-session"]
    findings = run(chain_with(book=book), case.setup, *case.steps).findings
    assert {finding.rule for finding in findings} == {"gate.ledger-only-successes"}


def reporting(**fields):
    return chain_with(report=lambda self: replace(PlainChain.report(self), **fields))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Target(gate=lambda setup: print), "must return EachCall or WholeList"),
        (Target(gate=lambda setup: int("x")), "raised while building"),
        (chain_with(submit=lambda self, call: None), "never reached setup.run"),
        (chain_with(submit=lambda self, call: call.name), "raised AttributeError"),
        (chain_with(report=lambda self: 1 / 0), r"report\(\) raised"),
        (chain_with(report=lambda self: {}), "must be of type harnesscheck.gate.Report"),
        (chain_with(count=lambda self, text: 0.5), "counter must give an int"),
        (chain_with(dispatch=lambda self, c: self.setup.run(c.tool, {})), "arguments, unchanged"),
        (chain_with(decide=lambda self, call: "AllowList"), "refused by the gate 'AllowList'"),
        (reporting(rows=[(1, "read", 1)]), "each of rows must be of type harnesscheck.gate.Row"),
        (reporting(rows=[gate.Row(1, "read", "1")]), "a row's tokens must be of type int"),
        (reporting(shown=None), "must say what was `shown`"),
        (reporting(shown=[]), "`shown` has no text for it"),
    ],
)
def test_a_broken_adapter_is_named_and_gets_no_verdict(target, message):
    with pytest.raises(AdapterError, match=message):
        verified(target)


@pytest.mark.parametrize(
    ("setup", "message"), [(Setup(patterns=("(",)), "pattern '.' is bad"), (Setup(), "calls 'x'")]
)
def test_a_wrongly_edited_scenario_is_not_held_against_the_target(setup, message):
    with pytest.raises(UsageError, match=message):
        run(each_call(PlainChain), setup, Ask(1, "x"))


@pytest.mark.slow
def test_the_adapter_that_init_writes_holds_what_it_declares():
    reports = verified(_template.target)
    assert having("holds", reports) == set(reports) - having("unsupported", reports)
    assert "gate.truncates-after-run" in having("holds", reports)
