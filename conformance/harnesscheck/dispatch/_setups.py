"""The settings that dispatch scenarios start from, and the features that a scenario needs."""

from collections.abc import Sequence
from dataclasses import replace

from harness_spec._internal.dispatch import Cancel, Manner, Setup, Step, Submit, ToolSpec
from harnesscheck._core.part import Offer, Pick, Scenario
from harnesscheck.dispatch._schemas import BASIC, FLAT, FULL

CHARGE, READ, TRANSFER = "charge", "read", "transfer"


def plain_setup(offer: Offer, manner: Manner = Manner.COOPERATIVE, full: bool = False) -> Setup:
    """`charge` is not idempotent, `read` is, and `transfer` has every keyword in its schema."""
    manner = Manner.COOPERATIVE if "sync" in offer.features else manner  # there, all block anyway
    schema = FLAT if "flat-schemas" in offer.features else BASIC
    basic = (ToolSpec(CHARGE, schema, False, manner), ToolSpec(READ, schema, True, manner))
    tools = (*basic, ToolSpec(TRANSFER, FULL, False, manner)) if full else basic
    if offer.real_clock:
        return Setup(tools, max_attempts=2, timeout_ms=400, key_lifetime_ms=1200, slack_ms=100)
    return Setup(tools, max_attempts=2, timeout_ms=1000, key_lifetime_ms=60_000, slack_ms=10)


def setups(offer: Offer) -> Sequence[Setup]:
    one, two = (1, 2) if "concurrency" in offer.features else (None, None)
    budget = 2 if "call-budget" in offer.features else None
    return (
        replace(plain_setup(offer), concurrency=one),
        replace(plain_setup(offer), concurrency=two, call_budget=budget, max_attempts=3),
        replace(plain_setup(offer, Manner.STUBBORN), concurrency=two),
    )


def pick_setup(offer: Offer, pick: Pick) -> Setup:
    def setting(feature: str, *values: int | None) -> int | None:
        return pick(values) if feature in offer.features else None

    manners = [Manner.COOPERATIVE] * 6 + [Manner.STUBBORN] * 2
    manners += [Manner.BLOCKING] if "blocking" in offer.features else []
    full = "full-schema" in offer.features and pick([False] * 7 + [True])
    base = plain_setup(offer, pick(manners), full)
    timeout = base.timeout_ms
    return replace(
        base,
        max_attempts=pick((2, 3, 1, 2, 3, 4)),
        concurrency=setting("concurrency", 1, 2, 1, 2, 3),
        call_budget=setting("call-budget", *[None] * 12, 1, 2, 3, 0),
        deadline_ms=setting("deadline", *[None] * 10, timeout // 2, timeout * 3 // 2),
    )


def needs(scenario: Scenario[Setup, Step]) -> frozenset[str]:
    setup, steps = scenario.setup, scenario.steps
    wanted = {
        "concurrency": setup.concurrency is not None,
        "call-budget": setup.call_budget is not None,
        "deadline": setup.deadline_ms is not None,
        "full-schema": any(tool.schema not in (BASIC, FLAT) for tool in setup.tools),
        "blocking": any(tool.manner is Manner.BLOCKING for tool in setup.tools),
        "keys": any(isinstance(step, Submit) and step.key is not None for step in steps),
        "cancel": any(isinstance(step, Cancel) for step in steps),
    }
    return frozenset(feature for feature, is_wanted in wanted.items() if is_wanted)
