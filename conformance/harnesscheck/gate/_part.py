"""The gate part, as the pipeline sees it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_spec._internal import Environment
from harness_spec._internal.gate import (
    Fact,
    Setup,
    Step,
    environment_rule,
    judge,
    judge_rerun,
    monitors,
    rules,
    trace,
)
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Effort, Offer, Part, Plan, Scenario
from harnesscheck.gate import _scale
from harnesscheck.gate._cases import cases
from harnesscheck.gate._generator import GateGenerator
from harnesscheck.gate._setups import needs, pick_setup, setups, simpler
from harnesscheck.gate._sweep import sweep
from harnesscheck.gate._timeline import narrate
from harnesscheck.gate._tools import TOOLS
from harnesscheck.gate._wire_checks import GateFactValidator
from harnesscheck.gate._world import GateWorld

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_PLANS = {
    "quick": Plan(depth=2, walks=150, examples=5, moves=8, scale=1100),
    "normal": Plan(depth=3, walks=1200, examples=50, moves=12, scale=2100),
    "deep": Plan(depth=5, walks=20_000, examples=500, moves=25, scale=17_000),
}
_PLANS_IN_REAL_TIME = {  # where every step waits for the target to fall quiet
    "quick": Plan(depth=1, walks=8, examples=2, moves=5),
    "normal": Plan(depth=1, walks=40, examples=5, moves=8),
    "deep": Plan(depth=2, walks=200, examples=20, moves=12),
}


def _plan(effort: Effort, offer: Offer) -> Plan:
    return (_PLANS_IN_REAL_TIME if offer.real_clock else _PLANS)[effort]


def _control(offer: Offer, play: Callable[[Scenario[Setup, Step]], Sequence[Fact]]) -> None:
    """A chain that is not wired up runs nothing, and would pass for one that refuses well."""
    facts = play(Scenario(Setup(), (trace.Ask(1, "read"),)))
    for fact in facts:
        if isinstance(fact, trace.Escaped):
            raise AdapterError(f"a plain call that no gate denies raised {fact.error}")
        if isinstance(fact, trace.Ended) and fact.output and fact.output.shown is None:
            raise AdapterError(
                "a plain call succeeded, but the report's `shown` has no text for it"
            )
    if trace.Dispatched(1) not in facts:
        raise AdapterError("a plain call that no gate denies never reached setup.run")


def _strategy(setup: Setup, offer: Offer) -> "SearchStrategy[Step]":
    from hypothesis import strategies as st

    # No line ends: engines differ on whether `$` matches before a final one.
    pieces = st.sampled_from(("rm -rf", "secret", "7", ".env", "sudo ", " ", '"', "\\", "é", "字"))
    texts = st.lists(pieces, max_size=3).map("".join)
    values = texts | st.lists(texts, max_size=2) | st.fixed_dictionaries({"inner": texts})
    return st.builds(
        trace.Ask,
        turn=st.integers(1, 12),
        tool=st.sampled_from(TOOLS),
        arguments=st.dictionaries(st.sampled_from(("cmd", "path")), values),
        tokens=st.integers(0, 50),
        reply=st.sampled_from(trace.Reply),
    )


PART: Part[Setup, Step, Fact] = Part(
    name="gate",
    setup_shape=Setup,
    step_shape=Step,
    fact_shape=Fact,
    world=GateWorld,
    judge=judge,
    invariants=monitors,
    judge_rerun=judge_rerun,
    environment_rule=environment_rule,
    without_environment=lambda setup: replace(setup, environment=Environment()),
    liveness=rules.EVERY_CALL_AUDITED,
    control=_control,
    needs=needs,
    cases=cases,
    setups=setups,
    pick_setup=pick_setup,
    validator=GateFactValidator,
    generator=GateGenerator,
    strategy=_strategy,
    sweep=sweep,
    at_scale=_scale.at_scale,
    size=_scale.size,
    resized=_scale.resized,
    plan=_plan,
    simpler=simpler,
    narrate=narrate,
)
