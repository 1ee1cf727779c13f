"""The task part, as the pipeline sees it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from harness_spec._internal.task import Fact, Setup, Step, judge, judge_rerun, rules, trace
from harness_spec.task import PostProcess
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Effort, Offer, Part, Plan, Scenario
from harnesscheck.task import _scale
from harnesscheck.task._cases import CASES
from harnesscheck.task._generator import TaskGenerator
from harnesscheck.task._samples import PIECES, line, record
from harnesscheck.task._simpler import simpler
from harnesscheck.task._sweep import sweep
from harnesscheck.task._timeline import narrate
from harnesscheck.task._wire_checks import TaskFactValidator
from harnesscheck.task._world import TaskWorld

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_PLANS: Mapping[Effort, Plan] = {
    "quick": Plan(depth=1, walks=150, examples=5, moves=8, scale=1100),
    "normal": Plan(depth=2, walks=1200, examples=100, moves=10, scale=2100),
    "deep": Plan(depth=6, walks=20_000, examples=2000, moves=12, scale=17_000),
}
# Nothing here depends on time, but the real clock waits a while after every step.
_REAL_CLOCK_PLAN = Plan(depth=1, walks=30, examples=5, moves=8)


_NEEDING = {
    "render": (rules.FEW_SHOT_FROM_RECORD, rules.RENDER_LAYOUT),
    "post_process": (rules.EXTRACT_LETTER, rules.POST_PROCESS, rules.NO_INVENTED_LETTER),
}


def _control(
    offer: Offer, play: Callable[[Scenario[Setup, Step]], Sequence[Fact]]
) -> Mapping[str, str]:
    """Finds which functions the target lacks: a step for one of those gives no fact."""
    steps: Mapping[str, Step] = {
        "read": trace.Read((line(record()),)),
        "render": trace.Render(record()),
        "post_process": trace.Process(PostProcess.NONE, "x"),
    }
    lacking = []
    for function, step in steps.items():
        match play(Scenario(Setup(), (step,))):
            case []:
                lacking.append(function)
            case [trace.Raised(error=error)]:  # it is miswired, and would seem to reject everything
                raise AdapterError(f"{function} raised on the plainest valid input: {error}")
    if len(lacking) == len(steps):
        raise AdapterError("the Toolkit has none of read, render and post_process")
    needs = {rule.id: function for function, its in _NEEDING.items() for rule in its}
    return {
        rule.id: f"the target has no `{function}`"
        for rule in rules.RULES
        if (function := needs.get(rule.id, "read")) in lacking
    }


@cache
def _drawn_steps() -> "SearchStrategy[Step]":
    from hypothesis import strategies as st

    from harnesscheck.task.strategies import records_with_one_fault, valid_records

    def generations(rule: PostProcess) -> "SearchStrategy[Step]":
        pieces = st.sampled_from(PIECES[rule]) | st.characters(min_codepoint=32, max_codepoint=126)
        return st.lists(pieces, max_size=12).map(lambda parts: trace.Process(rule, "".join(parts)))

    records = valid_records() | records_with_one_fault().map(lambda pair: pair[0])
    return st.one_of(
        records.map(lambda one: trace.Read((line(one),))),
        valid_records().map(trace.Render),
        st.sampled_from(PostProcess).flatmap(generations),
    )


PART: Part[Setup, Step, Fact] = Part(
    name="task",
    setup_shape=Setup,
    step_shape=Step,
    fact_shape=Fact,
    world=TaskWorld,
    judge=judge,
    judge_rerun=judge_rerun,
    liveness=rules.VALID_ACCEPTED,
    control=_control,
    needs=lambda scenario: frozenset(),
    cases=lambda offer: CASES,
    setups=lambda offer: [Setup()],
    pick_setup=lambda offer, pick: Setup(),
    validator=TaskFactValidator,
    generator=TaskGenerator,
    strategy=lambda setup, offer: _drawn_steps(),
    sweep=sweep,
    at_scale=_scale.at_scale,
    size=_scale.size,
    resized=_scale.resized,
    plan=lambda effort, offer: _REAL_CLOCK_PLAN if offer.real_clock else _PLANS[effort],
    simpler=simpler,
    narrate=narrate,
)
