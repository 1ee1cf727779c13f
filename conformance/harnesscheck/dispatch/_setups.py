"""The settings that dispatch scenarios start from, and the features that a scenario needs."""

from collections.abc import Sequence
from dataclasses import replace

from harness_spec._internal import ENVIRONMENT, FAULTS, Environment
from harness_spec._internal.dispatch import (
    Advance,
    Cancel,
    Finish,
    Manner,
    Setup,
    Step,
    Submit,
    ToolSpec,
)
from harnesscheck._core.part import Offer, Pick, Scenario
from harnesscheck._inputs import Kind, Sources
from harnesscheck.dispatch._schemas import BASIC, FLAT, FULL

CHARGE, READ, TRANSFER = "charge", "read", "transfer"
PLAIN_TIMEOUT_MS = 1000

# Names that suggest whether a tool is safe to repeat, or that are nearly another tool's.
MISLEADING = ("get_refund", "read_and_delete", "create", "Charge", "READ", "charge_2", "re")
TIMEOUTS = (250, 1500, 45_000)  # under a second, not whole, and past a usual default


def plain_setup(offer: Offer, manner: Manner = Manner.COOPERATIVE, full: bool = False) -> Setup:
    """`charge` is not idempotent, `read` is, and `transfer` has every keyword in its schema."""
    manner = Manner.COOPERATIVE if "sync" in offer.features else manner  # there, all block anyway
    schema = FLAT if "flat-schemas" in offer.features else BASIC
    basic = (ToolSpec(CHARGE, schema, False, manner), ToolSpec(READ, schema, True, manner))
    tools = (*basic, ToolSpec(TRANSFER, FULL, False, manner)) if full else basic
    if offer.real_clock:
        return Setup(tools, max_attempts=2, timeout_ms=400, key_lifetime_ms=1200, slack_ms=100)
    return Setup(
        tools, max_attempts=2, timeout_ms=PLAIN_TIMEOUT_MS, key_lifetime_ms=60_000, slack_ms=10
    )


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
    sources = Sources(offer)
    if sources.on(Kind.VALUES, pick) and pick((False, True)):
        base = with_odd_tool(base, sources.name(pick, *MISLEADING), pick((False, True)))
    if sources.on(Kind.TIME, pick) and not offer.real_clock:
        lifetime = pick((base.key_lifetime_ms,) * 5 + (900_000,))
        base = replace(
            base, timeout_ms=pick((base.timeout_ms, *TIMEOUTS)), key_lifetime_ms=lifetime
        )
    timeout, environment = base.timeout_ms, sources.environment(pick)
    if "durable-keys" in offer.features:
        environment = replace(environment, clock_step_ms=0)
        if pick([False] * 7 + [True]):
            return replace(base, durable=True, max_attempts=pick((2, 3)))
    return replace(
        base,
        environment=environment,
        max_attempts=pick((2, 3, 1, 2, 3, 4, 2, 3, 6)),
        concurrency=setting("concurrency", 1, 2, 1, 2, 3, 1, 2, 5),
        call_budget=setting("call-budget", *[None] * 12, 1, 2, 3, 0),
        deadline_ms=setting("deadline", *[None] * 10, timeout // 2, timeout * 3 // 2),
    )


def with_odd_tool(setup: Setup, name: str, idempotent: bool) -> Setup:
    if name in (TRANSFER, *(tool.name for tool in setup.tools)):
        return setup
    tool = replace(setup.tools[0], name=name, idempotent=idempotent)
    return replace(setup, tools=(*setup.tools, tool))


def takes_undeclared(offer: Offer) -> bool:
    return offer.features.isdisjoint(("derived-schemas", "flat-schemas"))


def needs(scenario: Scenario[Setup, Step]) -> frozenset[str]:
    setup, steps = scenario.setup, scenario.steps
    wanted = {
        "concurrency": setup.concurrency is not None,
        "call-budget": setup.call_budget is not None,
        "deadline": setup.deadline_ms is not None,
        "full-schema": any(tool.schema not in (BASIC, FLAT) for tool in setup.tools),
        "blocking": any(tool.manner is Manner.BLOCKING for tool in setup.tools),
        "keys": any(isinstance(step, Submit) and step.key is not None for step in steps),
        "durable-keys": setup.durable,
        "cancel": any(isinstance(step, Cancel) for step in steps),
        FAULTS: any(isinstance(s, Finish) and (s.value is not None or s.error) for s in steps),
        ENVIRONMENT: setup.environment != Environment()
        or any(isinstance(step, Advance) and step.stall for step in steps),
    }
    return frozenset(feature for feature, is_wanted in wanted.items() if is_wanted)
