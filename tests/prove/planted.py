"""Bugs planted in the spec's own source: each is one edit, and names the claims that must fall."""

import ast
import inspect
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from harnesscheck._prove.decisions import decisions, rebound


class Bug(NamedTuple):
    decision: str  # the edit is in its body, or in a helper or table of its module
    old: str
    new: str
    refutes: str  # names of claims and explorations; "contract" is the decision's own
    module: str = ""  # where the edit is, if not beside the decision

    @property
    def names(self):
        contract = f"{self.decision}-meets-its-contract"
        return [contract if name == "contract" else name for name in self.refutes.split()]


@contextmanager
def planted(bug):
    module = sys.modules[bug.module or decisions()[bug.decision].body.__module__]
    source = inspect.getsource(module)
    assert source.count(bug.old) == 1, f"{module.__name__} no longer has {bug.old!r} just once"
    before, after = ast.parse(source).body, ast.parse(source.replace(bug.old, bug.new)).body
    (edited,) = [b for a, b in zip(before, after, strict=True) if ast.dump(a) != ast.dump(b)]
    scope = dict(vars(module))
    exec(compile(ast.Module([edited], []), module.__file__, "exec"), scope)
    (name,) = [name for name, value in vars(module).items() if scope[name] is not value]
    real, faulty = getattr(module, name), scope[name]
    if not inspect.isfunction(real):
        with rebound([(real, faulty)]):
            yield
        return
    body = inspect.unwrap(real)
    code, body.__code__ = body.__code__, inspect.unwrap(faulty).__code__
    try:
        yield
    finally:
        body.__code__ = code


def in_step(part, old, new, refutes):
    """A bug in a part's `_step.py`. Each part lists these in `tests/prove/planted_PART.py`."""
    return Bug("", old, new, refutes, f"harness_spec.{part}._step")


def all_bugs():
    files = sorted(Path(__file__).parent.glob("planted_*.py"))
    return [*BUGS, *(b for file in files for b in import_module(f"tests.prove.{file.stem}").BUGS)]


# fmt: off
BUGS = [
    Bug("dispatch.is_retryable", "(kind == Kind.TIMEOUT and idempotent)", "kind == Kind.TIMEOUT",
        "contract unsafe-timeouts-never-retry only-the-last-attempt-may-have-committed"),
    Bug("dispatch.is_retryable", "return kind == Kind.TRANSIENT or",
        "return kind in (Kind.TRANSIENT, Kind.INTERNAL) or", "only-two-kinds-retry"),
    Bug("dispatch.should_retry", "and attempts < max_attempts", "and attempts <= max_attempts",
        "contract attempts-are-bounded"),
    Bug("dispatch.should_retry", "and attempts < max_attempts",
        "and attempts < min(max_attempts, 2**70)", "safe-failures-retry-while-attempts-remain"),
    Bug("dispatch.backoff_ms", "// 1000, MAX_BACKOFF_MS)", "// 1000, MAX_BACKOFF_MS + 1)",
        "contract back-off-is-positive-and-capped"),
    Bug("dispatch.backoff_ms", "range(1, 6)", "range(1, 5)", "back-off-grows-fourfold"),
    Bug("", "Kind.SCHEMA: -32602", "Kind.SCHEMA: -32600", "each-kind-has-its-code",
        "harness_spec.dispatch._values"),
    Bug("dispatch.admit", "if not valid:", "if not valid and key is KeyState.FREE:",
        "contract bad-calls-are-never-admitted"),
    Bug("dispatch.within_budget", "return used < budget", "return used <= budget",
        "contract the-call-budget-holds"),
    Bug("dispatch.admit", "return Admission.SHARE if", "return Admission.EXECUTE if",
        "a-key-has-at-most-one-execution a-repeat-shares-the-unfinished-execution "
        "no-call-waits-for-ever"),
    Bug("dispatch.admit", "if not same_call:", "if not same_call and key is KeyState.EXECUTING:",
        "a-key-answers-only-its-own-call"),
    Bug("dispatch.admit", "SHARE if key is KeyState.EXECUTING", "SHARE if key != 'remembered'",
        "no-call-waits-for-ever"),
    Bug("dispatch.may_have_committed", "TIMEOUT or kind is Kind.INTERNAL", "TIMEOUT",
        "contract what-may-have-committed-is-remembered"),
    Bug("dispatch.keeps_outcome", "(unknown and not idempotent)", "(unknown and idempotent)",
        "contract what-may-have-committed-is-remembered"),
    Bug("dispatch.next_key_state", "if state is KeyState.REMEMBERED and event", "if event",
        "contract a-key-has-at-most-one-execution keys-expire-after-their-handlers-exit"),
    Bug("dispatch.next_key_state", "return KeyState.REMEMBERED", "return KeyState.FREE",
        "only-expiry-forgets"),
    Bug("dispatch.busy_after_request", "min(busy + 1, limit)", "busy + 1",
        "contract slots-are-bounded"),
    Bug("dispatch.busy_after_release", "busy if anyone_waits else busy - 1", "busy - 1",
        "contract slots-come-back no-call-waits-for-ever"),

    Bug("gate.may_precede", "BuiltIn.RECENCY, BuiltIn.BUDGET", "BuiltIn.BUDGET, BuiltIn.RECENCY",
        "contract built-in-gates-have-one-order", "harness_spec.gate._values"),
    Bug("gate.consults_next", "return not denied and consulted", "return consulted",
        "contract the-first-denial-wins"),
    Bug("gate.consults_next", "and consulted < gates", "and consulted < min(gates, 1000)",
        "the-first-denial-wins"),
    Bug("gate.is_stale", "latest_turn > window", "latest_turn >= window",
        "contract recency-turns-at-the-window"),
    Bug("gate.is_stale", "and not refresher and", "and", "recency-never-locks-out"),
    Bug("gate.is_spent", "return used >= budget", "return used > budget",
        "contract a-budget-turns-when-it-is-reached"),
    Bug("gate.book", "return Books(ledger, books.refusals + 1)",
        "return Books(Totals(ledger.rows + 1, ledger.tokens, turn), books.refusals + 1)",
        "contract refusals-never-enter-the-ledger"),
    Bug("gate.book", "return books\n", "return Books(ledger, books.refusals + 1)\n",
        "the-books-tally-with-what-happened"),
    Bug("gate.book", "max(ledger.latest_turn, turn)", "turn", "totals-only-grow"),
    Bug("gate.allowance", "min(cap, budget - used)", "budget - used",
        "contract truncation-keeps-to-the-cap"),
    Bug("gate.allowance", "max(0, min(", "max(1, min(", "the-token-budget-is-never-overshot"),

    Bug("loop.next_state", "Trigger.ANSWER, (REFLECTING,)", "Trigger.ANSWER, (EXECUTING,)",
        "only-legal-transitions"),
    Bug("loop.next_state", "return paused_in\n", "return paused_in and PLANNING\n",
        "contract a-pause-ends-where-it-began-or-in-done"),
    Bug("loop.next_state", "Row((IDLE,), Trigger.RUN", "Row((IDLE, DONE), Trigger.RUN",
        "done-is-final"),
    Bug("loop.next_state", "Trigger.FINISH, (DONE,)", "Trigger.FINISH, (PLANNING,)",
        "only-legal-transitions"),
    Bug("loop.accepts", "Input.RESUME if paused else Input.RUN", "Input.RUN",
        "contract inputs-agree-with-the-table"),
    Bug("loop.accepts", "if state in WORKING else Input.RESULT", "if state in WORKING else None",
        "done-stays-reachable"),
    Bug("loop.pull_state", "if reason is Reason.TOOL_CALL else",
        "if reason in (Reason.TOOL_CALL, Reason.REVIEW) else",
        "contract tools-are-pulled-only-in-awaiting-tool"),
    Bug("loop.leave_executing", "Trigger.PAUSE if held else Trigger.SKIP", "Trigger.PAUSE",
        "contract an-abort-gives-reflecting"),
    Bug("loop.leave_executing", "Trigger.PAUSE if held", "Trigger.CLOSE if held",
        "a-spent-budget-gives-idle"),
    Bug("loop.forbidding", "and used >= limit", "and used > limit",
        "contract counters-never-pass-their-limits a-spent-budget-gives-idle done-stays-reachable"),
    Bug("loop.forbidding", "if work is Work.CALL and _reached(", "if _reached(",
        "no-pause-before-a-limit-is-reached"),
    Bug("loop.raised", "else limit + extra", "else limit + max(extra, 1)",
        "contract a-bare-resume-renews-nothing an-extension-buys-what-it-says"),
    Bug("loop.extended", "budget.tool_calls, extra.tool_calls", "budget.tool_calls, extra.turns",
        "each-limit-is-extended-by-its-own-amount"),
    Bug("loop.reflect", "return Choice.FINISH if wish is Choice.NEXT and not steps_left else wish",
        "return wish", "contract the-plan-is-followed-to-its-end done-stays-reachable"),
    Bug("loop.reflect", "REPLAN if bad_call else", "REPLAN if bad_call and steps_left else",
        "a-bad-call-leads-back-to-planning"),
    Bug("loop.ending", "GOAL_MET if planned else Ending.NO_PLAN", "GOAL_MET",
        "contract an-empty-plan-ends-and-meets-no-goal"),
    Bug("loop.too_many_refusals", "_reached(run, threshold)", "_reached(run - 1, threshold)",
        "contract a-run-of-refusals-is-stopped"),

    Bug("task.metric_suits", "MCQ: (Metric.EXACT_MATCH,", "MCQ: (Metric.F1, Metric.EXACT_MATCH,",
        "contract each-category-takes-only-its-own-metrics"),

    Bug("agent.standing", "if ruling is Ruling.DENIES:", "if ruling == 'denies' and not approved:",
        "contract no-approval-overrides-a-refusal"),
    Bug("agent.rerun", "if last is Ending.TIMED_OUT and not idempotent:", "if False:",
        "contract what-may-have-committed-never-reruns"),
    Bug("agent.rerun", "fits(attempts + 1, max_attempts)", "fits(attempts, max_attempts)",
        "agent-and-dispatcher-agree-on-retries"),
    Bug("agent.fits", "or count <= limit", "or count < limit",
        "contract a-limit-has-room-for-exactly-its-number"),
]
# fmt: on
