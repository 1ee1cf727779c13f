"""A process that a tool has forked does not keep a killed session's log locked."""

import os
import signal
import subprocess
import sys

import pytest

from harness_impl import Harness, LogError, Tool

SESSION = """
import asyncio, multiprocessing, os, sys, time
from concurrent.futures import ProcessPoolExecutor
from harness_impl import Call, Harness, Step, Tool

def work(arguments):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    print(pool.submit(os.getpid).result(), flush=True)
    time.sleep(600)

harness = Harness(lambda request: [Step([Call("work")])], [Tool("work", work)], log=sys.argv[1])
asyncio.run(harness.run("go"))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_log_is_locked_while_its_session_lives_and_free_once_it_is_killed(tmp_path):
    def restore():
        return Harness.restore(lambda request: [], [Tool("work", print)], log=tmp_path / "log")

    command = [sys.executable, "-c", SESSION, tmp_path / "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as session:
        try:
            orphan = int(session.stdout.readline())
            with pytest.raises(LogError, match="in use by another harness"):
                restore()
            session.kill()
            session.wait()
            os.kill(orphan, 0)  # it is still there
            assert restore().started
        finally:
            os.killpg(session.pid, signal.SIGKILL)
