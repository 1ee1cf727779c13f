"""Settles all that the parts state, on as many cores as there are."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, TypeAlias

from harnesscheck._core.claim import SECONDS, THEOREM_SECONDS, Claim, ProofResult
from harnesscheck._core.exploration import Exploration
from harnesscheck._core.theorem import Theorem
from harnesscheck._prove import induction, solver
from harnesscheck._prove.claims import EXPLORATIONS, THEOREMS, all_claims
from harnesscheck._prove.explore import explore

# Each theorem and exploration has a world of its own type, which nothing here looks into.
Subject: TypeAlias = Theorem[Any, Any] | Exploration[Any] | Claim

_MOST_PROCESSES = 8


def subjects() -> Sequence[Subject]:
    return [*THEOREMS, *EXPLORATIONS, *all_claims()]


def settle(subject: Subject, seconds: float | None = None) -> ProofResult:
    if isinstance(subject, Theorem):
        return induction.prove_theorem(subject, seconds or THEOREM_SECONDS)
    if isinstance(subject, Exploration):
        return explore(subject.model, subject.on_every_path)
    return solver.prove(subject, seconds or SECONDS)


def settle_all(seconds: float | None) -> Iterator[tuple[Subject, ProofResult]]:
    """The results come in the order of `subjects`, each as soon as it can."""
    everything = subjects()
    processes = min(os.cpu_count() or 1, _MOST_PROCESSES)
    pool = ProcessPoolExecutor(processes, mp_context=get_context("spawn"))
    try:
        results = pool.map(partial(_settle_nth, seconds), range(len(everything)))
        yield from zip(everything, results, strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _settle_nth(seconds: float | None, place: int) -> ProofResult:
    return settle(subjects()[place], seconds)  # a subject holds closures, which cannot be sent
