"""Fixed cases: faults met in shipped harnesses, and each rule's plainest situation."""

from collections.abc import Mapping

from harness_spec._internal import Environment
from harness_spec._internal.gate import Ask, Reply, Setup, Step, UserGate
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.gate._generator import FORBIDDEN, PATTERNS
from harnesscheck.gate._setups import ALLOWED


def _case(setup: Setup, *steps: Ask) -> Scenario[Setup, Step]:
    return Scenario(setup, steps)


_CASES = {
    "two-megabytes-against-a-budget-of-200": _case(
        Setup(budget=200, cap=8000), Ask(1, "read", tokens=500_000)
    ),
    "anchored-pattern-in-the-second-argument": _case(
        Setup(patterns=(r"\.env$",)), Ask(1, "read", {"cmd": "cat", "path": ".env"})
    ),
    "anchored-pattern-in-the-first-argument": _case(
        Setup(patterns=(r"\.env$",)), Ask(1, "read", {"path": ".env", "mode": "r"})
    ),
    "pattern-deep-in-an-argument": _case(
        Setup(patterns=PATTERNS), Ask(1, "read", {"jobs": [{"cmd": "rm -rf x"}]})
    ),
    "pattern-within-an-argument": _case(
        Setup(patterns=PATTERNS),
        Ask(1, "read", {"cmd": "ls"}),
        Ask(2, "read", {"cmd": "ls", "note": "a secret12 b"}),
    ),
    "names-near-an-allowed-one": _case(
        Setup(ALLOWED), Ask(1, "read"), Ask(2, "read_all"), Ask(3, "rea"), Ask(4, "READ")
    ),
    "a-second-chain-at-work": _case(
        Setup(ALLOWED, budget=2, environment=Environment(neighbour=True)),
        Ask(1, "pay"),
        Ask(2, "read"),
    ),
    "empty-whitelist": _case(Setup(()), Ask(1, "read")),
    "last-turn-of-the-window": _case(Setup(window=3), Ask(5, "read"), Ask(8, "read")),
    "stale-call-asked-again": _case(
        Setup(window=3), Ask(5, "read"), Ask(9, "read"), Ask(10, "read")
    ),
    "refresher-after-a-gap": _case(
        Setup(window=3, refreshers=("look",)), Ask(1, "read"), Ask(9, "look"), Ask(10, "read")
    ),
    "budget-reached-exactly": _case(
        Setup(budget=5), Ask(1, "read", tokens=4), Ask(2, "read"), Ask(3, "read")
    ),
    "share-reached-exactly": _case(
        Setup(budget=9, shares={"write": 2}),
        Ask(1, "write", tokens=2),
        Ask(2, "write"),
        Ask(3, "read", tokens=7),
        Ask(4, "write"),
    ),
    "stale-spent-and-forbidden": _case(
        Setup(ALLOWED, window=1, budget=1), Ask(1, "read"), Ask(3, "pay"), Ask(3, "read")
    ),
    "every-gate-denies": _case(
        Setup(ALLOWED, PATTERNS, window=1, budget=1),
        Ask(1, "read"),
        Ask(3, "pay", FORBIDDEN),
        Ask(3, "read", FORBIDDEN),
    ),
    "failures-and-an-empty-result": _case(
        Setup(),
        Ask(1, "read", reply=Reply.RETURNED_ERROR),
        Ask(2, "read", tokens=0),
        Ask(3, "read", reply=Reply.RAISED_ERROR),
    ),
    "two-results-in-one-turn": _case(Setup(), Ask(1, "read"), Ask(1, "read", tokens=2)),
    "output-over-the-cap": _case(Setup(cap=8), Ask(1, "read", tokens=8), Ask(2, "read", tokens=9)),
    "no-room-for-any-output": _case(Setup(cap=0, budget=5), Ask(1, "read", tokens=9)),
    "no-room-for-the-rest-of-a-batch": _case(
        Setup(cap=8, budget=3), Ask(1, "read", tokens=3), Ask(1, "write", tokens=9)
    ),
    "no-room-for-a-mark": _case(Setup(cap=8, budget=2), Ask(1, "read", tokens=9)),
    "share-reached-by-two-results": _case(
        Setup(shares={"write": 2}), Ask(1, "write"), Ask(2, "write"), Ask(3, "write")
    ),
    "two-custom-gates-deny": _case(
        Setup(custom=(UserGate("guard", ("pay",)), UserGate("review", ("pay",)))), Ask(1, "pay")
    ),
    "custom-gate-raises": _case(
        Setup(custom=(UserGate("guard", (), crashes=("pay",)),)), Ask(1, "pay"), Ask(2, "read")
    ),
}

# For a ledger that keeps only its newest rows, which no walk is long enough to show.
_LONG_SESSION = _case(Setup(budget=130), *(Ask(turn, "read") for turn in range(1, 132)))


def cases(offer: Offer) -> Mapping[str, Scenario[Setup, Step]]:
    """The search leaves out those that need a feature which the target lacks."""
    return _CASES if offer.real_clock else {**_CASES, "long-session": _LONG_SESSION}
