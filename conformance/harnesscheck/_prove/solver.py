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
from enum import IntEnum
from functools import cache, partial, reduce
from types import FrameType

import crosshair.core_and_libs  # noqa: F401 - registers the symbolic types
from crosshair import smt
from crosshair.core import deep_realize, explore_paths
from crosshair.libimpl.builtinslib import SymbolicBool, SymbolicInt
from crosshair.options import DEFAULT_OPTIONS
from crosshair.statespace import RootNode, StateSpace, VerificationStatus, context_statespace
from crosshair.tracers import NoTracing, PushedModule, TracingModule

from harness_spec._internal import switch_on
from harnesscheck._core.claim import SECONDS, Broken, Claim, Excluded, ProofResult, Status, assume
from harnesscheck._prove.decisions import inlined
from harnesscheck._prove.domain import assembler, leaves, spell_arguments
from harnesscheck._prove.watchdog import Overdue, stopped_after

switch_on()  # importing CrossHair has switched the contracts off

_EXCLUDED, _HOLDS, _FAILS = "excluded", "holds", "fails"
_OUTSIDE = ("time", "random", "secrets", "uuid", "os", "posix", "nt", "io", "_io")


class PathCounter(TracingModule):  # type: ignore[no-untyped-call]  # its __init_subclass__ is untyped
    """Counts paths, and listens for calls whose answers the solver would take for constants."""

    paths = 0
    doubt = ""
    failure = ""

    def trace_call(
        self, frame: FrameType, fn: Callable[..., object], binding_target: object
    ) -> None:
        name = getattr(fn, "__name__", "")
        outside = getattr(fn, "__module__", None) in _OUTSIDE or name in ("now", "utcnow", "today")
        if outside or isinstance(binding_target, random.Random):
            caller = str(frame.f_globals.get("__name__"))
            if caller.partition(".")[0] not in ("crosshair", "logging", "contextlib"):
                self.doubt = self.doubt or f"it calls {name}(), so it is not pure"


def prove(claim: Claim, seconds: float = SECONDS) -> ProofResult:
    """Confirmed takes every path, and one at least within the claim's assumptions.

    Refuted takes a counterexample that fails again on plain values, with no solver.
    """
    return bounded(lambda: _prove(claim, seconds), seconds)


def bounded(work: Callable[[], ProofResult], seconds: float) -> ProofResult:
    """Run a proof on the bodies of the spec's decisions, and stop it if it hangs."""
    try:
        with stopped_after(4 * seconds + 5), inlined(), _collector_paused():
            return work()
    except Overdue:
        return ProofResult(Status.UNKNOWN, 0, "one call did not return, and was interrupted")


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


def _prove(claim: Claim, seconds: float) -> ProofResult:
    assemble = assembler(claim.parameters.values())

    def holds(bound: inspect.BoundArguments) -> object:
        return claim.holds(*assemble(iter(bound.args)))

    explain = partial(_failure, claim)
    tally = search(holds, _signature(claim), seconds, explain, lambda bound: bound.args)
    if tally.failure:
        return ProofResult(Status.REFUTED, tally.paths, tally.failure)
    doubt = tally.doubt or ("" if tally.paths else "no arguments meet the claim's assumptions")
    return ProofResult(Status.UNKNOWN if doubt else Status.CONFIRMED, tally.paths, doubt)


def search(
    holds: Callable[[inspect.BoundArguments], object],
    signature: inspect.Signature,
    seconds: float,
    explain: Callable[[Sequence[object]], str],
    unknowns: Callable[[inspect.BoundArguments], Sequence[object]],
) -> PathCounter:
    """Follow every path of `holds`. Where one fails, `explain` gets values of the `unknowns`."""
    tally, root = PathCounter(), RootNode()

    def run(bound: inspect.BoundArguments) -> str:
        try:
            with PushedModule(tally):
                return _HOLDS if holds(bound) else _FAILS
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
        return tuple(deep_realize(unknowns(bound)))

    def wavered() -> None:
        tally.doubt = "the same arguments took different paths, so the function is not pure"

    options = DEFAULT_OPTIONS.overlay(per_condition_timeout=seconds)
    paths = explore_paths(run, signature, options, root, path_ended, wavered)
    for values in paths:
        if failure := explain(values):
            tally.failure = failure
            return tally
    tally.doubt = tally.doubt or _doubt(paths.exhausted, root, seconds)
    return tally


def variables(kinds: Sequence[type]) -> list[object]:
    """Within a search: for each kind any boolean, any integer, or any value of that IntEnum."""
    with NoTracing():  # type: ignore[no-untyped-call]
        made: list[object] = []
        for place, kind in enumerate(kinds):
            made.append((SymbolicBool if kind is bool else SymbolicInt)(f"v{place}"))
            if issubclass(kind, IntEnum):
                context_statespace().add(_within(f"v{place}", kind))
        return made


@cache
def _within(name: str, kind: type[IntEnum]) -> object:
    value = SymbolicInt(name).var
    return reduce(smt.or_, [smt.eq(value, smt.int_val(int(each))) for each in kind])


class Assumption:
    """A condition on `variables` that many searches assume. It is built only once, if it can be.

    That is so if building it neither branched nor made a variable of its own. All that is lost then
    is what it may have told the solver on the side, and to assume less is safe.
    """

    _formula: object = None

    def suppose(self, build: Callable[[], bool]) -> None:
        with NoTracing():  # type: ignore[no-untyped-call]
            space = context_statespace()
            if self._formula is not None:
                space.add(self._formula)
                return
            before = len(space.choices_made), space.next_uniq
        condition = build()
        with NoTracing():  # type: ignore[no-untyped-call]
            plain = before == (len(space.choices_made), space.next_uniq)
            formula = condition.var if plain and isinstance(condition, SymbolicBool) else None
        suppose(condition)
        self._formula = formula


def suppose(condition: bool) -> None:
    """Like `assume`, but the solver is spared the path on which the condition is false."""
    with NoTracing():  # type: ignore[no-untyped-call]
        if isinstance(condition, SymbolicBool):
            if not context_statespace().is_possible(condition):
                raise Excluded
            context_statespace().add(condition)
            return
    assume(condition)


def _signature(claim: Claim) -> inspect.Signature:
    return inspect.Signature(
        [
            inspect.Parameter(f"v{place}", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
            for place, kind in enumerate(leaves(claim.parameters.values()))
        ]
    )


def _doubt(exhausted: bool, root: RootNode, seconds: float) -> str:
    if not exhausted:
        return f"no counterexample in {seconds:g} s, but some paths were not tried"
    if root.child.get_result().verification_status is not VerificationStatus.CONFIRMED:
        return "no counterexample, but the solver could not follow some path exactly"
    return ""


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
