import asyncio
import datetime
import functools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

from harnesscheck._isolation.pool import Here
from harnesscheck._search.tally import Lost
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.loader import load_target
from harnesscheck._verify import part_search, verify
from tests.adoption.targets import HOSTILE

ROOT = Path(__file__).parents[2]
NAIVE = f"{ROOT / 'examples/naive_dispatcher.py'}:target"
TARGETS = Path(__file__).with_name("targets.py")
COMMAND = [sys.executable, "-m", "harnesscheck"]


def python(*words, **options):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@functools.cache
def report_of(target):
    """From the fixed cases alone, in this process."""
    waves = part_search.waves
    with (
        mock.patch.object(part_search, "waves", lambda *arguments: waves(*arguments)[:1]),
        mock.patch.object(sys, "path", list(sys.path)),
    ):
        return verify.verify(Here(InProcess(load_target(target))), target, verify.Settings())


def hostile_report():
    """With markup and control characters wherever a target or a user's file can put text."""
    report = report_of(f"{TARGETS}:hostile")
    part = replace(report.parts[0], lost=(Lost(None, HOSTILE),))
    return replace(report, target=HOSTILE, parts=(part,), baseline_faults=(HOSTILE,))


def patchable():
    functions = {n: getattr(time, n) for n in ("time", "monotonic", "perf_counter", "sleep")}
    return (
        functions,
        threading.Thread.start,
        ThreadPoolExecutor.shutdown,
        random.getstate(),
        sys.get_asyncgen_hooks(),
        asyncio._get_running_loop(),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        dict(os.environ),
    )


def assert_the_wall_clock_runs():
    first = time.time(), datetime.datetime.now()
    time.sleep(0.02)
    assert time.time() > first[0] and datetime.datetime.now() > first[1]
