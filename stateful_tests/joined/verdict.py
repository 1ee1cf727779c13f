"""Holds a run of the joined harness against all three judges, and its log against the truth."""

import io
from collections import Counter

from harness_impl._log import Reader
from harness_impl._log.records import Answer, ToolCall
from harness_impl.gate._tokens import MARK
from harness_spec._judges.dispatch.judge import judge
from harness_spec.dispatch import _trace as trace
from harnesscheck._audit.log.auditor import Auditor
from stateful_tests.joined.world import TOOLS


def audited(content):
    """The log's records and calls, once the loop, gate and dispatch judges have passed it."""
    header, *records = Reader(io.BytesIO(content), "the log")
    calls = []
    auditor = Auditor(header, calls.append)
    breaches = [b for line, record in enumerate(records, 2) for b in auditor.see(line, record)]
    breaches += auditor.finish()
    assert not breaches, breaches
    return records, {f"{header.session}/{call.id}": call for call in calls}


def check_timing(policy, truth):
    """A log cannot show timers, so the dispatch judge also hears the handlers themselves."""
    setup = trace.Setup(
        TOOLS,
        max_attempts=policy.max_attempts,
        timeout_ms=round(policy.timeout * 1000),
        key_lifetime_ms=60_000,
        slack_ms=1,
        concurrency=policy.concurrency,
    )
    for facts in truth.lives:
        findings = judge(setup, frozenset({"concurrency", "cancel"}), facts).findings
        assert not findings, findings


def check_handlers(calls, truth):
    """The log tells of every entry into a handler, and no payment can have been made twice."""
    logged = {key: [(c.tool, c.arguments)] * c.attempts for key, c in calls.items() if c.attempts}
    assert logged == truth.entries
    for key, entries in truth.entries.items():
        if entries[0][0] != "read":
            assert len(entries) - truth.endings[key].count(trace.Ending.TRANSIENT) <= 1


def check_planner(harness, calls, truth):
    """Each call has one outcome, which is its own, and no doubt is kept from the planner."""
    for past in truth.history:
        planned = [call.id for step in past.plan.steps for call in step.calls]
        assert [outcome.call.id for outcome in past.outcomes] == planned
        for outcome in past.outcomes:
            key = f"{harness.session}/{outcome.call.id}"
            assert (outcome.error or "ok") == (calls[key].ending if key in calls else "skipped")
            safe = truth.endings[key].count(trace.Ending.TRANSIENT)
            if outcome.error is None:
                assert truth.outputs[key].startswith(outcome.value.removesuffix(MARK))
            elif len(truth.entries.get(key, ())) > safe and outcome.call.tool != "read":
                assert outcome.message.endswith("the outcome is unknown")


def check_books(harness, records, calls):
    verdicts = Counter(call.verdict for call in calls.values())
    rows = [record.row for record in records if isinstance(record, Answer) and record.row]
    assert list(harness.ledger) == rows
    assert harness.refusals == verdicts["refused"]
    assert harness.used.tool_calls == sum(isinstance(record, ToolCall) for record in records)
