"""Runs `verify --strict` for one part on one mutant, in a forked child, up to the first verdict."""

import importlib
import os
import resource
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from importlib.util import spec_from_file_location
from typing import NamedTuple

from score import BROKEN, HANG, INCONCLUSIVE, SUITE_CRASHED, SURVIVED, VIOLATION

from harnesscheck._core.errors import AdapterError
from harnesscheck._isolation.pool import Here
from harnesscheck._search.replay import Replay, Replayed
from harnesscheck._search.run import SystemUnderTest, Watch
from harnesscheck._search.units import Fixed, Unit
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.target import Target
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.report import Report, exit_status
from harnesscheck._verify.settings import Settings

# For one scenario. The longest takes under a second of CPU; the wall clock is for a deadlock.
_CPU_SECONDS, _WALL_SECONDS, _MEMORY_BYTES = 3, 60, 2 << 30


class Fate(NamedTuple):
    kind: str
    detail: str = ""


class Unloaded(Exception):
    """The mutant was not what ran."""


def fate_of(part: str, settings: Settings, module: str, source: str) -> Fate:
    """What becomes of the reference with `source` in the place of `module`."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            _confine()
            kind, detail = examine(part, settings, module, source)
            os.write(writer, f"{kind}\n{detail:.300}".encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, encoding="utf-8") as pipe:
        said = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status in (-signal.SIGPROF, -signal.SIGALRM):
        return Fate(HANG)
    return Fate(*said.split("\n", 1)) if said else Fate(SUITE_CRASHED, f"status {status}")


def examine(part: str, settings: Settings, module: str = "", source: str = "") -> Fate:
    with clock.shims():
        try:
            target = _load(part, module, source)
        except Unloaded as error:
            return Fate(SUITE_CRASHED, f"the adapter never imports {error}")
        except Exception as error:
            return Fate(BROKEN, f"on import: {error!r}")
        try:
            return _search(_Timed(InProcess(target), bool(module)), part, settings)
        except AdapterError as error:
            return Fate(BROKEN, str(error))
        except MemoryError:
            return Fate(HANG, "out of memory")
        except Exception as error:  # the suite's own fault, so no death
            return Fate(SUITE_CRASHED, repr(error))


def _search(runner: "_Timed", part: str, settings: Settings) -> Fate:
    """`PartSearch.run`, but a finding is only confirmed, not shrunk, and ends the search."""
    search = PartSearch(runner, part, settings)
    search.control()
    for unit in _units(search):
        search.search([unit], str)
        for charge in search.tally.standing():
            again = runner.run([Replay(part, search.tally.failing[charge][0])] * 2)
            if all(isinstance(r, Replayed) and charge.rule in r.failures for r in again):
                return Fate(VIOLATION, charge.rule)
        if search.tally.cut_short:
            break
    search.finished = not search.tally.cut_short
    report = Report("", settings.spec, settings.seed, settings.effort, (search.report(),))
    if exit_status(report, strict=True):
        return Fate(INCONCLUSIVE, next(r.reason for r in report.rules if r.reason))
    return Fate(SURVIVED)


def _units(search: PartSearch) -> Iterator[Unit]:
    for unit in (unit for wave in search.waves for unit in wave):
        if isinstance(unit, Fixed):
            yield from (replace(unit, scenarios=(case,)) for case in unit.scenarios)
        else:
            yield unit


def _load(part: str, module: str, source: str) -> Target:
    """Imports the part and its adapter afresh. Nothing is written to disk."""
    fresh = (f"harness_impl.{part}", f"harnesscheck.{part}._reference")
    for name in [name for name in sys.modules if name.startswith(fresh)]:
        del sys.modules[name]
    if "harness_impl" in sys.modules:  # `from harness_impl import gate` would find the old one
        vars(sys.modules["harness_impl"]).pop(part, None)
    sys.meta_path.insert(0, _Substitute(module, source))
    try:
        reference = importlib.import_module(fresh[1])
    finally:
        del sys.meta_path[0]
    if module and module not in sys.modules:
        raise Unloaded(module)
    features = {f"{part}.{name}" for name in reference.FEATURES}
    return Target(**{part: reference.adapter}, features=features)


class _Substitute(SourceFileLoader):
    def __init__(self, module: str, source: str) -> None:
        super().__init__(module, "<mutant>")
        self._source = source

    def find_spec(self, name, path, target=None):
        return spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def get_code(self, name):
        return compile(self._source, self.path, "exec")


class _Timed(Here):
    """Gives each scenario a time limit, past which a signal ends the process."""

    def __init__(self, subject: InProcess, limited: bool) -> None:
        super().__init__(subject)
        vars(self)["watch"] = _Timers() if limited else Watch()

    def run(self, jobs):
        for job in jobs:
            yield job(SystemUnderTest.of(self.subject, job.part, self.watch))


class _Timers(Watch):
    def begin(self, setup: object) -> None:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        signal.setitimer(signal.ITIMER_REAL, _WALL_SECONDS)


def _confine() -> None:
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    _Timers().begin(None)
