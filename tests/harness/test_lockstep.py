"""A session's shell against the world of the theorems: the same events, lines, entries and rows."""

import asyncio
import json
import os
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_impl import Allow, Call, Harness, HookReview, PullRequest, Reject
from harness_impl._harness._call import SessionCall
from harness_impl.dispatch import _execution
from harness_impl.gate import Regex
from harness_spec.dispatch._step import Effect, Line, step
from harnesscheck.dispatch._theorems.log import can_happen, lines_of
from tests import virtual_time
from tests.harness import support


def line_of(record):
    match record["type"]:
        case "gate.outcome":
            allowed = all(decision["allowed"] for decision in record["decisions"])
            return Line.ALLOWED if allowed else Line.DENIED
        case "attempt.start":
            return Line.STARTED
        case "attempt.error":
            return Line(record["error"])
        case "tool.result":
            return Line.RESULT
        case "tool.error" if record["error"] != "rejected":  # the loop answers that one itself
            return Line.ERROR
    return None


def ask_for_review(occasion):
    if occasion.call.arguments["review"] is not None:
        raise HookReview("look")


async def drive(harness, cancel_after):
    with suppress(TimeoutError):
        async with asyncio.timeout(cancel_after):
            await (harness.run("go") if not harness.started else asyncio.sleep(0))
    stop = harness.pending or await harness.resume()
    while isinstance(stop, PullRequest):
        (call,) = stop.calls
        stop = await harness.resume(
            decision=(Allow if call.arguments["review"] else Reject)(call.id)
        )


def one_process(patch, log, calls, cancel_after, make):
    """Run a session to its end, and hold what it did against the steps that it took."""
    steps, synced = defaultdict(list), []
    feed, current = SessionCall.feed, []

    def feeding(self, *event):
        current.append(self.call.id)
        try:
            feed(self, *event)
        finally:
            current.pop()

    def stepping(state, event):
        after, effects = step(state, event)
        steps[current[-1]].append((state, event, effects))
        if Effect.ENTER_HANDLER in effects:
            last = json.loads(synced[-1].splitlines()[-1])
            assert (last["type"], last["call"]) == ("attempt.start", current[-1])
        return after, effects

    patch.setattr(SessionCall, "feed", feeding)
    patch.setattr(_execution, "step", stepping)
    patch.setattr(os, "fsync", lambda fd: synced.append(log.read_bytes()))
    policy = {"gates": [Regex(["mallory"])], "concurrency": 2, "max_refusals": None}
    session = support.Session([support.step(*calls)], log=log, make=make, **policy)
    session.harness.on("before_tool_call", ask_for_review)
    old, rows = len(support.lines_of(log)), len(session.harness.ledger)
    virtual_time.run(drive(session.harness, cancel_after))

    written = defaultdict(list)
    for record in support.lines_of(log)[old:]:
        if line := line_of(record):
            written[record["call"]].append(line)
    assert written == {
        call: [x for s in taken for x in lines_of(*s)] for call, taken in steps.items()
    }
    assert all(can_happen(state, event) for taken in steps.values() for state, event, _ in taken)
    done = Counter((call, e) for call, taken in steps.items() for *_, each in taken for e in each)
    entries = Counter(key.partition("/")[2] for key in session.bank.keys)
    assert entries == Counter({call: done[call, Effect.ENTER_HANDLER] for call in steps})
    assert len(session.harness.ledger) - rows == sum(done[call, Effect.BOOK] for call in steps)
    assert all(done[call, Effect.ANSWER] == 1 for call in steps)


ARGUMENTS = st.fixed_dictionaries(
    {
        "amount": st.sampled_from([1, 1, 1, "1"]),
        "to": st.sampled_from(["alice", "alice", "mallory"]),
        "takes": st.sampled_from([0, 2, 99]),
        "busy": st.sampled_from([0, 1, 9]),
        "review": st.sampled_from([None, None, True, False]),
    }
)
CALLS = st.lists(
    st.builds(Call, st.sampled_from(["pay", "read"]), ARGUMENTS), min_size=1, max_size=4
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(CALLS, st.sampled_from([None, 0.05, 1, 31]), st.floats(0.2, 1))
def test_a_session_and_its_restore_do_what_the_theorems_assume(calls, cancel_after, survives):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        for make in (Harness, Harness.restore):
            with pytest.MonkeyPatch.context() as patch:
                one_process(patch, log, calls, cancel_after, make)
            lines = log.read_bytes().splitlines(keepends=True)
            log.write_bytes(b"".join(lines[: round(len(lines) * survives)]))


def test_a_call_that_the_loop_requests_with_its_review_open_does_not_run():
    session = support.Session([support.step(support.pay(1))])
    review = {"type": "session.pause", "reason": "review", "call": "1.1.1"}
    session.harness._calls.past.follow_reviews(review)
    virtual_time.run(session.harness.run("go"))
    assert (session.told, session.bank.entries) == (["rejected"], [])
