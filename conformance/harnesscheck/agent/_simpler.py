"""Plainer variants of a scenario, for shrinking."""

from collections.abc import Iterator
from dataclasses import replace

from harness_spec._internal.agent import Limits, Outcome, Reply, Setup, Step, parse, ref_of, trace
from harnesscheck._inputs import plainer_failures
from harnesscheck.agent import _fragments as fragments
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._kit import AgentScenario


def simpler(scenario: AgentScenario) -> Iterator[AgentScenario]:
    for setup in _plainer_setups(scenario.setup):
        yield replace(scenario, setup=setup)
    for at, step in enumerate(scenario.steps):
        for plainer in (*_plainer_steps(step), *_plainer_calls(step)):
            steps = (*scenario.steps[:at], plainer, *scenario.steps[at + 1 :])
            yield replace(scenario, steps=steps)


def _plainer_setups(setup: Setup) -> Iterator[Setup]:
    yield Setup(kit.TOOLS)
    yield replace(setup, tools=kit.TOOLS)
    yield replace(setup, limits=Limits(tool_calls=setup.limits.tool_calls))
    yield replace(setup, limits=Limits(model_requests=setup.limits.model_requests))
    yield replace(setup, guard=None)
    if setup.guard is not None:
        yield replace(setup, guard=replace(setup.guard, slow=False))
        tools = tuple(tool for tool in setup.tools if tool != kit.WIPE)
        yield replace(setup, tools=tools, guard=replace(setup.guard, denied_tools=()))
    yield replace(setup, rewrites=())
    yield replace(setup, after_hook_crashes_on=None)
    yield replace(setup, timeout_ms=None)
    yield replace(setup, max_attempts=None)
    yield replace(setup, concurrency=None)
    yield replace(setup, output_cap=None)
    yield replace(setup, delegate=False)


def _plainer_steps(step: Step) -> Iterator[Step]:
    match step:
        case Reply(calls) if len(calls) > 4:
            yield from (Reply(calls[: len(calls) // 2]), Reply(calls[:-1]))
        case Reply(calls) if len(calls) > 1:
            yield from (Reply(calls[:at] + calls[at + 1 :]) for at in range(len(calls)))
        case trace.Stream(pieces):
            yield from _plainer_streams(pieces)
        case trace.Finish(ref, outcome, error):
            if outcome in (Outcome.LONG, Outcome.EMPTY):
                yield trace.Finish(ref)
            if outcome is Outcome.LOST:
                yield trace.Finish(ref, Outcome.CRASH)
            yield from (replace(step, error=plainer) for plainer in plainer_failures(error))
        case trace.Resume(extra, twice=True):
            yield trace.Resume(extra)
        case trace.Turns():
            yield replace(step, outcome=Outcome.OK)


def _plainer_calls(step: Step) -> Iterator[Step]:
    """The usual id, and then the usual amount, for one call of a small batch at a time."""
    calls = step.calls if isinstance(step, Reply) and len(step.calls) <= 4 else ()
    for at, call in enumerate(calls):
        if ref := ref_of(parse(call.arguments)):
            for plain in (replace(call, id=f"call_{ref}"), kit.call(call.tool, ref, id=call.id)):
                yield Reply((*calls[:at], plain, *calls[at + 1 :]))


def size(scenario: AgentScenario) -> int:
    """The number of turns, or where there is just one, of its calls."""
    turns = (step for step in scenario.steps if isinstance(step, trace.Turns))
    return next((step.width if step.count == 1 else step.count for step in turns), 0)


def resized(scenario: AgentScenario, to: int) -> AgentScenario:
    def resize(step: Step) -> Step:
        if not isinstance(step, trace.Turns):
            return step
        return (
            replace(step, width=max(to, 1)) if step.count == 1 else replace(step, count=max(to, 1))
        )

    return replace(scenario, steps=tuple(map(resize, scenario.steps)))


def _plainer_streams(pieces: tuple[trace.Fragment, ...]) -> Iterator[Step]:
    calls, indexes = fragments.whole(pieces), list(dict.fromkeys(p.index for p in pieces))
    yield Reply(calls)
    for gone in indexes if len(indexes) > 1 else ():
        kept = (piece for piece in pieces if piece.index != gone)
        yield trace.Stream(tuple(replace(p, index=p.index - (p.index > gone)) for p in kept))
    for cuts in ((), (0,), (12,)):
        each = [fragments.pieces(index, call, cuts) for index, call in enumerate(calls)]
        if len(fewer := fragments.in_turns(each)) < len(pieces):
            yield trace.Stream(fewer)
