"""The policies that the search starts from, the features they need, and plainer ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal import ENVIRONMENT, FAULTS, Environment
from harness_spec._internal.gate import Ask, Reply, Setup, Step, UserGate
from harnesscheck._core.part import Offer, Pick, Scenario
from harnesscheck._inputs import Kind, Sources, plainer_failures
from harnesscheck.gate._generator import ODD_PATTERNS, PATTERNS

ALLOWED = ("read", "write", "look")
_CLOSED_UP_TO = 200  # turns; a later one belongs to a scenario at scale
NEAR_TOOLS = ("Write", "fs__read", "read_", "read-all", "write2", "look_up", "ok", "unread")

_CUSTOM: tuple[tuple[UserGate, ...], ...] = (
    (),
    (UserGate("guard", ("pay", "look")), UserGate("review", ("pay", "look"))),
    (UserGate("guard", ("write",)), UserGate("review", ("write", "look"))),
    (UserGate("guard", (), crashes=("look",)), UserGate("review", ("pay",))),
    (UserGate("guard", ("rea",)), UserGate("review", (), crashes=("write", "pay"))),
)


def needs(scenario: Scenario[Setup, Step]) -> frozenset[str]:
    setup, steps = scenario.setup, scenario.steps
    errors = [*(gate.error for gate in setup.custom), *(step.error for step in steps)]
    uses = {
        FAULTS: any((*errors, setup.more_tools, *(step.filler for step in steps))),
        ENVIRONMENT: setup.environment != Environment()
        or any(step.after_ms or step.times > 1 for step in steps),
        "regex": bool(setup.patterns),
        "refresh": bool(setup.refreshers),
        "per-tool-budget": bool(setup.shares),
        "output-cap": setup.cap is not None,
        "custom-gates": bool(setup.custom),
    }
    return frozenset(feature for feature, used in uses.items() if used)


def setups(offer: Offer) -> Sequence[Setup]:
    tight = Setup(ALLOWED, PATTERNS, window=1, refreshers=("look",), budget=3)
    roomy = Setup(ALLOWED, window=2, budget=12, shares={"write": 2}, cap=8, custom=_CUSTOM[1])
    return [fitted(setup, offer) for setup in (tight, roomy)]


def pick_setup(offer: Offer, pick: Pick) -> Setup:
    setup = Setup(
        allowed=pick((ALLOWED,) * 9 + (None, ("read",), ())),
        patterns=pick(((), PATTERNS, PATTERNS, PATTERNS[::-1], PATTERNS[:1])),
        window=pick((None, 1, 2, 3, 3, 0)),
        refreshers=pick(((), ("look",), ("look", "pay"))),
        budget=pick((None, None, 3, 5, 12, 12, 20, 40, 40, 0)),
        shares=pick(({}, {}, {"write": 2}, {"read": 5, "write": 3}, {"write": 3, "look": 0})),
        cap=pick((None, 8, 2, 20)),
        custom=pick(((), (), *_CUSTOM)),
    )
    sources = Sources(offer)
    if sources.on(Kind.VALUES, pick):
        setup = _with_odd_values(setup, sources, pick, FAULTS in offer.features)
    custom = (replace(g, error=sources.failure(pick)) if g.crashes else g for g in setup.custom)
    setup = replace(setup, custom=tuple(custom), environment=sources.environment(pick))
    return fitted(setup, offer)


def _with_odd_values(setup: Setup, sources: Sources, pick: Pick, more_tools: bool) -> Setup:
    if setup.patterns:
        setup = replace(setup, patterns=(*setup.patterns, *pick(ODD_PATTERNS)))
    if pick((False, False, True)):  # limits far from the small ones, where a mark fits
        setup = replace(setup, budget=pick((None, 150, 1000)), cap=pick((50, 120, None)))
    if not more_tools:
        return setup
    names = tuple({sources.name(pick, *NEAR_TOOLS): 0 for _ in range(2)})
    shares = {**setup.shares, names[-1]: 2} if pick((False, True)) else setup.shares
    allowed = setup.allowed and tuple(dict.fromkeys((*setup.allowed, *names[: pick((1, 0, 2))])))
    return replace(setup, more_tools=names, allowed=allowed, shares=shares)


def fitted(setup: Setup, offer: Offer) -> Setup:
    """Without the settings that the target does not have."""
    has = offer.features
    return replace(
        setup,
        patterns=setup.patterns if "regex" in has else (),
        refreshers=setup.refreshers if "refresh" in has else (),
        shares=setup.shares if "per-tool-budget" in has else {},
        cap=setup.cap if "output-cap" in has else None,
        custom=setup.custom if "custom-gates" in has else (),
    )


def simpler(scenario: Scenario[Setup, Step]) -> Iterator[Scenario[Setup, Step]]:
    steps = scenario.steps
    for setup in _plainer_setups(scenario.setup):
        yield Scenario(setup, steps)
    used = tuple(t for t in scenario.setup.more_tools if any(s.tool == t for s in steps))
    yield Scenario(replace(scenario.setup, more_tools=used), steps)
    for i, step in enumerate(steps):
        for plainer in _plainer_steps(step):
            yield Scenario(scenario.setup, (*steps[:i], plainer, *steps[i + 1 :]))
        if 1 < step.turn <= _CLOSED_UP_TO:  # close a gap, and keep the later ones
            earlier = (replace(later, turn=max(1, later.turn - 1)) for later in steps[i:])
            yield Scenario(scenario.setup, (*steps[:i], *earlier))


def _plainer_setups(setup: Setup) -> Iterator[Setup]:
    yield replace(setup, environment=Environment())
    yield replace(setup, window=None)
    yield replace(setup, budget=None)
    yield replace(setup, cap=None)
    yield replace(setup, refreshers=())
    yield replace(setup, allowed=None)
    for pattern in setup.patterns:
        yield replace(setup, patterns=tuple(p for p in setup.patterns if p != pattern))
    for tool in setup.shares:
        yield replace(setup, shares={t: n for t, n in setup.shares.items() if t != tool})
    for gate in setup.custom:
        yield replace(setup, custom=tuple(g for g in setup.custom if g != gate))
        for error in plainer_failures(gate.error):
            plainer = (replace(g, error=error) if g == gate else g for g in setup.custom)
            yield replace(setup, custom=tuple(plainer))


def _plainer_steps(step: Ask) -> Iterator[Ask]:
    yield replace(step, tool="read")
    yield replace(step, reply=Reply.RESULT, error=None)
    yield replace(step, filler="")
    yield replace(step, after_ms=0)
    yield from (replace(step, error=error) for error in plainer_failures(step.error))
    for name in step.arguments:
        yield replace(step, arguments={k: v for k, v in step.arguments.items() if k != name})
    if step.tokens > 1:
        yield from (replace(step, tokens=n) for n in (1, step.tokens // 2, step.tokens - 1))
