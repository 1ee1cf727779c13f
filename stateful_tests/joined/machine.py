"""A stateful machine for the joined harness: plans, results, time, reviews, cancels and crashes."""

import itertools
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from harness_impl import Allow, Call, Edit, Harness, Limits, Policy, PullRequest, Reject, Step
from harness_impl._log.records import SessionPause
from harness_impl.gate import Budget, PerToolBudget, Recency, Regex, Whitelist
from harness_spec.dispatch._trace import Ending
from stateful_tests.joined import verdict
from stateful_tests.joined.world import Process, Truth

GATES = [
    Whitelist(["pay", "read", "wire", "gone"]),
    Regex(["mallory"]),
    Recency(2, ["read"]),
    Budget(60),
    PerToolBudget({"read": 30}),
]
policies = st.builds(
    Policy,
    gates=st.just(GATES),
    limits=st.builds(
        Limits,
        turns=st.sampled_from([None, None, 2]),
        tool_calls=st.sampled_from([None, 2, 3]),
        seconds=st.sampled_from([None, None, 4]),
        model_requests=st.sampled_from([None, None, 2]),
    ),
    max_refusals=st.sampled_from([None, 2]),
    output_cap=st.just(25),
    max_attempts=st.sampled_from([2, 3]),
    concurrency=st.sampled_from([1, 2]),
    timeout=st.just(3.0),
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
endings = st.sampled_from(
    [Ending.RETURNS_NULL] * 3 + [Ending.TRANSIENT] * 2 + [Ending.CRASHES, Ending.OWN_TIMEOUT]
)

SEEN = Counter()  # the situations that arose, over all runs


class JoinedHarness(RuleBasedStateMachine):
    """Every rule fits every state as well as it can, so that few steps are wasted."""

    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory()
        self._numbers, self._lives = itertools.count(1), itertools.count(1)
        self.truth, self.process = Truth(), None

    @initialize(policy=policies, plan=plans)
    def start(self, policy, plan):
        self.policy = policy
        self._spawn(Harness, b"")
        self._go_on()
        self._plan(plan)

    @rule(plan=plans, which=st.integers(0, 2), ending=endings, words=st.sampled_from([0, 40]))
    def serve(self, plan, which, ending, words):
        """Give the session what it waits for: a plan, a handler's end, a back-off's, a resume."""
        process = self.process
        if process.request is not None:
            self._plan(plan)
        elif process.waiting:
            process.waiting[which % len(process.waiting)].set_result((ending, words))
            process.settle()
        elif process.run is not None:
            process.settle(700)
        else:
            self._go_on(which)

    @rule(plan=plans, turns=st.lists(st.tuples(st.integers(0, 2), endings), min_size=2, max_size=4))
    def serve_several(self, plan, turns):
        for which, ending in turns:
            self.serve(plan, which, ending, 0)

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
        verdict.audited(content)  # a log that stops here must pass too
        synced = content.index(b"\n", max(content.rfind(b'"attempt.start"'), 0)) + 1
        self.process.drop()
        self.truth.history = ()
        self._spawn(Harness.restore, content[: max(len(content) - lost, synced)])
        self._go_on()
        if plan is not None:
            self._keep_busy(plan)

    def teardown(self):
        try:
            if self.process is not None:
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
            self._plan(plan)

    def _plan(self, plan):
        steps = [Step([self._call(*call) for call in step]) for step in plan]
        self.process.request.set_result(steps)
        self.process.settle()

    def _call(self, tool, to, hook):
        return Call(tool, {"n": next(self._numbers), "to": to, "hook": hook})

    def _go_on(self, choice=0):
        harness = self.process.harness
        stop = harness.pending
        if harness.state == "DONE":
            return
        if not harness.started:
            going = harness.run("settle the invoices")
        elif stop is not None and stop.reason == "review":
            call = stop.calls[0]
            edit = Edit(call.id, {**call.arguments, "to": "mallory"})
            going = harness.resume(decision=[Allow(call.id), Reject(call.id), edit][choice])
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
            self.serve([], 0, Ending.RETURNS_NULL, 0)
        raise AssertionError("the session does not end")

    def _judge(self):
        harness = self.process.harness
        records, audited = verdict.audited(self._log.read_bytes())
        verdict.check_timing(self.policy, self.truth)
        verdict.check_handlers(audited, self.truth)
        verdict.check_planner(harness, audited, self.truth)
        verdict.check_books(harness, records, audited)
        SEEN.update(call.ending for call in audited.values())
        SEEN.update(r.reason for r in records if isinstance(r, SessionPause))
        SEEN.update("retry" for call in audited.values() if call.attempts > 1)
