"""Starts the user's program, one at a time, and outlives it to clean up: `launcher SCRATCH`.

The suite's own process may be killed at any moment, so it cannot be the one that cleans up. When
standard input closes, for whatever reason, the launcher kills all that it started and removes
SCRATCH. On Linux it adopts orphans, so a child that left the process group is found too.

Under the user's Python it is also a fork server: it imports the program's libraries once, and
each run is a fork of that. It should therefore stay readable by any Python 3 still in use.

One JSON object a line, each way:

    {"start": LAUNCH}       -> {"pid": N}, and later {"exit": STATUS}
    {"kill": true}          -> {"killed": true}
    {"import": [MODULE...], "path": DIR, "own": PACKAGE} -> {"unsafe": WHY, or ""}
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import gc
import importlib.util
import json
import os
import runpy
import select
import shutil
import signal
import stat
import sys
import sysconfig
import threading
from typing import TypedDict

_PR_SET_CHILD_SUBREAPER = 36


class Launch(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: str  # the file to read
    output: str  # the file for both kinds of output
    fork: bool  # whether `argv` is what follows `python`, to be run in this interpreter
    imports: str  # if not empty, the file in which a fork lists the modules that it used


class LaunchServer:
    def __init__(self, scratch: str) -> None:
        self.scratch, self.program = scratch, 0
        self.orders, self.replies = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.woken, self.wake = os.pipe()
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.group = 0
        self.files = _open_files()

    def serve(self) -> Launch:
        """Returns only in a child, with what that child is to become."""
        pending = b""
        while True:
            ready = select.select([self.orders, self.woken], [], [])[0]
            if self.woken in ready:
                os.read(self.woken, 4096)
                self.reap()
            if self.orders not in ready:
                continue
            data = os.read(self.orders, 65536)
            if not data:
                self.leave()
            *lines, pending = (pending + data).split(b"\n")
            for order in map(json.loads, lines):
                if "start" in order and self.fork():
                    job: Launch = order["start"]
                    return job
                if "kill" in order:
                    self.kill()
                    self.say(killed=True)
                if "import" in order:
                    self.say(unsafe=self.load(order["import"], order["path"], order["own"]))

    def say(self, **reply: object) -> None:
        try:
            os.write(self.replies, json.dumps(reply).encode() + b"\n")
        except OSError:
            self.leave()

    def leave_if_closed(self) -> None:
        if select.select([self.orders], [], [], 0)[0]:
            self.leave()

    def leave(self) -> None:
        self.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)
        os._exit(0)

    def fork(self) -> bool:
        """Whether this is now the child."""
        started, tell = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for own in (self.orders, self.replies, self.woken, self.wake, started, tell):
                os.close(own)
            return True
        os.close(tell)
        os.read(started, 1)  # until then there is no group to signal
        os.close(started)
        self.program = self.group = pid
        self.say(pid=pid)
        return False

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            pid, status = os.waitpid(-1, os.WNOHANG)
            while pid:
                if pid == self.program:
                    self.program = 0
                    self.say(exit=os.waitstatus_to_exitcode(status))
                pid, status = os.waitpid(-1, os.WNOHANG)

    def kill(self) -> None:
        if self.group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.group, signal.SIGKILL)
        if self.program:
            os.waitpid(self.program, 0)
        self.program = self.group = 0
        # Each death may leave us more orphans, so go on until there is no child at all.
        with contextlib.suppress(ChildProcessError):
            while True:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    children = _children()
                    if not children:
                        return
                    for pid in children:
                        os.kill(pid, signal.SIGKILL)
                    os.waitpid(children[0], 0)

    def load(self, modules: list[str], path: str, own: str) -> str:
        """Import those that belong to libraries. Says why forking is unsafe now, if it is."""
        # Importing takes seconds, and all that can come meanwhile is the end of the input.
        flags = fcntl.fcntl(self.orders, fcntl.F_GETFL)
        signal.signal(signal.SIGIO, lambda *_: self.leave_if_closed())
        fcntl.fcntl(self.orders, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self.orders, fcntl.F_SETFL, flags | os.O_ASYNC)
        sys.path[0] = path  # as the program will have it, since its files may hide a library
        for name in modules:
            package = name.partition(".")[0]
            if name not in sys.modules and package != own and _is_library(package):
                with contextlib.suppress(Exception, SystemExit):  # the program will meet it too
                    importlib.import_module(name)
        fcntl.fcntl(self.orders, fcntl.F_SETFL, flags)
        signal.signal(signal.SIGIO, signal.SIG_DFL)
        sys.stdout.flush()
        gc.freeze()  # or each fork's collector would touch, and so copy, every page
        if threading.active_count() > 1:
            return "a library starts a thread when it is imported"
        if _open_files() - self.files:
            return "a library opens a connection or a file when it is imported"
        return ""


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _open_files() -> set[int]:
    """Those whose position or peer the forks would share. A device has neither."""
    found = set()
    for number in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if not stat.S_ISCHR(os.fstat(number).st_mode):
                found.add(number)
    return found


def _is_library(package: str) -> bool:
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return False
    if spec is None or package == "__main__":
        return False
    place = next(iter(spec.submodule_search_locations or ()), spec.origin or "")
    return (
        not os.path.isabs(place)
        or place.startswith(sysconfig.get_path("stdlib") + os.sep)
        or not {"site-packages", "dist-packages"}.isdisjoint(place.split(os.sep))
    )


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _list_imports(path: str) -> None:
    """Only those made before the program changes its environment, which a later one may read."""
    before = set(sys.modules)
    lists: list[list[str]] = []

    def note(event: str = "os.putenv", arguments: object = None) -> None:
        if event == "os.putenv" and not lists:
            lists.append([name for name in list(sys.modules) if name not in before])

    def write() -> None:
        note()
        with open(path, "w") as file:
            json.dump(lists[0], file)

    sys.addaudithook(note)
    atexit.register(write)


def become(job: Launch) -> None:
    os.dup2(os.open(job["stdin"], os.O_RDONLY), 0)
    output = os.open(job["output"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(output, 1)
    os.dup2(output, 2)
    argv = job["argv"]
    try:
        os.chdir(job["cwd"])
        if not job["fork"]:
            for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvpe(argv[0], argv, job["env"])
    except (OSError, ValueError) as error:
        place = "" if os.path.isdir(job["cwd"]) else f" in {job['cwd']}"
        why = getattr(error, "strerror", error)
        os.write(2, f"cannot start {argv[0]}{place}: {why}\n".encode(errors="replace"))
        os._exit(127)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.path_importer_cache.clear()  # the scratch directory has been made anew
    if job["imports"]:
        _list_imports(job["imports"])
    if argv[0] == "-m":
        sys.argv, sys.path[0] = argv[1:], os.getcwd()
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = argv, os.path.dirname(os.path.realpath(argv[0]))
        runpy.run_path(os.path.abspath(argv[0]), run_name="__main__")


if __name__ == "__main__":
    _adopt_orphans()
    become(LaunchServer(sys.argv[1]).serve())
