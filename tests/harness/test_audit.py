"""`harnesscheck audit`, on the example's log and on that log with one thing changed."""

import asyncio
import contextlib
import gc
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness_impl import Allow, Harness, HookAbort, HookReview, Limits, Policy
from harness_impl.gate import Budget, Regex
from harnesscheck._cli import main
from tests import virtual_time
from tests.harness.support import Bank, Session, lines_of, pay, read, step

ROOT = Path(__file__).parents[2]
REFUSED, READ, REFUND, EMAIL = "1.1.2", "1.1.1", "2.1.1", "2.2.1"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "session.jsonl"
    subprocess.run([sys.executable, ROOT / "examples/agent_session.py", path], check=True)
    return path


@pytest.fixture
def audit(tmp_path, capsys):
    def run(content):
        path = tmp_path / "audited.jsonl"
        if not isinstance(content, bytes):
            content = "".join(json.dumps(line) + "\n" for line in content).encode()
        path.write_bytes(content)
        status = main(["audit", str(path)])
        return status, "".join(capsys.readouterr())

    return run


class Lines(list):
    """A log to tamper with. Each change returns the number of the line that it touched."""

    def find(self, kind, call=None):
        return next(
            i for i, line in enumerate(self) if line["type"] == kind and line.get("call") == call
        )

    def change(self, kind, call=None, **fields):
        self[(index := self.find(kind, call))].update(fields)
        return index + 1

    def add_after(self, kind, call, line):
        self.insert(index := self.find(kind, call) + 1, line)
        return index + 1

    def remove(self, kind, call=None):
        del self[(index := self.find(kind, call))]
        return index + 1


def attempt(call):
    return {"type": "attempt.start", "call": call, "attempt": 1, "at_ms": 1}


def test_the_examples_log_passes_and_each_call_is_listed_with_its_verdict(example, audit):
    status, output = audit(example.read_bytes())
    rows = [line.split()[1:6] for line in output.splitlines()[2:6]]
    assert (status, rows) == (
        0,
        [
            [REFUSED, "refused", "0", "refused", "read_file"],
            [READ, "allowed", "1", "ok", "read_file"],
            [REFUND, "allowed", "2", "ok", "refund"],
            [EMAIL, "allowed", "1", "ok", "send_email"],
        ],
    )
    assert r"regex: an argument matches the forbidden pattern \.env$" in output
    assert '"reason":"budget_exceeded"' in example.read_text()


@pytest.mark.parametrize(
    "tamper",
    [
        lambda log: log.add_after("gate.outcome", REFUSED, attempt(REFUSED)),
        lambda log: log.add_after("tool.error", REFUSED, attempt(REFUSED)),
        lambda log: log.add_after("tool.call", REFUSED, attempt(REFUSED)),
        lambda log: log.add_after("session.complete", None, attempt(REFUSED)),
        lambda log: log.change("tool.error", REFUSED, type="tool.result", value="KEY=1"),
        lambda log: log.change("tool.error", REFUSED, error="timeout"),
        lambda log: log.change("tool.error", REFUSED, attempts=1),
        lambda log: log.change("tool.error", REFUSED, value="KEY=1"),
    ],
)
def test_a_refused_call_made_to_look_executed_fails_with_its_line(example, audit, tamper):
    log = Lines(lines_of(example))
    line = tamper(log)
    status, output = audit(log)
    assert status == 1
    assert f"gate.refusal-never-runs (MUST)\n    line {line}: " in output


PASSED = [{"gate": name, "allowed": True} for name in ("whitelist", "regex", "budget")]
ROW = {"turn": 1, "tool": "read_file", "tokens": 5}
LIMITS = {"turns": None, "tool_calls": 3, "time_ms": None, "model_requests": None}
CANCELLED_UNRUN = {"type": "tool.error", "error": "cancelled", "message": "", "attempts": 0}


def allow_the_refused_call(log):
    log.change("gate.outcome", REFUSED, decisions=PASSED)
    log.change("tool.error", REFUSED, type="tool.result", error=None, attempts=1, row=ROW)
    log.add_after("gate.outcome", REFUSED, attempt(REFUSED))


def run_two_at_once(log):
    allow_the_refused_call(log)
    log.insert(log.find("attempt.start", REFUSED), log.pop(log.find("attempt.start", READ)))
    log[0]["policy"]["concurrency"] = 1


def run_again_after_a_crash(log):
    log[log.find("attempt.error", REFUND)] = {"type": "restored"}


def start_twice_and_stop(log):
    del log[log.add_after("attempt.start", READ, {**attempt(READ), "attempt": 2}) :]


def hide_the_first_attempt(log):
    log.remove("attempt.start", REFUND)
    log.remove("attempt.error", REFUND)
    log.change("tool.result", REFUND, attempts=1)


def reuse_the_first_plans_ids(log):
    for line in log[log.find("step.end") :]:
        if line.get("plan") == 2:
            line["plan"] = 1
        line.update({key: "1" + line[key][1:] for key in ("step", "call") if key in line})


def go_on_without_a_result(log):
    log.remove("tool.result", READ)
    log.remove("step.end")
    del log[log.find("step.start") + 9 :]
    for seq, line in enumerate(line for line in log if "seq" in line):
        line["seq"] = seq


@pytest.mark.parametrize(
    ("rule", "tamper"),
    [
        ("gate.regex-per-argument", allow_the_refused_call),
        ("gate.whitelist", lambda log: log[0]["policy"]["gates"][0]["tools"].remove("refund")),
        ("gate.budget", lambda log: log[0]["policy"]["gates"][2].update(tokens=16)),
        ("gate.every-call-audited", lambda log: log.remove("gate.outcome", REFUND)),
        ("gate.every-call-audited", lambda log: log.change("gate.outcome", READ, decisions=[])),
        ("gate.refusal-never-in-ledger", lambda log: log.change("tool.error", REFUSED, row=ROW)),
        ("gate.ledger-only-successes", lambda log: log[log.find("tool.result", READ)].pop("row")),
        ("gate.truncates-after-run", lambda log: log[0]["policy"].update(output_cap=10)),
        (
            "dispatch.unsafe-timeout-never-retries",
            lambda log: log.change("attempt.error", REFUND, error="timeout"),
        ),
        ("dispatch.unsafe-timeout-never-retries", run_again_after_a_crash),
        (
            "dispatch.other-errors-never-retry",
            lambda log: log.change("attempt.error", REFUND, error="internal"),
        ),
        ("dispatch.attempts-bounded", lambda log: log[0]["policy"].update(max_attempts=1)),
        ("dispatch.envelope-truthful", lambda log: log.remove("attempt.start", EMAIL)),
        ("dispatch.envelope-truthful", lambda log: log.change("tool.result", REFUND, attempts=1)),
        ("dispatch.envelope-truthful", start_twice_and_stop),
        ("dispatch.envelope-truthful", hide_the_first_attempt),
        (
            "dispatch.envelope-truthful",
            lambda log: log.change("tool.result", EMAIL, **CANCELLED_UNRUN),
        ),
        ("loop.follows-plan", reuse_the_first_plans_ids),
        ("loop.follows-plan", lambda log: log.change("step.end", step="9.9")),
        ("loop.events-paired", go_on_without_a_result),
        ("loop.budget-never-overspent", lambda log: log[0]["limits"].update(tool_calls=1)),
        ("dispatch.unknown-tool", lambda log: log[0]["tools"].pop("refund")),
        ("dispatch.concurrency-bounded", run_two_at_once),
        ("loop.resume-needs-extension", lambda log: log.change("session.resume", limits=LIMITS)),
        ("loop.legal-transitions", lambda log: log.remove("session.resume")),
        ("loop.events-append-only", lambda log: log.remove("budget.warn")),
        ("loop.follows-plan", lambda log: log[log.find("plan.draft")]["steps"][0]["calls"].pop()),
    ],
)
def test_a_broken_rule_is_named(example, audit, rule, tamper):
    log = Lines(lines_of(example))
    tamper(log)
    status, output = audit(log)
    assert (status, f"violated  {rule} (" in output) == (1, True), output


def test_a_call_that_differs_from_what_its_reviewer_approved_is_named(tmp_path, audit):
    def review(occasion):
        raise HookReview("a payment")

    async def scenario():
        harness = Session([step(pay(5))], log=tmp_path / "log").harness
        harness.on("before_tool_call", review)
        await harness.resume(decision=Allow((await harness.run("pay")).calls[0].id))

    virtual_time.run(scenario())
    log = Lines(lines_of(tmp_path / "log"))
    assert audit(log)[0] == 0
    line = log.change("tool.call", "1.1.1", arguments={"amount": 500})
    assert f"line {line}: 1.1.1 was requested, but not as the reviewer had" in audit(log)[1]
    assert '{"amount": 500} (edited)' in audit(log)[1]
    line = log.change("session.resume", decision={"call": "1.1.7", "verdict": "allow"})
    assert f"line {line}: a reviewer decided on 1.1.7, which was not under" in audit(log)[1]


@pytest.mark.parametrize("sign", [{"attempts": 1}, {"value": "paid"}, {"row": ROW}])
def test_an_aborted_call_made_to_look_executed_fails_with_its_line(tmp_path, audit, sign):
    def abort(occasion):
        raise HookAbort("not today")

    harness = Session([step(pay(5))], log=tmp_path / "log").harness
    harness.on("before_tool_call", abort)
    virtual_time.run(harness.run("pay"))
    log = Lines(lines_of(tmp_path / "log"))
    assert audit(log)[0] == 0
    line = log.change("tool.error", "1.1.1", **sign)
    assert f"gate.refusal-never-runs (MUST)\n    line {line}: " in audit(log)[1]


def allow_and_run(log, call, gates):
    log.change("gate.outcome", call, decisions=[{"gate": g, "allowed": True} for g in gates])
    row = {"turn": 1, "tool": "pay", "tokens": 0}
    log.change("tool.error", call, type="tool.result", error=None, attempts=1, row=row)
    log.add_after("gate.outcome", call, attempt(call))


def test_the_rest_of_a_split_batch_is_held_to_the_rows_of_its_first_part(tmp_path, audit):
    policy = {"gates": [Budget(1)], "limits": Limits(tool_calls=1)}
    harness = Session([step(pay(1), pay(2))], log=tmp_path / "log", **policy).harness
    virtual_time.run(harness.run("pay"))
    virtual_time.run(harness.resume(extend=Limits(tool_calls=1)))
    log = Lines(lines_of(tmp_path / "log"))
    assert audit(log)[0] == 0
    allow_and_run(log, "1.1.2", ["budget"])
    assert "violated  gate.budget (" in audit(log)[1]


def test_a_secret_in_a_call_does_not_hide_its_other_arguments_from_the_audit(tmp_path, audit):
    batch, gates = step(pay(1, to="mallory", key="hunter2")), [Regex(["mallory", "hunter2x"])]
    session = Session([batch], log=tmp_path / "log", redact=["hunter2"], gates=gates)
    virtual_time.run(session.harness.run("pay"))
    log = Lines(lines_of(tmp_path / "log"))
    assert audit(log)[0] == 0
    allow_and_run(log, "1.1.1", ["redaction", "regex"])
    assert "violated  gate.regex (" in audit(log)[1]


def test_attempts_that_a_restore_has_ended_hold_no_slot(example, audit):
    log = Lines(lines_of(example))
    run_two_at_once(log)
    log.add_after("attempt.start", READ, {"type": "restored"})
    assert "dispatch.concurrency-bounded" not in audit(log)[1]


def test_no_line_lost_doubled_or_moved_makes_the_audit_crash(example, audit):
    log = lines_of(example)
    for index, line in enumerate(log[1:], 1):
        rest = log[:index] + log[index + 1 :]
        assert audit(rest)[0] == (0 if line["type"] == "session.complete" else 1)
        assert audit([*log[:index], line, *log[index:]])[0] == 1
        assert audit([*rest[:1], line, *rest[1:]])[0] == (0 if index == 1 else 1)


def test_a_log_that_stops_anywhere_passes_and_says_that_it_stops(example, audit):
    content = example.read_bytes()
    for cut in range(content.index(b"\n"), len(content) - 1, 67):
        status, output = audit(content[:cut])
        assert (status, "note: the log stops before the session's end" in output) == (0, True)


def test_a_log_saved_in_format_1_passes(audit):
    status, output = audit((ROOT / "tests/formats/log-1.jsonl").read_bytes())
    assert (status, "5 calls: 4 allowed, 1 refused" in output) == (0, True)


@pytest.mark.parametrize("secret", ["mallory", "allo", "ann"])
def test_a_redacted_log_passes_and_says_what_was_not_checked(tmp_path, audit, secret):
    batch = step(pay(1, to="mallory"), pay(2, to="ann"))
    gates = [Regex(["m.*y", "mallory", "redacted"])]
    virtual_time.run(
        Session([batch], log=tmp_path / "l", redact=[secret], gates=gates).harness.run(0)
    )
    status, output = audit((tmp_path / "l").read_bytes())
    assert (status, "patterns were not tried on what is hidden" in output) == (0, True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"", "is empty"),
        (lambda text: text[:40], "is cut short in its header"),
        (
            lambda text: text.replace(b'"format":1', b'"format":2', 1),
            "line 1: the log has format 2",
        ),
        (lambda text: text.partition(b"\n")[2], "line 1: not a session log"),
        (lambda text: text + text, "line 39: a second header"),
        (lambda text: text + b"oops", "line 39: not JSON, and the session had already ended"),
        (lambda text: text.replace(b'"seq":2,', b'"seq":2'), "line 4: not JSON"),
        (lambda text: text.replace(b'"seq":2,', b'"seq":"2",'), "line 4: damaged plan.draft/seq"),
        (lambda text: text.replace(b'"seq":2,', b'"seq":NaN,'), "line 4: not JSON (NaN"),
        (lambda text: text.replace(b'"seq":2,', b'"seq":9,"seq":2,'), "the same key twice"),
        (lambda text: text.replace(b"attempt.start", b"attempt.begin"), "line 12: unknown type"),
        (lambda text: text.replace(b"Refund order", b"\xff"), "line 2: not UTF-8"),
        (lambda text: text.decode().encode("utf-16"), "line 1: not UTF-8"),
        (lambda text: text.replace(b'"goal":', b'"goal":' + b"[" * 10**5), "line 2: nested too"),
        (lambda text: text.replace(b'"patterns":["', b'"patterns":["('), "line 1: bad pattern"),
        (lambda text: text.replace(b'"name":"budget"', b'"name":"x"},{"name":"x"'), "two gates"),
    ],
)
def test_a_damaged_or_newer_log_is_named_and_never_passes(example, audit, damage, message):
    status, output = audit(damage(example.read_bytes()))
    assert (status, message in output, "passed" in output) == (2, True, False), output


def test_a_missing_log_is_named(tmp_path, capsys):
    assert main(["audit", str(tmp_path / "gone.jsonl")]) == 2
    assert "cannot read the log" in capsys.readouterr().err


def test_a_log_saved_on_windows_reads_the_same(example, audit):
    content = example.read_bytes()
    assert audit(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n") == audit(content)


def test_text_from_the_log_cannot_forge_a_line_of_the_report(example, audit):
    _, output = audit(example.read_bytes().replace(b"an argument", rb"\u001b[2J\npassed:"))
    assert "\x1b" not in output
    assert len(re.findall("^passed:", output, re.MULTILINE)) == 1


def test_text_from_a_damaged_log_cannot_forge_a_line_either(example, audit):
    forged = rb'"tools":{"\u001b[2J\npassed: all":0,'
    status, output = audit(example.read_bytes().replace(b'"tools":{', forged))
    assert (status, output.count("\n"), "\x1b" in output) == (2, 1, False)


def test_memory_does_not_grow_with_finished_calls(tmp_path, monkeypatch):
    def planner(request):
        return [step(read(1), pay(2, to="x"))] if len(request.history) < 400 else []

    class Listing(io.TextIOBase):
        def write(self, text):
            if " 100.1.1 " in text or " 400.1.1 " in text:
                gc.collect()
                # A class pattern leaves a string in the type cache, which has a fixed size.
                (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
                blocks.append(sys.getallocatedblocks())

    monkeypatch.setattr(os, "fsync", lambda fd: None)
    policy, blocks = Policy(gates=[Regex(["x"]), Budget(10**9)], limits=Limits()), []
    asyncio.run(Harness(planner, Bank().tools, policy, log=tmp_path / "log").run("go"))
    with contextlib.redirect_stdout(Listing()):
        assert main(["audit", str(tmp_path / "log")]) == 0
    early, late = blocks
    assert late - early < 100  # over 600 calls
