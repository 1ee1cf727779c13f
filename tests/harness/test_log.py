"""Writing a log, restoring from it, and keeping secrets out of it."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from itertools import accumulate
from pathlib import Path

import jsonschema_rs
import pytest

from harness_impl import Call, Harness, Limits, LogError, Policy, PullRequest, Tool
from harness_impl._log._format import schema
from harness_impl.gate import Budget, Regex
from harness_impl.loop import ScriptedPlanner
from harnesscheck._cli import main
from tests import virtual_time
from tests.dispatch.reference_support import on_virtual_time
from tests.harness.support import Session, lines_of, pay, read, step

ROOT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")

busy_session = partial(
    Session,
    [step(pay(1, takes=2), read(2, busy=1), pay(3, to="mallory"), pay(4, busy=1, reply="né"))],
    [step(pay(5, takes=99), pay(6))],
    gates=[Regex(["mallory"]), Budget(100)],
    limits=Limits(tool_calls=5),
)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "session.jsonl"


async def finish(harness):
    stop = harness.pending or await (harness.resume() if harness.started else harness.run("pay"))
    while isinstance(stop, PullRequest):
        stop = await harness.resume(extend=Limits(tool_calls=1))
    return stop


def check_cut(log, content):
    """Restore from `content`, finish the session, and hold it to what the log had recorded."""
    log.write_bytes(content)
    *whole, last = content.split(b"\n")
    before = [json.loads(line) for line in whole]
    if is_json(last):  # whole but for its newline
        before.append(json.loads(last))
    session = busy_session(log=log, make=Harness.restore)
    assert virtual_time.run(finish(session.harness)).ending == "finished_with_errors"

    after = lines_of(log)
    assert after[: len(before)] == before
    tools = {line["call"]: line["tool"] for line in after if line["type"] == "tool.call"}
    answers = [line for line in after if line["type"] in ("tool.result", "tool.error")]
    assert sorted(line["call"] for line in answers) == sorted(tools) and len(tools) == 6
    ran = Counter(key.partition("/")[2] for key in session.bank.keys)
    latest = {line["call"]: line for line in before if "call" in line}
    for answer in answers:
        call = answer["call"]
        then = latest.get(call, {"type": "nothing"})
        if then["type"] in ("tool.result", "tool.error") or then.get("error") == "timeout":
            assert not ran[call]
        elif then["type"] == "attempt.start" and tools[call] == "pay":
            assert (ran[call], answer["error"]) == (0, "interrupted")
            assert answer["message"].endswith("the outcome is unknown")
        else:
            assert answer.get("error") == {"1.1.3": "refused", "2.1.1": "timeout"}.get(call)
    results = [line for line in answers if line["type"] == "tool.result"]
    assert (len(session.harness.ledger), session.harness.refusals) == (len(results), 1)
    assert not ran["1.1.3"]
    assert main(["audit", str(log)]) == 0


def is_json(text):
    try:
        return json.loads(text) is not None
    except ValueError:
        return False


def whole_log(log):
    virtual_time.run(finish(busy_session(log=log).harness))
    return log.read_bytes()


def test_a_log_cut_at_any_line_loses_nothing_and_repeats_nothing(log):
    content = whole_log(log)
    for number, end in enumerate(accumulate(map(len, content.splitlines(keepends=True)))):
        check_cut(log, content[: end - number % 2])  # with its newline, or without
    for cut in (0, 9, len(content) // 2):
        check_cut(log, content[:cut])


@pytest.mark.slow
def test_a_log_cut_at_any_byte_is_restored_as_if_cut_at_the_line_before(log, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    content = whole_log(log)
    for cut in range(len(content) + 1):
        log.write_bytes(content[:cut])
        restored = busy_session(log=log, make=Harness.restore).harness
        whole_lines = content[: content.rfind(b"\n", 0, cut + 1) + 1]
        *kept, added = log.read_bytes().splitlines(keepends=True)
        assert b"".join(kept) == whole_lines
        assert json.loads(added)["type"] == ("restored" if kept else "header")
        assert len(list(restored.events())) == whole_lines.count(b'"seq"')
        if cut % 97 == 0:
            check_cut(log, content[:cut])


def test_a_killed_process_is_restored_in_a_new_one_and_pays_nobody_twice(log, tmp_path):
    payments = tmp_path / "payments"
    command = [sys.executable, Path(__file__).with_name("killed_session.py"), log, payments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        try:
            assert first.stdout.readline() == "committed\n"
            with pytest.raises(LogError, match="in use by another harness"):
                Session(log=log, make=Harness.restore)
        finally:
            first.kill()
    told = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert told == ["paid", "the process stopped; the outcome is unknown", "paid"]
    assert payments.read_text().split() == ["1", "2", "3"]


@on_virtual_time
async def test_an_attempt_is_synced_to_disk_before_its_handler_starts(log, monkeypatch):
    async def handler(arguments):
        return synced[-1]

    synced, planner = [], ScriptedPlanner([step(Call("t"))])
    harness = Harness(planner, [Tool("t", handler)], log=log)
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(lines_of(log)[-1]["type"]))
    await harness.run("go")
    assert planner.requests[-1].history[0].outcomes[0].value == "attempt.start"


@posix
@pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.slow)])
def test_when_the_disk_fills_up_no_tool_runs_unrecorded(log, stride):
    import resource

    content, usual = whole_log(log), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in list(accumulate(map(len, content.splitlines(keepends=True))))[:-2:stride]:
        log.unlink()
        session = busy_session(log=log)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room + 20, usual[1]))
        try:
            with pytest.raises(LogError, match="cannot write the log"):
                virtual_time.run(finish(session.harness))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        with pytest.raises(LogError, match="cannot write the log"):
            virtual_time.run(session.harness.resume())
        whole_lines = log.read_bytes().rpartition(b"\n")[0]
        assert len(session.bank.entries) == whole_lines.count(b'"attempt.start"')
        check_cut(log, log.read_bytes())


@posix
@on_virtual_time
async def test_no_tool_runs_once_the_log_has_been_deleted(log):
    session = Session([step(pay(1)), step(pay(2))], log=log)
    session.harness.on("after_step", lambda occasion: log.unlink(missing_ok=True))
    with pytest.raises(LogError, match="it has been deleted"):
        await session.harness.run("pay")
    assert session.bank.entries == [("pay", 1)]


@posix
@pytest.mark.parametrize("existing", [False, True])
def test_only_its_owner_can_read_the_log(log, existing):
    if existing:
        log.touch(0o666)
    Session(log=log)
    assert log.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("make", [Harness, Harness.restore])
@pytest.mark.parametrize("content", ["my notes", "my notes\n", '{"name": "x"}'])
def test_a_file_that_is_no_log_is_never_touched(log, make, content):
    log.write_text(content)
    with pytest.raises(LogError, match=r"exists; choose a new path|line 1: not"):
        Session(log=log, make=make)
    assert log.read_text() == content


def test_a_path_that_cannot_be_used_fails_at_once(log):
    with pytest.raises(LogError, match="cannot open the log"):
        Session(log=log / "inside")
    with pytest.raises(LogError, match="cannot open the log"):
        Session(log=log, make=Harness.restore)


@on_virtual_time
async def test_a_paused_session_cannot_be_taken_up_twice(log):
    first = busy_session(log=log)
    await first.harness.run("pay")
    second = busy_session(log=log, make=Harness.restore)
    assert (second.harness.pending, second.harness.session) == (
        first.harness.pending,
        first.harness.session,
    )
    assert list(second.harness.events()) == list(first.harness.events())
    await finish(second.harness)
    with pytest.raises(LogError, match="has changed since"):
        await finish(first.harness)
    assert (first.bank.entries + second.bank.entries).count(("pay", 6)) == 1


def test_a_restore_under_other_settings_names_the_difference(log):
    Harness(ScriptedPlanner(), [Tool("pay", print)], log=log)
    with pytest.raises(
        LogError, match=r"tools\.pay\.idempotent is False in the log, and True here"
    ):
        Harness.restore(ScriptedPlanner(), [Tool("pay", print, idempotent=True)], log=log)
    with pytest.raises(LogError, match=r"policy\.gates"):
        Harness.restore(ScriptedPlanner(), [Tool("pay", print)], Policy(gates=[Budget(1)]), log=log)


def test_a_session_that_never_started_is_restored_only_under_the_headers_limits(log):
    Session(log=log, limits=Limits(tool_calls=1))
    with pytest.raises(LogError, match=r"limits\.tool_calls is 1 in the log, and None here"):
        Session(log=log, limits=Limits(), make=Harness.restore)


@pytest.mark.parametrize("kind", [b"gate.outcome", b"attempt.start", b"attempt.error"])
@pytest.mark.parametrize("times", [0, 2])
def test_a_log_that_has_lost_or_doubled_a_verdict_or_an_attempt_is_refused(log, kind, times):
    virtual_time.run(Session([step(pay(1, busy=1))], log=log).harness.run("pay"))
    lines = log.read_bytes().splitlines(keepends=True)
    at = next(index for index, line in enumerate(lines) if kind in line)
    log.write_bytes(b"".join([*lines[:at], lines[at] * times, *lines[at + 1 :]]))
    with pytest.raises(LogError, match=r"line \d+: .*call '1.1.1'"):
        Session(log=log, make=Harness.restore)


def cut_after(log, kind):
    content = log.read_bytes()
    log.write_bytes(content[: content.index(b"\n", content.index(kind)) + 1])


@on_virtual_time
async def test_an_interrupted_attempt_stays_unknown_when_its_retries_find_the_tool_busy(log):
    make = partial(Session, [step(read(1, busy=9))], log=log)
    await make().harness.run("read")
    cut_after(log, b"attempt.start")
    session = make(make=Harness.restore)
    await session.harness.resume()
    assert session.outcomes[0].message == "TransientError: busy; the outcome is unknown"


@on_virtual_time
async def test_the_results_of_a_cancelled_run_are_synced(log, monkeypatch):
    synced, harness = [], Session([step(pay(1), pay(2, takes=9))], log=log).harness
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(log.read_bytes()))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(harness.run("pay"), 1)
    assert synced[-1] == log.read_bytes()


@pytest.mark.parametrize("damage", [b"{oops\n", b"", b'{"type":"tool.call"}\n', b"\xff\n"])
def test_a_log_damaged_in_the_middle_is_refused_and_left_as_it_is(log, damage):
    lines = whole_log(log).splitlines(keepends=True)
    log.write_bytes(content := b"".join([*lines[:5], damage, *lines[6:]]))
    with pytest.raises(LogError, match="line 6: "):
        busy_session(log=log, make=Harness.restore)
    assert log.read_bytes() == content


@pytest.mark.parametrize("line_end", [b"\r", b"", b" "])
@pytest.mark.parametrize("first", [0, 5])
def test_records_that_have_lost_their_line_ends_are_not_dropped_as_a_torn_line(
    log, line_end, first
):
    lines = whole_log(log).splitlines(keepends=True)
    content = b"".join(lines[:first]) + b"".join(lines[first:]).replace(b"\n", line_end)
    log.write_bytes(content)
    with pytest.raises(LogError, match=f"line {first + 1}: not JSON"):
        busy_session(log=log, make=Harness.restore)
    assert log.read_bytes() == content


@on_virtual_time
async def test_any_text_survives_the_log(log):
    text = "\ud800 \u2028 \n \0 日本語"
    first = Session([step(read(1, reply=text), Call(text, {text: text}, ref=text))], log=log)
    await first.harness.run(text)
    restored = Session(log=log, make=Harness.restore)
    assert list(restored.harness.events()) == list(first.harness.events())


SECRET, CARD = 'hunter"2-\u00e9-xyzzy', 4111111111111111
REDACT = [SECRET, re.compile(r"\d{16}")]


@on_virtual_time
async def test_secrets_reach_the_tools_and_the_planner_but_not_the_log(log):
    calls = [
        read(CARD, reply={SECRET: [SECRET]}),
        pay(SECRET),
        read(1, reply="x" * 75 + SECRET * 9),
        read(2, to="xyzzy-1234567812345678"),
    ]
    gates = [Regex(["xyzzy-1234567812345678"])]
    session = Session(
        [step(*calls)], log=log, redact=REDACT, gates=gates, output_cap=95, count_tokens=len
    )
    await session.harness.run(f"use {SECRET}")
    assert session.bank.entries[0] == ("read", CARD)
    assert json.loads(session.told[0]) == {SECRET: [SECRET]}
    assert session.told[2].endswith('hunter"2\n[truncated]')
    assert not re.search(r"hunter|\d{16}", log.read_text().partition('"time"')[2])


@on_virtual_time
async def test_a_restored_session_never_sends_the_marker_in_place_of_a_secret(log):
    make = partial(Session, [step(pay(1, token=SECRET), pay(2))], limits=Limits(tool_calls=0))
    await make(log=log, redact=REDACT).harness.run("pay")
    with pytest.raises(LogError, match="written with redact; pass it again"):
        make(log=log, make=Harness.restore)
    session = make(log=log, redact=REDACT, make=Harness.restore)
    await finish(session.harness)
    assert (session.told, session.bank.entries) == (["refused", "ok"], [("pay", 2)])


@pytest.mark.parametrize(
    ("last", "unknown"),
    [(b"gate.outcome", False), (b"attempt.start", True), (b"attempt.error", False)],
)
def test_a_verdict_from_before_the_restore_does_not_let_the_marker_through(log, last, unknown):
    make = partial(Session, [step(read(1, token=SECRET, busy=1))], log=log, redact=REDACT)
    virtual_time.run(make().harness.run("read"))
    cut_after(log, last)
    session = make(make=Harness.restore)
    virtual_time.run(session.harness.resume())
    assert (session.told, session.bank.entries) == (["cancelled"], [])
    assert session.outcomes[0].message.endswith("the outcome is unknown") == unknown
    assert main(["audit", str(log)]) == 0


@on_virtual_time
async def test_a_secret_is_kept_out_of_an_escaped_pattern_and_of_errors_that_cut_it(log):
    key = "sk-live-" + "Zq9" * 10
    plans = [step(pay(1, to=key), pay("x" * 130 + key[:-1] + "y" * 300))], [Call("pay", key)]
    session = Session(*plans, log=log, redact=[key], gates=[Regex([re.escape(key)])])
    assert "sk-live-Zq9" in (await session.harness.run("pay")).message
    told = [line for line in lines_of(log) if line["type"] not in ("plan.draft", "tool.call")]
    assert "Zq9" not in json.dumps(told)


@on_virtual_time
async def test_a_secret_that_is_also_a_word_of_the_format_breaks_nothing(log):
    redact = [re.compile(r"\w+")]
    await busy_session(log=log, redact=redact).harness.run("pay")
    restored = busy_session(log=log, redact=redact, make=Harness.restore)
    assert restored.harness.pending.reason == "budget_exceeded"


def test_the_published_schema_is_current_and_describes_every_line(log):
    published = json.loads((ROOT / "docs/schemas/log.json").read_text())
    assert published == schema()
    whole_log(log)
    validator = jsonschema_rs.validator_for(published, offline=True)
    assert all(validator.is_valid(line) for line in lines_of(log))
    assert not validator.is_valid({"type": "attempt.start", "call": "1.1.1"})


def test_a_log_saved_in_format_1_is_restored_and_goes_on(log):
    shutil.copy(ROOT / "tests/formats/log-1.jsonl", log)
    session = busy_session(log=log, make=Harness.restore)
    asyncio.run(finish(session.harness))
    assert session.told == ["interrupted", "ok", "refused", "né", "timeout", "ok"]
    assert session.bank.entries == [("pay", 6)]
