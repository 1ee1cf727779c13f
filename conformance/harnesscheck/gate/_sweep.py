"""Each awkward tool name, argument, output and error once, where a gate or the cap must act."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from harness_spec import JsonObject
from harness_spec._internal.gate import Ask, Reply, Setup, Step, UserGate
from harnesscheck._core.part import Offer, Scenario
from harnesscheck._inputs import every, nested, nestings
from harnesscheck.gate._generator import FILLERS, FORBIDDEN, NEAR_A_MATCH, ODD_PATTERNS, PATTERNS
from harnesscheck.gate._setups import ALLOWED, NEAR_TOOLS, fitted
from harnesscheck.gate._tools import REPLY, TOOLS

_AT_ONCE = 6  # a chain that takes the whole list is run again for each call


def sweep(offer: Offer) -> Iterator[Scenario[Setup, Step]]:
    names = [*TOOLS, *NEAR_TOOLS, *every.names(offer)]
    for some in every.batches(names, _AT_ONCE):
        more = tuple(name for name in some if name not in TOOLS)
        calls = tuple(Ask(n, tool, tokens=30) for n, tool in enumerate(some, 3))
        for setup in (Setup(ALLOWED), Setup(cap=8), Setup(budget=1), Setup(window=1)):
            yield Scenario(fitted(replace(setup, more_tools=more), offer), (Ask(1, "read"), *calls))
    patterns = (*PATTERNS, *(pattern for odd in ODD_PATTERNS for pattern in odd))
    for batch in every.batches(list(_arguments(offer)), _AT_ONCE):
        yield Scenario(Setup(patterns=patterns), tuple(Ask(1, "read", given) for given in batch))
    for filler in FILLERS:
        sizes = tuple(
            Ask(n, "read", tokens=t, filler=filler) for n, t in enumerate((9, 90, 400), 1)
        )
        yield Scenario(fitted(Setup(cap=50, budget=80), offer), sizes)
    for error in every.failures(offer):
        guard = UserGate("guard", (), crashes=("pay",), error=error)
        steps = (Ask(1, "read", reply=Reply.RAISED_ERROR, error=error), Ask(2, "pay"))
        yield Scenario(fitted(Setup(custom=(guard,)), offer), steps)
    limited = Setup(ALLOWED, PATTERNS, window=1, budget=3, shares={"write": 1})
    asks: tuple[Ask, ...] = (
        Ask(1, "write"),
        Ask(2, "write"),
        Ask(2, "pay"),
        Ask(2, "read", FORBIDDEN),
    )
    asks += (Ask(2, "read", tokens=2), Ask(3, "read"), Ask(9, "read"))
    for silence in every.silences(offer):
        yield Scenario(fitted(limited, offer), tuple(replace(a, after_ms=silence) for a in asks))
    for environment in every.environments():
        yield Scenario(fitted(replace(limited, environment=environment), offer), asks)


def _arguments(offer: Offer) -> Iterator[JsonObject]:
    yield from ({"cmd": text} for text in NEAR_A_MATCH)
    yield from ({name: "rm -rf"} for name in (*every.names(offer), "_note") if name != REPLY)
    yield from ({"first": value, "cmd": "rm -rf"} for value in every.odd_values())
    yield from ({"cmd": nested("rm -rf", depth)} for depth in (1, 2, 3, 6, 12, 24))
    yield from ({"cmd": value} for value in nestings("rm -rf"))
    for one, other in permutations(("rm -rf", "ls")):  # one name twice, at one depth or at two
        yield {"from": {"cmd": one}, "to": {"cmd": other}}
        yield {"cmd": one, "then": {"cmd": other}}
    yield {"cmd": "x " * 70_000 + "rm -rf" + " x" * 5000}
    yield {"cmd": [*["ls"] * 300, "rm -rf"]}
    yield {**{f"a{n}": "ls" for n in range(300)}, "z": "rm -rf"}
