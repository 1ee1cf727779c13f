"""The dispatch part, as the pipeline sees it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from harness_spec._internal import Environment
from harness_spec._internal.dispatch import (
    Fact,
    Setup,
    Step,
    environment_rule,
    judge,
    monitors,
    rules,
    trace,
)
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Effort, Offer, Part, Plan, Scenario
from harnesscheck.dispatch import _scale
from harnesscheck.dispatch._cases import cases, charge
from harnesscheck.dispatch._durable import durable_cases, open_world
from harnesscheck.dispatch._generator import DispatchGenerator
from harnesscheck.dispatch._interrupted import interrupted
from harnesscheck.dispatch._pace import compare_with_fresh
from harnesscheck.dispatch._setups import needs, pick_setup, plain_setup, setups
from harnesscheck.dispatch._simpler import simpler
from harnesscheck.dispatch._sweep import sweep
from harnesscheck.dispatch._timeline import aside, narrate
from harnesscheck.dispatch._wire_checks import DispatchFactValidator

_VIRTUAL_PLANS = {
    "quick": Plan(depth=3, walks=200, examples=10, moves=14, scale=1100),
    "normal": Plan(
        depth=4, walks=2000, examples=100, moves=20, early_walks=80, scale=2100, interrupted=True
    ),
    "deep": Plan(
        depth=5,
        walks=60_000,
        examples=2000,
        moves=40,
        early_walks=80,
        scale=17_000,
        interrupted=True,
    ),
}
_REAL_PLANS = {
    "quick": Plan(depth=0, walks=0, examples=2, moves=3),
    "normal": Plan(depth=0, walks=16, examples=4, moves=8),
    "deep": Plan(depth=2, walks=120, examples=20, moves=12),
}


def _plan(effort: Effort, offer: Offer) -> Plan:
    return (_REAL_PLANS if offer.real_clock else _VIRTUAL_PLANS)[effort]


def _control(offer: Offer, run: Callable[[Scenario[Setup, Step]], Sequence[Fact]]) -> None:
    """If not even a plain call works, every verdict would be about the adapter."""
    facts = run(Scenario(plain_setup(offer), (charge(1),)))
    if sum(isinstance(fact, trace.Started) for fact in facts) > 1:
        return  # a charge ran twice: that is a violation, however the call then ended
    for fact in facts:
        if isinstance(fact, trace.Raised):
            raise AdapterError(f"a plain, valid call raised {fact.error}")
    if not any(isinstance(fact, trace.Started) for fact in facts):
        got = next(
            (f"`{f.kind or 'ok'}`" for f in facts if isinstance(f, trace.Answered)), "no answer"
        )
        raise AdapterError(f"a plain, valid call got {got} and never reached its handler")


def _machine() -> type:
    from harnesscheck.dispatch._machine import DispatchRules

    return DispatchRules


PART = Part[Setup, Step, Fact](
    name="dispatch",
    setup_shape=Setup,
    step_shape=Step,
    fact_shape=Fact,
    world=open_world,
    judge=judge,
    invariants=monitors,
    compare_with_fresh=compare_with_fresh,
    environment_rule=environment_rule,
    without_environment=lambda setup: replace(setup, environment=Environment()),
    liveness=rules.ALWAYS_ANSWERS,
    control=_control,
    needs=needs,
    cases=lambda offer: {**cases(offer), **durable_cases(offer)},
    setups=setups,
    pick_setup=pick_setup,
    validator=DispatchFactValidator,
    generator=DispatchGenerator,
    machine=_machine,
    sweep=sweep,
    interrupted=interrupted,
    at_scale=_scale.at_scale,
    size=_scale.size,
    resized=_scale.resized,
    plan=_plan,
    simpler=simpler,
    narrate=narrate,
    aside=aside,
)
