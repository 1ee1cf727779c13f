"""A Hypothesis stateful machine for any part.

Every rule takes its step as a value, so a failure prints as a program that can be run again:

    state.set_up(changes={"budget": 10})
    state.ask(step=Ask(turn=1, tool="read"))
    state.runs_only_if_allowed()

A part's machine has a rule for each kind of step, enabled while its generator offers one; `take`,
for the rarer steps of the generator's moves; and an `@invariant` for each monitor. The other rules
of the spec need the whole trace, and are judged at teardown, once the world is drained.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast, get_args
from unittest import mock

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from harness_spec import RULES
from harness_spec._internal import Finding
from harnesscheck._core.errors import AbortedRun, UsageError
from harnesscheck._core.part import Pick, Scenario, SomePart
from harnesscheck._search.run import Outcome, Run, SystemUnderTest
from harnesscheck._search.searcher import Searcher

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_T = TypeVar("_T")
_STEPS_PER_MOVE = 2  # about; a plan counts moves, and Hypothesis counts steps


@st.composite
def from_machine(draw: st.DrawFn, choose: "Callable[[PartMachine, st.DrawFn], _T]") -> _T:
    """A strategy for a rule's argument that depends on the state of the machine."""
    return choose(cast(PartMachine, draw(st.runner())), draw)


class PartMachine(RuleBasedStateMachine):
    """Hypothesis chooses; the driver runs. A subclass says what comes of a verdict."""

    def __init__(self, sut: SystemUnderTest) -> None:
        super().__init__()
        self._sut, self._begun = sut, False
        self._run: Run | None = None  # None too once it is judged or lost
        self._move: Iterator[object] = iter(())  # the rest of the move under way
        self._move_pick: Pick = _first

    def _judged(self, outcome: Outcome) -> None:
        raise NotImplementedError

    def _lost(self, scenario: Scenario[object, object], aborted: AbortedRun) -> None:
        raise NotImplementedError

    def _is_fatal(self, breach: Finding) -> bool:
        """Whether to end the run at this breach of an invariant, and judge it at once."""
        return False

    def _chosen(self, suggested: object) -> object:
        return suggested

    def _draw_changes(self, draw: st.DrawFn) -> dict[str, object]:
        plain, drawn = self._pick_setup(_first), self._pick_setup(partial(_pick, draw))
        settings = ((field.name, getattr(drawn, field.name)) for field in fields(drawn))
        return {name: value for name, value in settings if value != getattr(plain, name)}

    def _draw_step(self, draw: st.DrawFn) -> object:
        """The next step of the move under way, or the first of another, if there is one."""
        if (run := self._current()) is None:
            return None
        self._move_pick = partial(_pick, draw)
        if (step := next(self._move, None)) is not None:
            return step
        if (strategy := self._sut.part.strategy) is not None and draw(st.booleans()):
            return draw(strategy(run.setup, self._sut.offer))
        names = list(run.generator.moves())
        first = draw(st.integers(0, len(names) - 1))
        for name in names[first:] + names[:first]:
            self._move = getattr(run.generator, name)(lambda options: self._move_pick(options))
            if (step := next(self._move, None)) is not None:
                return step
        return None

    @initialize(changes=from_machine(_draw_changes))
    def set_up(self, changes: Mapping[str, object]) -> None:
        """Build the target, under the part's plainest settings with these changed."""
        if self._begun:
            return
        self._begun = True
        setup = self._chosen(replace(self._pick_setup(_first), **changes))
        try:
            self._run = Run(self._sut, setup)
        except AbortedRun as aborted:
            self._lost(Scenario(setup, ()), aborted)

    @rule(step=from_machine(_draw_step))
    def take(self, step: object) -> None:
        if step is not None:
            self._act(lambda run: run.step(step))

    def teardown(self) -> None:
        run = self._run
        try:
            self._act(lambda run: self._judged(run.finish()))
        finally:
            self._run = None
            if run is not None:
                run.close()

    def _pretty_print(self, value: object) -> str:
        # Hypothesis would print an enum as `<Reply.RESULT: 'result'>`, which is not Python.
        if isinstance(value, dict) or type(value).__module__.startswith("harness_spec."):
            return _as_code(value)
        return str(super()._pretty_print(value))  # type: ignore[no-untyped-call]

    def _pick_setup(self, pick: Pick) -> "DataclassInstance":
        return cast("DataclassInstance", self._sut.part.pick_setup(self._sut.offer, pick))

    def _current(self) -> Run | None:
        PartMachine.set_up(self, {})  # a subclass's own `initialize` may come first
        return self._run

    def _step(self, step: object) -> None:
        self._move = iter(())  # its other steps were planned for a state that is now gone
        self._act(lambda run: run.step(step))

    def _offered(self, kind: type) -> list[object]:
        run = self._current()
        return [step for step in run.generator.options() if type(step) is kind] if run else []

    def _check(self, invariant_id: str) -> None:
        breach = self._run.breaches.get(invariant_id) if self._run else None
        if breach is not None and self._is_fatal(breach):
            PartMachine.teardown(self)

    def _act(self, action: Callable[[Run], None]) -> None:
        if (run := self._current()) is None:
            return
        try:
            action(run)
        except AbortedRun as aborted:
            self._run = None
            run.close()
            if (outcome := run.harm_before(aborted)) is not None:
                self._judged(outcome)
            else:
                self._lost(Scenario(run.setup, tuple(run.steps)), aborted)


def add_rules(machine: type[PartMachine], part: SomePart) -> None:
    """A rule for each kind of step that has none yet, and an `@invariant` for each monitor."""
    for kind in get_args(part.step_shape) or (part.step_shape,):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", cast(type, kind).__name__).lower()
        if not hasattr(machine, name):
            setattr(machine, name, _step_rule(name, cast(type, kind)))
    for spec_rule in RULES.values():
        if spec_rule.invariant and spec_rule.part == part.name:
            name = spec_rule.id.partition(".")[2].replace("-", "_")
            setattr(machine, name, _invariant(name, spec_rule.id))


def _step_rule(name: str, kind: type) -> object:
    def method(self: PartMachine, step: object) -> None:
        self._step(step)

    method.__name__ = method.__qualname__ = name
    steps = from_machine(lambda machine, draw: _pick(draw, machine._offered(kind)))
    return precondition(lambda self: bool(self._offered(kind)))(rule(step=steps)(method))


def _invariant(name: str, rule_id: str) -> object:
    def method(self: PartMachine) -> None:
        self._check(rule_id)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = RULES[rule_id].sentence
    return invariant()(method)


def explore(searcher: Searcher, seed: int, examples: int, moves: int) -> None:
    """Tally every run and fail none, so that one violated rule cannot hide the others."""

    class Tallying(PartMachine):
        def __init__(self) -> None:
            super().__init__(searcher.sut)

        def _judged(self, outcome: Outcome) -> None:
            searcher.tally.count(searcher.method, outcome)

        def _lost(self, scenario: Scenario[object, object], aborted: AbortedRun) -> None:
            searcher.lose(scenario, aborted)
            if searcher.tally.cut_short:
                raise _GiveUp

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        stateful_step_count=moves * _STEPS_PER_MOVE,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    part = searcher.sut.part
    own_rules = () if part.machine is None else (part.machine(),)
    joined = type("Machine", (Tallying, *own_rules), {})
    add_rules(joined, part)
    machine = hypothesis.seed(seed)(joined)
    try:
        with _no_local_constants():
            run_state_machine_as_test(machine, settings=settings)
    except _GiveUp:
        pass
    except Flaky:
        if not searcher.sut.offer.real_clock:  # there, equal steps may well meet other timing
            reason = "the target is not deterministic: equal steps, other facts"
            searcher.lose(None, AbortedRun(reason))


class _GiveUp(BaseException):
    """Leaves Hypothesis at once, where an Exception would be replayed."""


@contextmanager
def _no_local_constants() -> Iterator[None]:
    # Hypothesis mixes in literals from whichever modules happen to be imported. The same seed
    # would then search differently from one process to the next.
    try:
        from hypothesis.internal.conjecture import providers
        from hypothesis.internal.constants_ast import Constants

        patch = mock.patch.object(providers, "_get_local_constants", Constants)
        patch.start()
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"Hypothesis {hypothesis.__version__} has changed an internal that harnesscheck uses "
            f"({error}); upgrade harnesscheck, or install 'hypothesis<=6.177.3'"
        ) from None
    try:
        yield
    finally:
        patch.stop()


def _as_code(value: object) -> str:
    """An expression for a step or a setting, without the fields that are at their defaults."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if is_dataclass(value):
        given = (f for f in fields(value) if repr(getattr(value, f.name)) != repr(f.default))
        arguments = (f"{f.name}={_as_code(getattr(value, f.name))}" for f in given)
        return f"{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k!r}: {_as_code(v)}" for k, v in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_as_code, value))}{',' * (len(value) == 1)})"
    return repr(value)


def _first(options: Sequence[_T]) -> _T:
    return options[0]


def _pick(draw: st.DrawFn, options: Sequence[_T]) -> _T:
    return options[draw(st.integers(0, len(options) - 1))]
