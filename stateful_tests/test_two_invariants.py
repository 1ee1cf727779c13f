"""Refusals never enter the ledger, and a non-idempotent timeout is never retried.

Both are `@invariant`s of a Hypothesis machine that drives the whole reference harness through
plans, reviews, cancels, power cuts and restores (joined/machine.py). Each mutant here breaks one
of them only after a restore. The machine is given no scenario: it finds one, and shrinks it.
"""

from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from harness_impl import Harness, TransientError
from harness_impl._harness import _harness
from harness_impl.gate import GateChain, Row
from stateful_tests.joined.machine import JoinedHarness

SEARCH = settings(
    stateful_step_count=12,
    deadline=None,
    database=None,
    phases=[Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


def search(machine, examples):
    with mock.patch("os.fsync"):  # the machine decides what a power cut leaves on the disk
        run_state_machine_as_test(
            seed(0)(lambda: machine()), settings=settings(SEARCH, max_examples=examples)
        )


def test_the_reference_keeps_both_invariants_through_crashes_and_restores():
    search(JoinedHarness, 30)


class RestoreBooksRefusals(Harness):
    """Rebuilds the ledger with a row of no tokens for each refusal in the log."""

    @classmethod
    def restore(cls, *arguments, **settings):
        def chain(*gates, rows=(), refusals=0, **rest):
            rows = [*[Row(1, "refused", 0)] * refusals, *rows]
            return GateChain(*gates, rows=rows, refusals=refusals, **rest)

        with mock.patch.object(_harness, "GateChain", chain):
            return super().restore(*arguments, **settings)


class RestoreRetriesTimeouts(Harness):
    """Its recovery path wraps each tool in a client that calls every timeout transient."""

    @classmethod
    def restore(cls, planner, tools, *arguments, **settings):
        def wrapped(tool):
            async def handler(arguments):
                try:
                    return await tool.handler(arguments)
                except TimeoutError as error:
                    raise TransientError("try again") from error

            return replace(tool, handler=handler)

        return super().restore(planner, [wrapped(tool) for tool in tools], *arguments, **settings)


class BooksRefusals(JoinedHarness):
    harness, judged = RestoreBooksRefusals, False


class RetriesTimeouts(JoinedHarness):
    harness, judged = RestoreRetriesTimeouts, False

    def at_most_once(self):
        """Switched off: it would see the second payment too, and is checked first."""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "invariant", "message"),
    [
        (BooksRefusals, "refusal_never_in_ledger", "was refused, yet the ledger gained"),
        (RetriesTimeouts, "unsafe_timeout_never_retries", "after an attempt that timed out"),
    ],
)
def test_the_machine_alone_catches_a_mutant_and_shrinks_it(machine, invariant, message):
    with pytest.raises(AssertionError, match=message) as caught:
        search(machine, 300)
    notes = "\n".join(caught.value.__notes__)
    program = notes[notes.index("state = ") : notes.index("state.teardown()")]
    steps = [
        line for line in program.splitlines() if line.startswith("state.") and "()" not in line
    ]
    assert any("crash_and_restore" in step for step in steps)
    assert len(steps) <= 6

    names = {machine.__name__: machine}
    with pytest.raises(AssertionError, match=message):
        try:
            exec(program + f"state.{invariant}()", names)
        finally:
            names["state"].teardown()
