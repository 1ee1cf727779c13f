"""True logs, edited: whenever an edit makes an invariant false, the audit fails.

`broken` states the invariants afresh on the plain lines, and shares nothing with the audit.
"""

import copy
import io
import json
import random
from collections import Counter

import pytest

from harness_impl import Allow, Edit, Harness, HookAbort, HookReview, Reject, Tool
from harness_impl.gate import Regex
from harness_impl.loop import ScriptedPlanner
from harnesscheck._audit.log.reading import audit_log
from harnesscheck._audit.results import Results
from tests import virtual_time
from tests.harness.support import Bank, Session, lines_of, pay, read, step
from tests.harness.test_audit import Lines

REVIEWED = {101: Allow, 102: lambda call: Edit(call, {"amount": 1}), 103: Reject}
PLANS = {
    "retries": [[step(pay(1, busy=1), read(2, busy=1)), step(pay(3, busy=9))], [step(pay(4))]],
    "refusals": [[step(pay(1, to="mallory"), pay(2))], [step(pay(13), pay(14), pay(3))]],
    "reviews": [[step(pay(101), pay(102), pay(103), pay(4))]],
    "timeouts": [[step(pay(1, takes=99), read(2, takes=99))], [step(pay(3))]],
}


def hook(occasion):
    amount = occasion.call.arguments["amount"]
    if amount in REVIEWED:
        raise HookReview("a large payment")
    if amount in (13, 14):
        raise HookAbort("unlucky") if amount == 13 else RuntimeError("a bug")


def true_log(path, plans, *more_hooks, make=Harness):
    async def scenario():
        harness = Session(*plans, log=path, gates=[Regex(["mallory"])], make=make).harness
        for each in (hook, *more_hooks):
            harness.on("before_tool_call", each)
        stop = await (harness.resume() if harness.started else harness.run("pay"))
        while hasattr(stop, "reason"):
            call = stop.calls and stop.calls[0]
            decision = REVIEWED[call.arguments["amount"]](call.id) if call else None
            stop = await harness.resume(decision=decision)

    virtual_time.run(scenario())
    return Lines(lines_of(path))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    logs = {name: true_log(folder / name, plans) for name, plans in PLANS.items()}
    lines = (folder / "retries").read_text().splitlines(keepends=True)
    (folder / "crash").write_text(
        "".join(lines[: logs["retries"].find("attempt.start", "1.1.1") + 1])
    )
    logs["a crash"] = true_log(folder / "crash", PLANS["retries"], make=Harness.restore)
    return logs


def audited(lines):
    found = Results()
    content = "".join(json.dumps(line) + "\n" for line in lines).encode()
    audit_log(io.BytesIO(content), "log", found, began=id, listed=id)
    return found


def rules(lines):
    return {violation.rule for violation in audited(lines).violations.kept}


def broken(lines):
    header, faults, asked = lines[0], set(), {}
    verdicts, commits, running, ran = {}, Counter(), set(), set()
    stopped, in_review, granted = set(), {}, {}
    for line in lines[1:]:
        kind, call = line["type"], line.get("call")
        if kind == "session.pause" and line["reason"] == "review":
            in_review[call] = [line["tool"], line["arguments"]]
        elif kind == "session.resume" and (decision := line["decision"]):
            if (seen := in_review.pop(decision["call"], None)) is not None:
                edited = [seen[0], decision.get("arguments")]
                granted[decision["call"]] = {"allow": seen, "edit": edited}.get(decision["verdict"])
        elif kind == "tool.call":
            given = [line["tool"], line["arguments"]]
            if call in asked:
                faults.add("a call is requested twice")
            if call in stopped or call in in_review or granted.get(call, given) != given:
                faults.add("a call is requested without consent")
            asked.setdefault(call, line["tool"])
        elif kind == "gate.outcome":
            allowed = all(decision["allowed"] for decision in line["decisions"])
            verdicts[call] = verdicts.get(call, True) and allowed
        elif kind == "attempt.error" and call in running:
            running.remove(call)
            commits[call] -= line["error"] == "transient"
        elif kind == "tool.error" and line["error"] in ("aborted", "blocked", "rejected"):
            stopped.add(call)
        if kind in ("attempt.start", "tool.result"):
            ran.add(call)
            if not verdicts.get(call):
                faults.add("a call runs that the gates have not allowed")
        if kind == "attempt.start":
            running.add(call)
            commits[call] += 1
            if commits[call] > 1 and not header["tools"].get(asked.get(call), {}).get("idempotent"):
                faults.add("a call may have committed twice")
        if kind in ("tool.result", "tool.error"):
            refused = line.get("error") == "refused" and kind == "tool.error"
            if refused and call in ran:
                faults.add("a refused call ran")
            if "row" in line and (refused or verdicts.get(call) is False):
                faults.add("a refused call is in the ledger")
    return faults


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def edited(log, rng, values):
    """Up to three edits, by a forger who keeps the numbering right nine times in ten."""
    header, *lines = copy.deepcopy(log)
    for _ in range(rng.choice((1, 1, 2, 3))):
        at = rng.choice([n for n, line in enumerate(lines) if "call" in line or rng.random() < 0.3])
        edit, count = rng.choice(("drop", "repeat", "move", "change", "change")), rng.randint(1, 2)
        if edit == "change":
            owner, key = rng.choice([p for p in places(lines[at]) if p[1] in values])
            owner[key] = copy.deepcopy(rng.choice(values[key]))
            continue
        taken = copy.deepcopy(lines[at : at + count])
        if edit != "repeat":
            del lines[at : at + count]
        if edit != "drop":
            to = max(at + rng.randint(-3, 4), 0)
            lines[to:to] = taken
    if rng.random() < 0.9:
        renumber(lines)
    return [header, *lines]


def renumber(lines):
    attempts = Counter()
    for seq, line in enumerate(line for line in lines if "seq" in line):
        line["seq"] = seq
    for line in lines:
        attempts[line.get("call")] += line["type"] == "attempt.start"
        line.update(
            {key: attempts[line.get("call")] for key in ("attempt", "attempts") if key in line}
        )


@pytest.mark.parametrize("examples", [60, pytest.param(600, marks=pytest.mark.slow)])
def test_whenever_an_edit_makes_an_invariant_false_the_audit_fails(logs, examples):
    rng, seen, values = random.Random(examples), Counter(), {}
    for owner, key in (place for log in logs.values() for place in places(log[1:])):
        if key in (
            "type",
            "call",
            "tool",
            "error",
            "allowed",
            "verdict",
            "amount",
            "reason",
            "row",
        ):
            known = values.setdefault(key, [])
            known += [] if owner[key] in known else [owner[key]]
    for log in logs.values():
        assert (broken(log), audited(log).status) == (set(), 0)
        for _ in range(examples):
            lines = edited(log, rng, values)
            found = audited(lines)
            if not found.unread.count and (faults := broken(lines)):
                seen.update(faults)
                assert found.status == 1, (faults, lines)
    assert len(seen) >= 5, seen


@pytest.mark.parametrize("ending", ["refused", "cancelled", "schema", "aborted", "transient", "x"])
def test_five_attempts_are_seen_whatever_the_ending_says(tmp_path, ending):
    log = true_log(tmp_path / "log", [[step(pay(1))]])
    at = log.find("attempt.start", "1.1.1")
    failure = {**log[at], "type": "attempt.error", "error": "timeout", "message": ""}
    log[at : at + 1] = [dict(line) for line in [log[at], failure] * 5]
    answer = log[log.find("tool.result", "1.1.1")]
    answer |= {"type": "tool.error", "error": ending, "message": "", "value": None}
    del answer["row"], answer["attempts"]
    log.change("session.complete", ending="finished_with_errors")
    renumber(log[1:])
    assert "dispatch.at-most-once" in rules(log)
    assert ending != "refused" or "gate.runs-only-if-allowed" in rules(log)


def test_a_call_must_be_requested_as_its_reviewer_edited_it(logs):
    log = copy.deepcopy(logs["reviews"])
    log.change("tool.call", "1.1.2", arguments={"amount": 99_999})
    assert rules(log) == {"loop.runs-only-if-allowed"}


@pytest.mark.parametrize("which", [0, 1])
def test_a_plan_that_nobody_asked_for_fails(logs, which):
    log = copy.deepcopy(logs["retries"])
    del log[[n for n, line in enumerate(log) if line["type"] == "plan.request"][which]]
    renumber(log[1:])
    assert "loop.follows-plan" in rules(log)


@pytest.mark.parametrize(
    ("plans", "true"),
    [([[step(pay(1))]], "goal_met"), ([], "no_plan"), (PLANS["timeouts"], "finished_with_errors")],
)
def test_only_the_true_ending_passes(tmp_path, plans, true):
    log = true_log(tmp_path / "log", plans)
    for ending in ("goal_met", "no_plan", "finished_with_errors"):
        log.change("session.complete", ending=ending)
        assert audited(log).status == (ending != true)


@pytest.mark.parametrize(
    ("first", "again", "suspects"),
    [
        (pay(1, takes=99), pay(1, takes=99), 1),
        (pay(1, takes=99), pay(2, takes=99), 0),
        (read(1, takes=99), read(1, takes=99), 0),
        (pay(1, busy=9), pay(1, busy=9), 0),
        (pay(1), pay(1), 0),
    ],
)
def test_a_payment_planned_again_after_a_timeout_is_a_suspect(
    tmp_path, audit, first, again, suspects
):
    true_log(tmp_path / "log", [[step(first)], [step(again)]])
    found = audit(None, path="log")
    assert found.verdict == (0, [], suspects)
    assert ("issued again after the call on line 7 ended as timeout" in found.text) == bool(
        suspects
    )


def test_the_listing_says_who_decided(logs, audit):
    log = copy.deepcopy(logs["reviews"])
    for line in log:
        if line.get("decision"):
            line["decision"]["by"] = "ann"
    text = audit(list(log)).text
    assert all(f"({done} by ann)" in text for done in ("approved", "edited", "rejected"))


@pytest.mark.parametrize("takes", [0, 99])
def test_a_call_that_is_answered_from_its_key_is_not_accused(tmp_path, audit, takes):
    bank, again = Bank(), [step(pay(1, takes=takes))]
    tool = Tool("pay", bank.handle, key=lambda arguments: "invoice-1")
    harness = Harness(ScriptedPlanner(again, again), [tool], log=tmp_path / "log")
    virtual_time.run(harness.run("pay"))
    assert (len(bank.entries), audit(None, path="log").verdict) == (1, (0, [], 0))
    log = Lines(lines_of(tmp_path / "log"))
    next(line for line in log if line.get("shared"))["attempts"] = 1
    assert rules(log) == {"dispatch.envelope-truthful"}
