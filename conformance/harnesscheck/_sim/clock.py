"""Makes `time`, `datetime` and `random` follow a virtual clock, and puts them back afterwards."""

import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

import time_machine

EPOCH = 1_800_000_000.0  # the wall clock's reading when a virtual clock reads zero


class Clock(Protocol):
    def time(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    def cannot_follow(self, what: str) -> None:
        """The target has done something that only real time can follow."""

    def shut_down(self, executor: object, wait: bool, cancel_queued: bool) -> None: ...


class _Current(threading.local):
    clock: Clock | None = None  # set only while this thread runs a target's code


current = _Current()
start_thread = threading.Thread.start
_sleep = time.sleep
_shutdown = ThreadPoolExecutor.shutdown


def _seconds(real: Callable[[], float]) -> Callable[[], float]:
    return lambda: real() if current.clock is None else current.clock.time()


def _nanoseconds(real: Callable[[], int]) -> Callable[[], int]:
    return lambda: real() if current.clock is None else round(current.clock.time() * 1e9)


def _shim_sleep(seconds: float) -> None:
    (_sleep if current.clock is None else current.clock.sleep)(seconds)


def _shim_start(thread: threading.Thread) -> None:
    if current.clock is not None:
        current.clock.cannot_follow(f"started a thread of its own ({type(thread).__name__})")
    start_thread(thread)


def _before_fork() -> None:
    if current.clock is not None:
        current.clock.cannot_follow("forked")


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork)


def _shim_shutdown(
    executor: ThreadPoolExecutor, wait: bool = True, *, cancel_futures: bool = False
) -> None:
    if current.clock is not None:
        current.clock.shut_down(executor, wait, cancel_futures)
    _shutdown(executor, wait, cancel_futures=cancel_futures)


_SHIMS: Mapping[int, object] = {
    id(time.monotonic): _seconds(time.monotonic),
    id(time.perf_counter): _seconds(time.perf_counter),
    id(time.monotonic_ns): _nanoseconds(time.monotonic_ns),
    id(time.perf_counter_ns): _nanoseconds(time.perf_counter_ns),
    id(time.sleep): _shim_sleep,
}
_scanned: set[str] = {__name__}
_sites: list[tuple[dict[str, object], str, object]] = []


def _find_sites() -> None:
    """Note the `time` module's functions, and every copy that `from time import ...` made."""
    for name in sys.modules.keys() - _scanned:
        _scanned.add(name)
        if name == "time" or name.partition(".")[0] not in sys.stdlib_module_names:
            space = getattr(sys.modules[name], "__dict__", {})
            _sites.extend((space, k, v) for k, v in list(space.items()) if id(v) in _SHIMS)


@contextmanager
def shims() -> Iterator[None]:
    """Stand in for the monotonic clocks. Outside a target's code they give the real time.

    Entered before a target is imported, it also catches `timer=time.monotonic` in a signature.
    """
    if threading.Thread.start is _shim_start:
        yield
        return
    _find_sites()
    modules = len(sys.modules)
    patched = [(space, name, real) for space, name, real in _sites if space.get(name) is real]
    for space, name, real in patched:
        space[name] = _SHIMS[id(real)]
    type.__setattr__(threading.Thread, "start", _shim_start)
    type.__setattr__(ThreadPoolExecutor, "shutdown", _shim_shutdown)
    try:
        yield
    finally:
        type.__setattr__(threading.Thread, "start", start_thread)
        type.__setattr__(ThreadPoolExecutor, "shutdown", _shutdown)
        for space, name, real in patched:
            space[name] = real
        if len(sys.modules) != modules:
            _restore_latecomers({id(_SHIMS[id(real)]): real for _, _, real in patched})


def _restore_latecomers(reals: Mapping[int, object]) -> None:
    """A module that was first imported under the shims has copied them."""
    for module in sys.modules.keys() - _scanned:
        space = getattr(sys.modules[module], "__dict__", {})
        for name, value in list(space.items()):
            if id(value) in reals:
                space[name] = reals[id(value)]


@contextmanager
def wall_clock(seconds: float) -> Iterator[Callable[[float], None]]:
    """Stop `time.time` and `datetime.now`, and yield the function that moves them."""
    with time_machine.travel(EPOCH + seconds, tick=False) as traveller:
        yield lambda now: traveller.move_to(EPOCH + now)


@contextmanager
def seeded_random(seed: int) -> Iterator[None]:
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
