"""A Hypothesis stateful machine for any part: one rule for each of its generator's moves."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar
from unittest import mock

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.part import Offer, Pick, Scenario, SomePart
from harnesscheck._search.run import Outcome, Run, SystemUnderTest
from harnesscheck._search.searcher import Searcher

_T = TypeVar("_T")


class PartMachine(RuleBasedStateMachine):
    """Hypothesis chooses; the driver runs. The trace is judged once the world is drained."""

    def __init__(self, sut: SystemUnderTest) -> None:
        super().__init__()
        self._sut, self._begun = sut, False
        self._run: Run | None = None

    def _judged(self, outcome: Outcome) -> None:
        raise NotImplementedError

    def _lost(self, scenario: Scenario[object, object], aborted: AbortedRun) -> None:
        raise NotImplementedError

    def _chosen(self, suggested: object) -> object:
        return suggested

    @initialize(data=st.data())
    def _set_up(self, data: st.DataObject) -> None:
        self._begin(partial(_pick, data))

    def _begin(self, pick: Pick) -> None:
        if self._begun:
            return
        self._begun = True
        setup = self._chosen(self._sut.part.pick_setup(self._sut.offer, pick))
        try:
            self._run = Run(self._sut, setup)
        except AbortedRun as aborted:
            self._lost(Scenario(setup, ()), aborted)

    def teardown(self) -> None:
        try:
            self._act(lambda run: self._judged(run.finish()))
        finally:
            if self._run is not None:
                self._run.close()

    def _act(self, action: Callable[[Run], None]) -> None:
        run = self._run
        if run is None:
            return
        try:
            action(run)
        except AbortedRun as aborted:
            self._run = None
            run.close()
            self._lost(Scenario(run.setup, tuple(run.steps)), aborted)


def add_rules(machine: type[PartMachine], part: SomePart) -> None:
    actions = {name: partial(_take_move, name) for name in part.generator.moves()}
    if part.strategy is not None:
        actions["drawn"] = partial(_take_drawn, part.strategy)
    for name, action in actions.items():
        # The prefix keeps the moves clear of Hypothesis's own names, and of a subclass's.
        setattr(machine, f"_move_{name}", _as_rule(f"_move_{name}", action))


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
        stateful_step_count=moves,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    add_rules(Tallying, searcher.sut.part)
    machine = hypothesis.seed(seed)(Tallying)
    try:
        with _no_local_constants():
            run_state_machine_as_test(machine, settings=settings)
    except _GiveUp:
        pass
    except Flaky:
        searcher.lose(None, AbortedRun("the target is not deterministic: equal steps, other facts"))


class _GiveUp(BaseException):
    """Leaves Hypothesis at once, where an Exception would be replayed."""


@contextmanager
def _no_local_constants() -> Iterator[None]:
    # Hypothesis mixes in literals from whichever modules happen to be imported. The same seed
    # would then search differently from one process to the next.
    with mock.patch.object(providers, "_get_local_constants", Constants, create=True):
        yield


def _as_rule(name: str, action: Callable[[st.DataObject, Run], None]) -> object:
    def method(self: PartMachine, data: st.DataObject) -> None:
        self._act(partial(action, data))

    method.__name__ = method.__qualname__ = name
    return rule(data=st.data())(method)


def _take_move(name: str, data: st.DataObject, run: Run) -> None:
    run.move(name, partial(_pick, data))


def _take_drawn(
    strategy: Callable[[object, Offer], st.SearchStrategy[object]], data: st.DataObject, run: Run
) -> None:
    run.step(data.draw(strategy(run.setup, run.sut.offer)))


def _pick(data: st.DataObject, options: Sequence[_T]) -> _T:
    return options[data.draw(st.integers(0, len(options) - 1))]
