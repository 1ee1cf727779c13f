"""Hypothesis machines, one in each part's module, to run under your own settings or steps.

    from dataclasses import replace

    from adapter import target
    from hypothesis import settings, strategies
    from hypothesis.stateful import rule

    from harnesscheck.stateful import dispatch

    class Payments(dispatch.Machine):
        target = target

        def choose_setup(self, suggested):
            return replace(suggested, max_attempts=5)

        @rule(call=strategies.integers(100, 110))
        def charge_that_fails_at_once(self, call):
            self.step(dispatch.Submit(call, "charge", {"amount": call}))
            self.step(dispatch.Finish(call, dispatch.Ending.TRANSIENT))

    TestPayments = Payments.TestCase
    TestPayments.settings = settings(TestPayments.settings, max_examples=20, derandomize=True)

Each of the spec's invariants is an `@invariant` under its own name, checked after every step. The
other rules are judged at teardown. Hypothesis prints a failure as a program, which runs after
`from harnesscheck.stateful.dispatch import *`.

A run that breaks a MUST raises `Violation`. Set `strict = True` on the class to include the
SHOULDs, `ignore = {"dispatch.backs-off"}` to leave rules out, and `spec = "1.0"` to leave out newer
ones. A run that needs an undeclared feature, or cannot be taken to its end, raises `NotJudged`.

The machines run in your own process, with no watchdog, and stop at the first violation. The clocks
and `random` are put back after each run.
"""

from harnesscheck.stateful._base import NotJudged, Violation

__all__ = ["NotJudged", "Violation"]
