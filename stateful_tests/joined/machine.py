"""A stateful machine for the joined harness: plans, results, time, reviews, cancels and crashes.

The spec's monitors are its invariants, checked after every step. At teardown the session is run
to its end, and the three judges and the audit see all of it. A plan is a list of steps, a step is
a list of calls, and a call is (tool, payee, what the hooks do with it).
"""

import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from harness_impl import Allow, Call, Edit, Harness, Limits, Policy, PullRequest, Reject, Step
from harness_impl._log.records import SessionPause
from harness_impl.gate import Budget, PerToolBudget, Recency, Regex, Whitelist
from harness_spec.dispatch._trace import Ending
from harness_spec.gate._invariants import RefusalNeverInLedger, RunsOnlyIfAllowed
from stateful_tests.joined import verdict
from stateful_tests.joined.monitors import gate_breach
from stateful_tests.joined.world import TIMEOUT_MS, Process, Truth

GATES = [
    Whitelist(["pay", "read", "wire", "gone"]),
    Regex(["mallory"]),
    Recency(2, ["read"]),
    Budget(60),
    PerToolBudget({"read": 30}),
]
limits = st.fixed_dictionaries(
    {},
    optional={
        "turns": st.just(2),
        "tool_calls": st.sampled_from([2, 3]),
        "seconds": st.just(4),
        "model_requests": st.just(2),
    },
)
calls = st.sampled_from(
    [
        *[
            (tool, "ann", "")
            for tool in ("pay", "read", "pay", "read", "pay", "wire", "gone", "rm")
        ],
        *[("pay", to, "") for to in ("mallory", 7)],
        *[("pay", "ann", hook) for hook in ("review", "abort", "crash", "crash after", "redirect")],
    ]
)
plans = st.lists(st.lists(calls, max_size=3), min_size=1, max_size=2)
endings = st.sampled_from(["returns_null"] * 3 + ["own_timeout", "transient"] * 2 + ["crashes"])
DECISIONS = ("allow", "reject", "edit")

SEEN = Counter()  # the situations that arose, over all runs


class JoinedHarness(RuleBasedStateMachine):
    harness = Harness  # a mutant puts its own here
    judged = True  # if not, only the invariants are checked

    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory()
        self._numbers, self._lives = itertools.count(1), itertools.count(1)
        self.truth, self.process = Truth(), None

    @invariant()
    def refusal_never_in_ledger(self):
        assert not (breach := self._gate_breach(RefusalNeverInLedger())), breach

    @invariant()
    def unsafe_timeout_never_retries(self):
        handlers = self.truth.handlers
        assert not (breach := handlers.breaches.get(handlers.no_retry)), breach

    @invariant()
    def runs_only_if_allowed(self):
        assert not (breach := self._gate_breach(RunsOnlyIfAllowed())), breach

    @invariant()
    def at_most_once(self):
        handlers = self.truth.handlers
        assert not (breach := handlers.breaches.get(handlers.at_most_once)), breach

    @initialize(
        limits=limits,
        max_refusals=st.sampled_from([None, 2]),
        max_attempts=st.sampled_from([2, 3]),
        concurrency=st.sampled_from([1, 2]),
        plan=plans,
    )
    def start(self, limits, plan, **settings):
        self.policy = Policy(
            gates=GATES,
            limits=Limits(**limits),
            output_cap=25,
            timeout=TIMEOUT_MS / 1000,
            **settings,
        )
        self._spawn(self.harness, b"")
        self._go_on()
        self.give_plan(plan)

    @precondition(lambda self: self.process.request is not None)
    @rule(plan=plans)
    def give_plan(self, plan):
        steps = [Step([self._call(*call) for call in step]) for step in plan]
        self.process.request.set_result(steps)
        self.process.settle()

    @precondition(lambda self: self.process.waiting)
    @rule(which=st.integers(0, 2), ending=endings, words=st.sampled_from([0, 40]))
    def end_handler(self, which, ending, words):
        waiting = self.process.waiting
        waiting[which % len(waiting)].set_result((Ending(ending), words))
        self.process.settle()

    @precondition(lambda self: self.process.run is None and self.process.harness.state != "DONE")
    @rule(decision=st.sampled_from(DECISIONS))
    def resume(self, decision):
        """With more budget if a limit is reached, and with `decision` if a review is open."""
        self._go_on(decision)

    @rule(plan=plans, turns=st.lists(st.tuples(st.integers(0, 2), endings), min_size=1, max_size=4))
    def carry_on(self, plan, turns):
        """Give the session whatever it waits for, a few times over, so that runs get far."""
        for which, ending in turns:
            if self.process.request is not None:
                self.give_plan(plan)
            elif self.process.waiting:
                self.end_handler(which, ending, 40 * (which == 2))
            elif self.process.run is not None:
                self.process.settle(700)
            else:
                self._go_on(DECISIONS[which])

    @rule(ms=st.sampled_from([700, 3100]), plan=plans)
    def wait(self, ms, plan):
        self.process.settle(ms)
        self._keep_busy(plan)

    @precondition(lambda self: self.process.run is not None)
    @rule(plan=plans)
    def cancel(self, plan):
        self.process.cancel()
        self.process.settle()
        self._keep_busy(plan)

    @precondition(lambda self: self.process.request is not None)
    @rule()
    def fail_to_plan(self):
        self.process.request.set_exception(ConnectionError("the model is down"))
        self.process.settle()

    @precondition(lambda self: self.process.run is None and self.process.harness.pending)
    @rule(close=st.sampled_from([False, False, False, True]))
    def resume_bare_or_close(self, close):
        stop = self.process.harness.pending
        if isinstance(stop, PullRequest) and close:
            self.process.harness.close()
        elif isinstance(stop, PullRequest) and stop.reason != "review":
            self.process.start(self.process.harness.resume())
            self.process.settle()

    @rule(lost=st.sampled_from([0, 0, 1, 60, 150, 300, 600]), plan=st.none() | plans)
    def crash_and_restore(self, lost, plan):
        """As in a power cut: what followed the last attempt's start may not be on the disk."""
        content = self._log.read_bytes()
        if self.judged:
            verdict.audited(content)  # a log that stops here must pass too
        synced = content.index(b"\n", max(content.rfind(b'"attempt.start"'), 0)) + 1
        self.process.drop()
        self.truth.history = ()
        self._spawn(self.harness.restore, content[: max(len(content) - lost, synced)])
        self._go_on()
        if plan is not None:
            self._keep_busy(plan)

    def teardown(self):
        try:
            # Hypothesis tears down after a failure too, and a second one would hide the first.
            if self.judged and self.process is not None and sys.exception() is None:
                self._drain()
                self._judge()
        finally:
            if self.process is not None:
                self.process.drop()
            self._folder.cleanup()

    def _spawn(self, make, content):
        self._log = Path(self._folder.name, f"{next(self._lives)}.jsonl")
        self._log.write_bytes(content)
        self.process = None
        self.process = Process(make, self.policy, self._log, self.truth)

    def _keep_busy(self, plan):
        """So that the next disturbance meets calls in flight."""
        if self.process.run is None:
            self._go_on()
        if self.process.request is not None:
            self.give_plan(plan)

    def _call(self, tool, to, hook):
        n = next(self._numbers)
        self.truth.handlers.planned(tool, n)
        return Call(tool, {"n": n, "to": to, "hook": hook})

    def _gate_breach(self, monitor):
        return gate_breach(monitor, self._log.read_bytes(), self.process.harness, self.truth)

    def _go_on(self, decision="allow"):
        harness = self.process.harness
        stop = harness.pending
        if harness.state == "DONE":
            return
        if not harness.started:
            going = harness.run("settle the invoices")
        elif stop is not None and stop.reason == "review":
            call = stop.calls[0]
            edit = Edit(call.id, {**call.arguments, "to": "mallory"})
            decisions = {"allow": Allow(call.id), "reject": Reject(call.id), "edit": edit}
            going = harness.resume(decision=decisions[decision])
        elif stop is not None and stop.limit:
            going = harness.resume(
                extend=Limits(turns=1, tool_calls=2, seconds=9, model_requests=1)
            )
        else:
            going = harness.resume()
        self.process.start(going)
        self.process.settle()

    def _drain(self):
        process = self.process
        for _ in range(200):
            if process.harness.state == "DONE" and not process.waiting:
                process.runtime.call(process.harness.drain)
                return
            self.carry_on([], [(0, "returns_null")])
        raise AssertionError("the session does not end")

    def _judge(self):
        for check in self.invariants:
            check.function(self)
        harness = self.process.harness
        records, audited = verdict.audited(self._log.read_bytes())
        verdict.check_timing(self.policy, self.truth)
        verdict.check_handlers(audited, self.truth)
        verdict.check_planner(harness, audited, self.truth)
        verdict.check_books(harness, records, audited)
        SEEN.update(call.ending for call in audited.values())
        SEEN.update(r.reason for r in records if isinstance(r, SessionPause))
        SEEN.update("retry" for call in audited.values() if call.attempts > 1)
