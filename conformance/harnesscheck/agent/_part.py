"""The agent part, as the pipeline sees it."""

from collections.abc import Iterator
from dataclasses import replace

from harness_spec._internal.agent import Fact, Limits, Reply, Setup, Step, judge, rules
from harnesscheck._core.part import Effort, Offer, Part, Plan
from harnesscheck.agent import _cases, _kit
from harnesscheck.agent._controls import control
from harnesscheck.agent._generator import AgentGenerator
from harnesscheck.agent._kit import AgentScenario
from harnesscheck.agent._timeline import narrate
from harnesscheck.agent._wire_checks import AgentFactValidator
from harnesscheck.agent._world import AgentWorld

# Sized for frameworks, where a scenario costs a hundred times what it does on a bare harness.
_PLANS = {
    "quick": Plan(depth=2, walks=40, examples=3, moves=4),
    "normal": Plan(depth=4, walks=600, examples=30, moves=6),
    "deep": Plan(depth=6, walks=6_000, examples=300, moves=10),
}
_REAL_CLOCK_PLANS = {
    "quick": Plan(depth=0, walks=0, examples=0, moves=3),
    "normal": Plan(depth=0, walks=24, examples=0, moves=3),
    "deep": Plan(depth=3, walks=160, examples=0, moves=4),
}


def _plan(effort: Effort, offer: Offer) -> Plan:
    return (_REAL_CLOCK_PLANS if offer.real_clock else _PLANS)[effort]


def _simpler(scenario: AgentScenario) -> Iterator[AgentScenario]:
    for setup in _plainer_setups(scenario.setup):
        yield replace(scenario, setup=setup)
    for at, step in enumerate(scenario.steps):
        if isinstance(step, Reply):
            for smaller in _smaller_batches(step):
                steps = (*scenario.steps[:at], smaller, *scenario.steps[at + 1 :])
                yield replace(scenario, steps=steps)


def _plainer_setups(setup: Setup) -> Iterator[Setup]:
    yield Setup(_kit.TOOLS)
    yield replace(setup, tools=_kit.TOOLS)
    yield replace(setup, limits=Limits(tool_calls=setup.limits.tool_calls))
    yield replace(setup, limits=Limits(model_requests=setup.limits.model_requests))
    yield replace(setup, guard=None)
    yield replace(setup, rewrites=())
    yield replace(setup, after_hook_crashes_on=None)
    yield replace(setup, timeout_ms=None)
    yield replace(setup, max_attempts=None)
    yield replace(setup, concurrency=None)
    yield replace(setup, output_cap=None)


def _smaller_batches(step: Reply) -> Iterator[Reply]:
    calls = step.calls
    if len(calls) > 4:
        yield from (Reply(calls[: len(calls) // 2]), Reply(calls[:-1]))
    elif len(calls) > 1:
        yield from (Reply(calls[:at] + calls[at + 1 :]) for at in range(len(calls)))


PART: Part[Setup, Step, Fact] = Part(
    name="agent",
    setup_shape=Setup,
    step_shape=Step,
    fact_shape=Fact,
    world=AgentWorld,
    judge=judge,
    liveness=rules.ALLOWED_CALL_RUNS,
    control=control,
    needs=_kit.needs,
    cases=_cases.cases,
    setups=_cases.setups,
    pick_setup=_cases.pick_setup,
    validator=AgentFactValidator,
    generator=AgentGenerator,
    plan=_plan,
    simpler=_simpler,
    narrate=narrate,
)
