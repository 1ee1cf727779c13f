"""The loop, as the pipeline sees it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from harness_spec._internal import Environment, Judgement
from harness_spec._internal.loop import (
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
from harnesscheck.loop import _cases, _scale
from harnesscheck.loop._generator import LoopGenerator
from harnesscheck.loop._interrupted import interrupted
from harnesscheck.loop._sweep import sweep
from harnesscheck.loop._timeline import narrate
from harnesscheck.loop._wire_checks import LoopFactValidator
from harnesscheck.loop._world import World

_PLANS = {
    "quick": Plan(depth=2, walks=120, examples=5, moves=10, scale=1100),
    "normal": Plan(depth=3, walks=500, examples=40, moves=14, scale=2100, interrupted=True),
    "deep": Plan(depth=6, walks=10_000, examples=1000, moves=24, scale=11_000, interrupted=True),
}
_ON_THE_REAL_CLOCK = {
    "quick": Plan(depth=0, walks=0, examples=2, moves=8),
    "normal": Plan(depth=2, walks=20, examples=4, moves=8),
    "deep": Plan(depth=3, walks=200, examples=20, moves=12),
}

# No loop signals anything with these. On the plainest run they come from a slip in the adapter.
_SLIPS = ("TypeError:", "AttributeError:", "NameError:", "KeyError:", "ImportError:")
_NO_HOOKS = (
    "Fire the hooks: not one did. An adapter that does not register each of `setup.hooks` with "
    "the loop would look the same."
)
_NO_MOVES = (
    "Report every change of state: not one was. An adapter that declares `every-state` and never "
    "calls `setup.moved` would look the same."
)


def _plan(effort: Effort, offer: Offer) -> Plan:
    return (_ON_THE_REAL_CLOCK if offer.real_clock else _PLANS)[effort]


def _control(offer: Offer, play: Callable[[Scenario[Setup, Step]], Sequence[Fact]]) -> None:
    facts = play(Scenario(Setup(((1,),)), ()))
    for fact in facts:
        if isinstance(fact, trace.Raised) and fact.message.startswith(_SLIPS):
            raise AdapterError(f"a plan of one plain step raised {fact.message}")
    if not any(isinstance(fact, trace.Planned) for fact in facts):
        raise AdapterError("`run` never called setup.planner")


def _judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    """The spec's judge, with other advice where the adapter may have left something unwired."""
    judgement, seen = judge(setup, features, facts), set(map(type, facts))
    advice = {}
    if trace.Hooked not in seen:
        advice[rules.HOOK_ORDER.id] = _NO_HOOKS
    if "every-state" in features and trace.Moved not in seen:
        advice[rules.LEGAL_TRANSITIONS.id] = _NO_MOVES
    judgement.findings = [replace(f, fix=advice.get(f.rule, f.fix)) for f in judgement.findings]
    return judgement


PART: Part[Setup, Step, Fact] = Part(
    name="loop",
    setup_shape=Setup,
    step_shape=Step,
    fact_shape=Fact,
    world=World,
    judge=_judge,
    invariants=monitors,
    judge_rerun=judge_rerun,
    environment_rule=environment_rule,
    without_environment=lambda setup: replace(setup, environment=Environment()),
    liveness=rules.PULL_POINTS_RETURN,
    control=_control,
    needs=_cases.needs,
    cases=_cases.cases,
    setups=_cases.setups,
    pick_setup=_cases.pick_setup,
    validator=LoopFactValidator,
    generator=LoopGenerator,
    sweep=sweep,
    interrupted=interrupted,
    at_scale=_scale.at_scale,
    size=_scale.size,
    resized=_scale.resized,
    plan=_plan,
    simpler=_cases.simpler,
    narrate=narrate,
)
