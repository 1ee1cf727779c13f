"""Asks CrossHair whether a claim holds on every path.

CrossHair's contract checker drops any path on which a callee breaks its postcondition, and so
confirms the callers of a faulty function. Only its symbolic executor is used here: that knows
nothing of contracts, and runs every callee's body.
"""

import gc
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

import crosshair.core_and_libs  # noqa: F401 - registers the symbolic types
from crosshair.core import deep_realize, explore_paths
from crosshair.options import DEFAULT_OPTIONS
from crosshair.statespace import RootNode, StateSpace, VerificationStatus
from crosshair.tracers import NoTracing, PushedModule, TracingModule

from harness_spec._internal import switch_on
from harnesscheck._core.claim import SECONDS, Broken, Claim, Excluded, Result, Status
from harnesscheck._prove.decisions import inlined
from harnesscheck._prove.domain import assembler, leaves, spell_arguments
from harnesscheck._prove.watchdog import Overdue, stopped_after

switch_on()  # importing CrossHair has switched the contracts off

_EXCLUDED, _HOLDS, _FAILS = "excluded", "holds", "fails"
_OUTSIDE = ("time", "random", "secrets", "uuid", "os", "posix", "nt", "io", "_io")


class _Tally(TracingModule):  # type: ignore[no-untyped-call]  # its __init_subclass__ is untyped
    """Counts paths, and listens for calls whose answers the solver would take for constants."""

    paths = 0
    doubt = ""

    def trace_call(
        self, frame: FrameType, fn: Callable[..., object], binding_target: object
    ) -> None:
        name = getattr(fn, "__name__", "")
        outside = getattr(fn, "__module__", None) in _OUTSIDE or name in ("now", "utcnow", "today")
        if outside or isinstance(binding_target, random.Random):
            caller = str(frame.f_globals.get("__name__"))
            if caller.partition(".")[0] not in ("crosshair", "logging", "contextlib"):
                self.doubt = self.doubt or f"it calls {name}(), so it is not pure"


def prove(claim: Claim, seconds: float = SECONDS) -> Result:
    """Confirmed takes every path, and one at least within the claim's assumptions.

    Refuted takes a counterexample that fails again on plain values, with no solver.
    """
    try:
        with stopped_after(4 * seconds + 5), inlined(), _collector_paused():
            return _search(claim, seconds)
    except Overdue:
        return Result(Status.UNKNOWN, 0, "one call did not return, and was interrupted")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Its callbacks and finalizers would run mid-path, and be taken for the claim's own calls."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _search(claim: Claim, seconds: float) -> Result:
    assemble = assembler(claim.parameters.values())
    tally, root = _Tally(), RootNode()

    def run(bound: inspect.BoundArguments) -> str:
        try:
            with PushedModule(tally):
                return _HOLDS if claim.holds(*assemble(iter(bound.args))) else _FAILS
        except Excluded:
            return _EXCLUDED

    def path_ended(
        space: StateSpace,
        bound: inspect.BoundArguments,
        _after: inspect.BoundArguments,
        outcome: object,
        *_error: object,
    ) -> tuple[object, ...] | None:
        with NoTracing():  # type: ignore[no-untyped-call]
            gc.collect(1)
        if outcome is _HOLDS or outcome is _EXCLUDED:
            tally.paths += outcome is _HOLDS
            return None
        tally.doubt = "a path failed under the solver, but not on plain values"
        space.detach_path()
        return tuple(deep_realize(bound.args))

    def wavered() -> None:
        tally.doubt = "the same arguments took different paths, so the function is not pure"

    options = DEFAULT_OPTIONS.overlay(per_condition_timeout=seconds)
    search = explore_paths(run, _signature(claim), options, root, path_ended, wavered)
    for values in search:
        if failure := _failure(claim, values):
            return Result(Status.REFUTED, tally.paths, failure)
    doubt = tally.doubt or _doubt(search.exhausted, root, tally.paths, seconds)
    return Result(Status.UNKNOWN if doubt else Status.CONFIRMED, tally.paths, doubt)


def _signature(claim: Claim) -> inspect.Signature:
    return inspect.Signature(
        [
            inspect.Parameter(f"v{place}", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
            for place, kind in enumerate(leaves(claim.parameters.values()))
        ]
    )


def _doubt(exhausted: bool, root: RootNode, paths: int, seconds: float) -> str:
    if not exhausted:
        return f"no counterexample in {seconds:g} s, but some paths were not tried"
    if root.child.get_result().verification_status is not VerificationStatus.CONFIRMED:
        return "no counterexample, but the solver could not follow some path exactly"
    return "" if paths else "no arguments meet the claim's assumptions"


def _failure(claim: Claim, values: Sequence[object]) -> str:
    """How the claim fails on these plain values, or nothing if it does not."""
    arguments: list[object] = []
    try:
        arguments = assembler(claim.parameters.values())(iter(values))
        if claim.holds(*arguments):
            return ""
        how = "false"
    except Excluded:
        return ""
    except Broken as broken:
        how = str(broken)
    except Exception as error:
        how = f"raises {error!r}"
    return f"{how}, for {spell_arguments(claim.parameters, arguments)}"
