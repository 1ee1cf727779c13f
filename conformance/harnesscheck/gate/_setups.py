"""The policies that the search starts from, the features they need, and plainer ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal.gate import Ask, Reply, Setup, Step, UserGate
from harnesscheck._core.part import Offer, Pick, Scenario
from harnesscheck.gate._generator import PATTERNS

ALLOWED = ("read", "write", "look")

_CUSTOM: tuple[tuple[UserGate, ...], ...] = (
    (),
    (UserGate("guard", ("pay", "look")), UserGate("review", ("pay", "look"))),
    (UserGate("guard", ("write",)), UserGate("review", ("write", "look"))),
    (UserGate("guard", (), crashes=("look",)), UserGate("review", ("pay",))),
    (UserGate("guard", ("rea",)), UserGate("review", (), crashes=("write", "pay"))),
)


def needs(scenario: Scenario[Setup, Step]) -> frozenset[str]:
    setup = scenario.setup
    uses = {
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
    return [_fitted(setup, offer) for setup in (tight, roomy)]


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
    return _fitted(setup, offer)


def _fitted(setup: Setup, offer: Offer) -> Setup:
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
    for i, step in enumerate(steps):
        for plainer in _plainer_steps(step):
            yield Scenario(scenario.setup, (*steps[:i], plainer, *steps[i + 1 :]))
        if step.turn > 1:  # close a gap, and keep the later ones
            earlier = (replace(later, turn=max(1, later.turn - 1)) for later in steps[i:])
            yield Scenario(scenario.setup, (*steps[:i], *earlier))


def _plainer_setups(setup: Setup) -> Iterator[Setup]:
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


def _plainer_steps(step: Ask) -> Iterator[Ask]:
    yield replace(step, tool="read")
    yield replace(step, reply=Reply.RESULT)
    for name in step.arguments:
        yield replace(step, arguments={k: v for k, v in step.arguments.items() if k != name})
    if step.tokens > 1:
        yield from (replace(step, tokens=n) for n in (1, step.tokens // 2, step.tokens - 1))
