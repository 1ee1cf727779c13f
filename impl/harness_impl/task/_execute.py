"""Running an answer against its checks. This contains accidents; it is no security sandbox."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

MEMORY_BYTES = 1 << 30
OUTPUT_BYTES = 64 << 20  # for what is printed, and for each file written
_CHILD = Path(__file__).with_name("_child.py")


class CannotScore(Exception):
    """These tasks cannot be scored here, or not with these settings. No score is made up."""


def run_checks(answer: str, checks: Sequence[str], seconds: float) -> list[str | None]:
    """For each check, None if it passed, or else why not. Each has a fresh process."""
    failures: list[str | None] = []
    for check in checks:
        report, failure = _run_check(answer, check, seconds)
        if failure and "loading" in report and "loaded" not in report:
            # The answer itself is at fault, and would spend the time limit again on each check.
            return failures + [failure] * (len(checks) - len(failures))
        failures.append(failure)
    return failures


def _run_check(answer: str, check: str, seconds: float) -> tuple[list[str], str | None]:
    secret = secrets.token_hex(16)
    with (
        _scratch_folder() as folder,
        tempfile.TemporaryFile() as job,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as channel,
    ):
        scratch = os.path.join(folder, "work")
        os.mkdir(scratch)
        limits = {"seconds": seconds, "memory": MEMORY_BYTES, "output": OUTPUT_BYTES}
        work = {"answer": answer, "check": check, "secret": secret, "channel": channel.fileno()}
        job.write(json.dumps(work | limits | {"file": os.path.join(folder, "answer.py")}).encode())
        job.seek(0)
        in_time = _run_child(scratch, job, output, channel, seconds)
        report = _start_of(channel).splitlines()
        if in_time and "started" not in report:
            raise CannotScore(f"the process for code_exec did not start: {_start_of(output)}")
    if secret in report:
        return report, None
    if not in_time:
        return report, f"timed out after {seconds:g} s"
    reasons = (line.removeprefix("failed ") for line in report if line.startswith("failed "))
    return report, next(reasons, "exited before the check had finished")


@contextmanager
def _scratch_folder() -> Iterator[str]:
    folder = tempfile.mkdtemp(prefix="task-")
    try:
        yield folder
    finally:
        try:
            shutil.rmtree(folder)
        except (OSError, RecursionError):  # the code has locked folders, or nested them deeply
            for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
                with suppress(OSError):
                    subprocess.run([*command, folder], capture_output=True)


def _run_child(
    scratch: str, job: IO[bytes], output: IO[bytes], channel: IO[bytes], seconds: float
) -> bool:
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-B", "-X", "utf8", str(_CHILD)],
            stdin=job,
            stdout=output,
            stderr=output,
            pass_fds=[channel.fileno()],
            cwd=scratch,
            env=_environment(scratch),
            start_new_session=True,
        )
    except OSError as error:
        raise CannotScore(f"the process for code_exec did not start: {error}") from error
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    finally:
        with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of zombies
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    return True


def _environment(scratch: str) -> dict[str, str]:
    """Enough to run Python repeatably, and none of the caller's keys."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    # Numeric libraries reserve memory for each thread, which on a large machine passes the limit.
    return kept | {
        "HOME": scratch,
        "TMPDIR": scratch,
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",
    }


def _start_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(4096).decode(errors="replace")
