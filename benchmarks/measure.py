"""Two sides, measured in turn."""

import gc
import importlib
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Figures(NamedTuple):
    ours: float
    baseline: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline


class Trial(NamedTuple):
    summary: str
    faults: list[str]


def by_name(module: str, name: str) -> Figures | Trial:
    return getattr(importlib.import_module(f"benchmarks.{module}"), name.replace("-", "_"))()


def medians(repeats: int, *sides: Callable[[int], float]) -> list[float]:
    """Each side's median. They take turns, in alternating order, so that drift hits all alike.

    A side is given the number of the repeat, and returns its figure.
    """
    samples = [(side, []) for side in sides]
    for repeat in range(repeats):
        for side, figures in reversed(samples) if repeat % 2 else samples:
            gc.collect()
            figures.append(side(repeat))
    return [median(figures) for _, figures in samples]


def cpu(work: Callable[..., object], *arguments: object) -> float:
    """The seconds of CPU that this process spends on it, in all threads."""
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def cpu_of_command(*words: str | Path) -> float:
    start = _cpu_of_children()
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return _cpu_of_children() - start


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
