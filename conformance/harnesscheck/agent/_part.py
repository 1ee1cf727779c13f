"""The agent part, as the pipeline sees it."""

from harness_spec._internal.agent import Fact, Setup, Step, judge, monitors, rules
from harnesscheck._core.part import Effort, Offer, Part, Plan
from harnesscheck.agent import _cases, _kit
from harnesscheck.agent._controls import control
from harnesscheck.agent._crossed import at_scale, leak_probes, sweep
from harnesscheck.agent._generator import AgentGenerator
from harnesscheck.agent._interrupted import interrupted
from harnesscheck.agent._simpler import resized, simpler, size
from harnesscheck.agent._timeline import narrate
from harnesscheck.agent._wire_checks import AgentFactValidator
from harnesscheck.agent._world import AgentWorld

# Sized for frameworks, where a scenario costs a hundred times what it does on a bare harness.
_PLANS = {
    "quick": Plan(depth=2, walks=40, examples=3, moves=5, scale=60),
    "normal": Plan(depth=4, walks=500, examples=30, moves=7, scale=150, interrupted=True),
    "deep": Plan(depth=6, walks=6_000, examples=300, moves=10, scale=600, interrupted=True),
}
_REAL_CLOCK_PLANS = {
    "quick": Plan(depth=0, walks=0, examples=2, moves=3),
    "normal": Plan(depth=0, walks=24, examples=4, moves=3),
    "deep": Plan(depth=3, walks=160, examples=20, moves=4),
}


def _plan(effort: Effort, offer: Offer) -> Plan:
    return (_REAL_CLOCK_PLANS if offer.real_clock else _PLANS)[effort]


PART: Part[Setup, Step, Fact] = Part(
    name="agent",
    setup_shape=Setup,
    step_shape=Step,
    fact_shape=Fact,
    world=AgentWorld,
    judge=judge,
    invariants=monitors,
    liveness=rules.ALLOWED_CALL_RUNS,
    control=control,
    needs=_kit.needs,
    cases=_cases.cases,
    leak_probes=leak_probes,
    setups=_cases.setups,
    pick_setup=_cases.pick_setup,
    validator=AgentFactValidator,
    generator=AgentGenerator,
    sweep=sweep,
    interrupted=interrupted,
    at_scale=at_scale,
    size=size,
    resized=resized,
    plan=_plan,
    simpler=simpler,
    narrate=narrate,
)
