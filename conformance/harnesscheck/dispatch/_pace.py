"""Measures how quick a fresh dispatcher is, so that its own pace is not held against it."""

from collections.abc import Sequence
from dataclasses import replace

from harness_spec._internal import Finding, Judgement
from harness_spec._internal.dispatch import (
    Advance,
    Answered,
    Exited,
    Fact,
    Finish,
    Pace,
    Setup,
    Started,
    Step,
    Submit,
    judge,
    rules,
)
from harnesscheck._core.part import Fresh, Offer, World
from harnesscheck.dispatch._setups import CHARGE, plain_setup

_ABOUT_TIME = {
    rule.id
    for rule in (
        rules.TIMEOUT_ENFORCED,
        rules.SLOTS_RETURN,
        rules.STUBBORN_HANDLER,
        rules.DEADLINE_ENFORCED,
    )
}
_WAITS = 3  # of up to two timeouts each, for a start or an answer


def compare_with_fresh(
    strict: Judgement,
    setup: Setup,
    offer: Offer,
    facts: Sequence[Fact],
    fresh: Fresh[Setup, Step, Fact],
) -> Judgement:
    """Measuring costs two more runs, so it is done only if a trace fails without it."""
    if not any(map(_may_be_its_pace, strict.findings)):
        return strict
    lead_ms, answer_ms = _delays(offer, fresh)
    throttled = setup.concurrency is not None and _is_throttled(offer, setup.concurrency, fresh)
    return judge(setup, offer.features, facts, Pace(lead_ms, answer_ms, throttled))


def _may_be_its_pace(finding: Finding) -> bool:
    """Whether a repeat met an unfinished call depends on when the dispatcher got to it."""
    about_time = _ABOUT_TIME.intersection((finding.rule, *finding.unless))
    return bool(about_time) or rules.KEY_COLLAPSES.id in (finding.rule, *finding.context)


def _delays(offer: Offer, fresh: Fresh[Setup, Step, Fact]) -> tuple[int, int]:
    """For a call that succeeds, and then one that times out: a store may treat them apart."""
    setup, key = plain_setup(offer), "k" if "keys" in offer.features else None
    world, wait = fresh(setup), Advance(2 * setup.timeout_ms, until_fact=True)
    call = _until(Started, world, Submit(1, CHARGE, {"amount": 1}, key), wait)
    endings = [_until(Answered, world, Finish(1), wait)]
    if "sync" not in offer.features:  # where a handler cannot be stopped, it shows no exit
        second = Submit(2, CHARGE, {"amount": 2}, key and "k2")
        endings.append(_until(Answered, world, second, wait))
    lead_ms = next((fact.at - call[0].at for fact in call if isinstance(fact, Started)), 0)
    return lead_ms, max(map(_answer_ms, endings))


def _until(kind: type[Fact], world: World[Step, Fact], step: Step, wait: Step) -> list[Fact]:
    facts = list(world.step(step))
    for _ in range(_WAITS):
        if not any(isinstance(fact, kind) for fact in facts):
            facts += world.step(wait)
    return facts


def _answer_ms(facts: Sequence[Fact]) -> int:
    exits = [fact.at for fact in facts if isinstance(fact, Exited)]
    answers = [fact.at for fact in facts if isinstance(fact, Answered)]
    return max(0, answers[0] - exits[-1]) if exits and answers else 0


def _is_throttled(offer: Offer, slots: int, fresh: Fresh[Setup, Step, Fact]) -> bool:
    """One call more than in the scenario, since a fresh rate limit lets the first through free."""
    calls = range(1, slots + 2)
    setup = replace(plain_setup(offer), concurrency=len(calls))
    steps: list[Step] = [Submit(n, CHARGE, {"amount": n}) for n in calls]
    steps.append(Advance(setup.timeout_ms // 2))
    world = fresh(setup)
    facts = [fact for step in steps for fact in world.step(step)]
    return sum(isinstance(fact, Started) for fact in facts) < len(calls)
