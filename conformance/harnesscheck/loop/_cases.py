"""Fixed cases, and the set-ups that searches start from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from harness_spec._internal import ENVIRONMENT, FAULTS, Environment
from harness_spec._internal.loop import (
    LONG_PLAN,
    Act,
    Answer,
    Arm,
    Close,
    Decide,
    Rebuild,
    Repeat,
    Resume,
    Run,
    Scribble,
    Setup,
    Step,
    Wait,
)
from harness_spec.loop import Budget, Topic
from harnesscheck._core.part import Offer, Pick, Scenario
from harnesscheck._inputs import Kind, Sources, plainer_failures
from harnesscheck.loop._generator import ABORT, DEADLINE_MS, EDIT, LATE, ONE_MORE, REVIEW

Case: TypeAlias = Scenario[Setup, Step]

_RUN, _OK = Run(), Answer()
_TWO_PLANS, _REPLAN_AND_REPEAT = Setup(((1,), (1,))), (_RUN, Answer("schema"), Repeat())


def _case(plan: tuple[int, ...], *steps: Step, **limits: int) -> Case:
    return Scenario(Setup((plan,), Budget(**limits)), steps)


def _long(length: int) -> Setup:
    """The call at its end shows that the loop got there, with no hook to slow it."""
    return Setup(((0,) * (length - 1) + (1,),), subscribers=0)


def _crash(topic: Topic | None) -> Arm:
    return Arm(topic, Act.CRASH)


CASES: Mapping[str, Case] = {
    "plain": Scenario(Setup(((1, 0, 1),), subscribers=2), (_RUN, _OK, _OK)),
    "empty plan": _case((), _RUN),
    "run on a paused session": _case((1, 1), _RUN, _OK, _RUN, tool_calls=1),
    "input after the end": _case((1,), _RUN, _OK, _RUN, Repeat(), Resume()),
    "bare resumes": _case((1, 1, 1), _RUN, _OK, _OK, Resume(), Resume(), tool_calls=2),
    "turns run out": _case((1, 0, 1), _RUN, _OK, ONE_MORE, turns=1),
    "exact budget": _case((1, 1), _RUN, _OK, _OK, turns=2, tool_calls=2),
    "late result": _case((1, 1), _RUN, LATE, _OK, time_ms=DEADLINE_MS),
    "slow planner": _case((1,), Arm(None, Act.STALL), _RUN, time_ms=DEADLINE_MS),
    "close a paused session": _case((1, 1), _RUN, _OK, Close(), tool_calls=1),
    "abort": _case((1, 1, 1, 1), _RUN, ABORT, _OK, turns=3),
    "edit": _case((1,), EDIT, _RUN),
    "caller edits its arguments": _case((1,), _RUN, Scribble()),
    "after_tool_call raises": _case((1, 1), _crash(Topic.AFTER_TOOL_CALL), _RUN, _OK),
    "before_tool_call raises": _case((1, 1), _crash(Topic.BEFORE_TOOL_CALL), _RUN),
    "the planner raises": _case((1,), _crash(None), _RUN),
    "extended after the planner raised": Scenario(
        Setup(((1, 1), (1,))), (_RUN, _OK, _crash(None), Answer("schema"), ONE_MORE)
    ),
    "result delivered twice": _case((1, 1), _RUN, _OK, Repeat()),
    "bad call": Scenario(
        Setup(((1, 1), (1,), (1,))), (_RUN, Answer("schema"), Answer("not_found"))
    ),
    "review": _case((1, 1), REVIEW, REVIEW, _RUN, Decide(True), _OK, Decide(False)),
    "rebuild": _case((1, 1, 1), _RUN, Rebuild(), _OK, Rebuild(), _OK, Rebuild(), tool_calls=2),
    "batch over the limit": _case((3,), _RUN, tool_calls=2),
    "just before the deadline": _case((1, 1), _RUN, Wait(DEADLINE_MS - 5), time_ms=DEADLINE_MS),
    "just after the deadline": _case((1, 1), _RUN, Wait(DEADLINE_MS + 5), time_ms=DEADLINE_MS),
    "time used before a pause still counts": _case(
        (1, 1, 1),
        *(_RUN, Wait(6000), _OK, Resume(Budget(tool_calls=9)), Wait(DEADLINE_MS - 5997)),
        tool_calls=1,
        time_ms=DEADLINE_MS,
    ),
    "an earlier plan's result": Scenario(_TWO_PLANS, _REPLAN_AND_REPEAT),
    "an earlier plan's result, with no hooks": Scenario(
        replace(_TWO_PLANS, subscribers=0), _REPLAN_AND_REPEAT
    ),
    "on_error raises after an abort": _case((1, 1), _crash(Topic.ON_ERROR), ABORT, _RUN),
    "before_step raises": _case((1,), _crash(Topic.BEFORE_STEP), _RUN),
    "on_pause raises": _case((1, 1), _crash(Topic.ON_PAUSE), _RUN, tool_calls=1),
    "close while a call is open": _case((1,), _RUN, Close()),
    "close before any plan": _case((1,), _crash(None), _RUN, Close()),
    "a crash, an edit and a review in one batch": _case(
        (3,), _crash(None), EDIT, REVIEW, _RUN, turns=2
    ),
    "an edit, then a review": Scenario(
        Setup(((1,),), subscribers=2), (EDIT, REVIEW, _RUN, Decide(True))
    ),
    "the planner keeps raising": _case((1,), Arm(None, Act.JAM), _RUN),
    "the planner keeps raising, under a limit": _case((1,), Arm(None, Act.JAM), _RUN, turns=2),
    "before_step keeps raising": _case((1,), Arm(Topic.BEFORE_STEP, Act.JAM), _RUN),
    "a list of floats": _case((0, 0, 0, 1), _RUN, Scribble()),
    "the wall clock steps": Scenario(
        Setup(((1, 1),), Budget(time_ms=DEADLINE_MS), environment=Environment(3_600_000)), ()
    ),
    "a second session is at work": Scenario(
        Setup(((1, 1),), Budget(tool_calls=1), environment=Environment(neighbour=True)), ()
    ),
    "long plan": Scenario(_long(LONG_PLAN), ()),
}


def cases(offer: Offer) -> Mapping[str, Case]:
    """On the real clock, time limits are left out: they would take real seconds, and flake."""
    return {
        name: case
        for name, case in CASES.items()
        if not (offer.real_clock and case.setup.budget.time_ms is not None)
    }


def needs(scenario: Case) -> frozenset[str]:
    setup, steps = scenario.setup, scenario.steps
    used = {
        "batches": any(calls > 1 for plan in scenario.setup.plans for calls in plan),
        "replay": Rebuild() in steps,
        "close": Close() in steps,
        "review": REVIEW in steps,
        FAULTS: bool(setup.tool) or setup.memo is not None or any(map(_is_odd, steps)),
        ENVIRONMENT: setup.environment != Environment(),
    }
    return frozenset(feature for feature, is_used in used.items() if is_used)


def _is_odd(step: Step) -> bool:
    return _without_oddities(step) != step


def _without_oddities(step: Step) -> Step:
    match step:
        case Answer():
            return Answer(step.error)
        case Arm():
            return Arm(step.topic, step.act)
    return Repeat() if isinstance(step, Repeat) else step


def setups(offer: Offer) -> Sequence[Setup]:
    time_ms = None if offer.real_clock else DEADLINE_MS
    last = 2 if "batches" in offer.features else 1
    return (
        Setup(((1, 1, last), (1,)), Budget(tool_calls=1)),
        Setup(((1, 0, 1),), Budget(turns=2, time_ms=time_ms)),
        Setup(((1, 1),), Budget(turns=2, tool_calls=2), subscribers=2),
    )


def pick_setup(offer: Offer, pick: Pick) -> Setup:
    if pick(range(50)) == 25:
        return _long(400)
    sizes = (1, 1, 1, 0, 2, 3) if "batches" in offer.features else (1, 1, 1, 0)
    plans = tuple(
        tuple(pick(sizes) for _ in range(pick((2, 1, 3, 3, 4, 5, 0)))) for _ in range(pick((1, 2)))
    )
    limits = (None, None, None, None, 1, 1, 2, 2, 3, 0)
    time_ms = None if offer.real_clock else pick((None, None, DEADLINE_MS))
    setup = Setup(plans, Budget(pick(limits), pick(limits), time_ms), pick((1, 1, 2)))
    sources = Sources(offer)
    if FAULTS in offer.features:
        tool = sources.name(pick, "refund") if sources.on(Kind.ORDER, pick) else ""
        setup = replace(setup, memo=sources.value(pick, None), tool=tool)
    environment = sources.environment(pick)
    if environment.clock_step_ms:
        setup = replace(setup, budget=replace(setup.budget, time_ms=DEADLINE_MS))
    return replace(setup, environment=environment)


def simpler(scenario: Case) -> Iterator[Case]:
    setup, steps = scenario.setup, scenario.steps
    for plainer in _plainer_setups(setup):
        yield Scenario(plainer, steps)
    for index, step in enumerate(steps):
        plainer_steps = [_plainer_step(step), _without_oddities(step)]
        if isinstance(step, Arm):
            plainer_steps += [replace(step, error=e) for e in plainer_failures(step.error)]
        for plain in plainer_steps:
            yield Scenario(setup, (*steps[:index], plain, *steps[index + 1 :]))


def _plainer_setups(setup: Setup) -> Iterator[Setup]:
    plans, budget = setup.plans, setup.budget
    yield replace(setup, environment=Environment())
    yield replace(setup, memo=None)
    yield replace(setup, twins=False)
    yield replace(setup, tool="", twins=False)
    if len(plans) > 1:
        yield replace(setup, plans=plans[:-1])
        yield replace(setup, plans=plans[1:])
    for index, plan in enumerate(plans):
        for shorter in _shorter(plan):
            yield replace(setup, plans=(*plans[:index], shorter, *plans[index + 1 :]))
    for name in ("turns", "tool_calls", "time_ms"):
        if (limit := getattr(budget, name)) is not None:
            yield replace(setup, budget=replace(budget, **{name: None}))
            if name != "time_ms" and limit > 1:
                lower = replace(budget, **{name: limit - 1})
                yield replace(setup, budget=lower)
                yield replace(setup, budget=lower, plans=tuple(plan[1:] for plan in plans))
    if setup.subscribers > 1:
        yield replace(setup, subscribers=1)


def _shorter(plan: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    if len(plan) > 10:
        yield plan[len(plan) // 2 :]
        yield (plan[0], *plan[len(plan) // 2 + 1 :])
        return
    for index, calls in enumerate(plan):
        yield (*plan[:index], *plan[index + 1 :])
        if calls > 1:
            yield (*plan[:index], calls - 1, *plan[index + 1 :])


def _plainer_step(step: Step) -> Step:
    match step:
        case Answer():
            return _OK
        case Resume() if step.extra is not None:
            return ONE_MORE
        case Arm(act=Act.JAM):
            return _crash(step.topic)
        case Wait():
            return LATE
        case _:
            return step
