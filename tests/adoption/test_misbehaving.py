import json
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from harnesscheck._core.location import location_in_output
from harnesscheck._isolation import watchdog
from harnesscheck._isolation.pool import Here
from harnesscheck._search.shrink import Shrink
from harnesscheck._search.tally import Lost
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify import verify as suite
from stateful_tests.suite import check, violated
from tests.adoption import targets
from tests.adoption.support import COMMAND, NAIVE, TARGETS, assert_the_wall_clock_runs, patchable

slow = pytest.mark.slow
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def verify(cli, name, *flags):
    return cli("verify", f"{TARGETS}:{name}", "--effort", "quick", "--json", "-", *flags)


def reasons(ran):
    return [lost["reason"] for part in ran.report["parts"] for lost in part["lost"]]


@posix
@pytest.mark.parametrize(
    ("name", "what", "where"),
    [
        pytest.param("spins", "did not yield for 3 s", "in spin (targets.py", marks=slow),
        pytest.param("blocks", "did not yield for 3 s", "in block (targets.py", marks=slow),
        ("starts_threads", 'clock="real"', "in start_a_thread (targets.py"),
        ("exits", "sys.exit(0)", "in leave (targets.py"),
        ("crashes", "SIGSEGV", "in crash (targets.py"),
        pytest.param("vanishes", "ended with status 0", "", marks=slow),
    ],
)
def test_a_bad_habit_is_named_and_costs_only_its_scenario(cli, only_fixed_cases, name, what, where):
    ran = verify(cli, name, "--step-timeout", 3)
    (reason,) = reasons(ran)
    assert what in reason and where in reason
    assert ran.status == 1
    assert ran.verdicts["dispatch.error-codes"] == "violated"
    assert ran.verdicts["dispatch.always-answers"] == "inconclusive"
    assert ran.verdicts["dispatch.key-collapses"] == ran.verdicts["gate.budget"] == "holds"
    saved = json.loads(Path(ran.report["parts"][0]["lost"][0]["scenario"]).read_text())
    assert saved["steps"][-1]["tool"] == "refund"  # the fatal step, so that a replay meets it


@slow
def test_a_targets_own_keyboard_interrupt_costs_only_its_part(cli, only_fixed_cases):
    ran = verify(cli, "interrupts")
    assert "after KeyboardInterrupt, in interrupt (targets.py" in reasons(ran)[0]
    assert ran.status == 3 and not ran.report["interrupted"]
    assert ran.verdicts["gate.budget"] == "holds"


@pytest.mark.parametrize(
    "name", ["prints", pytest.param("leaks", marks=slow), pytest.param("sleeps", marks=slow)]
)
def test_printing_leaking_and_time_sleep_cost_nothing(cli, only_fixed_cases, name):
    ran = verify(cli, name, "--part", "dispatch")
    assert reasons(ran) == [] and "chatter" not in ran.words
    assert {r: v for r, v in ran.verdicts.items() if v != "holds"} == {
        "dispatch.error-codes": "violated",
        "dispatch.key-binds-call": "inconclusive",  # its refusal has the wrong code too
        "dispatch.deadline-enforced": "unsupported",
    }


@slow
@posix
def test_a_search_that_keeps_crashing_is_given_up_with_its_violations_kept(cli):
    ran = verify(cli, "often_crashes")
    assert len(reasons(ran)) == 3
    assert ran.verdicts["dispatch.error-codes"] == "violated"
    assert "holds" not in ran.verdicts.values()


@slow
@posix
def test_a_target_that_is_slow_in_every_step_runs_out_of_time(cli):
    ran = verify(cli, "dawdles", "--part-timeout", 3)
    (reason,) = reasons(ran)
    assert "--part-timeout" in reason and "in dawdle (targets.py" in reason
    assert ran.status == 3 and "holds" not in ran.verdicts.values()


@posix
def test_a_stack_that_shows_only_the_suite_is_asked_for_again(monkeypatch):
    stacks = [f'File "{watchdog.__file__}", line 1 in run', 'File "mine.py", line 7 in dawdle']
    worker = object.__new__(watchdog.Worker)

    def dump(number):
        worker._tail += f"Stack (most recent call first):\n  {stacks.pop(0)}\n".encode()

    worker._tail, worker._process = b"", SimpleNamespace(send_signal=dump)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    worker._ask_for_stack()
    assert location_in_output(worker._tail.decode()) == ", in dawdle (mine.py, line 7)"


def test_a_failure_that_does_not_come_again_accuses_nobody(cli, only_fixed_cases):
    ran = verify(cli, "flaky")
    (rule,) = (rule for rule in ran.report["rules"] if rule["verdict"] == "inconclusive")
    assert rule["id"] == "dispatch.error-codes" and "deterministic" in rule["reason"]
    assert ran.status == 3 and "violated" not in ran.verdicts.values()


def test_a_violation_stands_though_shrinking_it_kills_the_worker(only_fixed_cases):
    class DiesInShrinking(Here):
        def run(self, jobs):
            for job in jobs:
                yield from [Lost(None, "died")] if isinstance(job, Shrink) else super().run([job])

    runner = DiesInShrinking(InProcess(targets.faulty))
    report = suite.verify(runner, "faulty", suite.Settings(parts=("dispatch",)))
    assert list(violated(report.parts[0])) == ["dispatch.error-codes"]


@slow
@posix
@pytest.mark.parametrize(("name", "times"), [("SIGINT", 1), ("SIGINT", 2), ("SIGTERM", 2)])
def test_ctrl_c_leaves_a_partial_report_marked_as_such_and_no_worker(name, times):
    files = [
        "--json",
        "r.json",
        "--junit",
        "r.xml",
        "--html",
        "r.html",
        "--baseline",
        "b.json",
        "--write-baseline",
    ]
    process = subprocess.Popen(
        [*COMMAND, "verify", f"{TARGETS}:spins_in_the_gate", "--effort", "quick", *files],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    )
    while process.poll() is None and not Path("spinning").exists():
        time.sleep(0.05)
    for _ in range(times):  # GNU `timeout` sends two
        process.send_signal(getattr(signal, name))
        time.sleep(0.002)
    out, _ = process.communicate(timeout=60)
    report = json.loads(Path("r.json").read_text())
    verdicts = {rule["id"]: rule["verdict"] for rule in report["rules"]}
    assert process.returncode == 130 and report["interrupted"]
    assert verdicts["dispatch.error-codes"] == "violated"
    assert verdicts["dispatch.key-collapses"] == "holds"
    assert verdicts["gate.budget"] == "inconclusive"
    for text in (out, Path("r.xml").read_text(), Path("r.html").read_text("utf-8")):
        assert "INTERRUPTED" in text
    assert not Path("b.json").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("spinning").read_text()), 0)


@slow
@pytest.mark.parametrize("target", [NAIVE, f"{TARGETS}:exits"], ids=["naive", "exits"])
def test_two_jobs_give_the_same_report_as_one(cli, target):
    def everything(jobs):
        flags = "--part dispatch --effort quick --json out/r.json --html out/r.html --out out"
        ran = cli("verify", target, "--jobs", jobs, *flags.split())
        return ran, {path.name: path.read_bytes() for path in Path("out").iterdir()}

    one = everything(1)
    assert one[0].status == 1 and everything(2) == one


@pytest.mark.parametrize("name", [pytest.param("faulty", marks=slow), "exits", "interrupts"])
def test_nothing_stays_patched_after_a_run_in_this_process(name):
    before = patchable()
    check(getattr(targets, name), "dispatch")
    assert patchable() == before
    assert_the_wall_clock_runs()


def test_nothing_stays_patched_after_the_command(cli, only_fixed_cases):
    before, threads = patchable(), threading.active_count()
    verify(cli, "faulty")
    assert patchable() == before and threading.active_count() <= threads


def test_a_module_first_imported_during_a_run_gets_the_real_clock_back(
    monkeypatch, only_fixed_cases
):
    Path("imported_late.py").write_text("from time import monotonic, sleep\n")
    monkeypatch.syspath_prepend(".")

    def adapter(setup):
        import imported_late  # noqa: F401

        return targets.sound.dispatch(setup)

    check(replace(targets.sound, dispatch=adapter), "dispatch")
    late = sys.modules.pop("imported_late")
    assert (late.monotonic, late.sleep) == (time.monotonic, time.sleep)
