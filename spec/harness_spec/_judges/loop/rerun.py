"""Judges `loop.deterministic`, which takes two traces."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from harness_spec._codec import encode
from harness_spec._json import canonical
from harness_spec._judges.blame import Judgement
from harness_spec._judges.loop.judge import LONGISH_PLAN
from harness_spec.loop import _rules as rules
from harness_spec.loop import _trace as trace
from harness_spec.loop._trace import Act, Fact, Hooked, Logged, Planned, Raised, Returned


def judge_rerun(judgement: Judgement, first: Sequence[Fact], second: Sequence[Fact]) -> None:
    """Hold a trace against another of the same steps, run at another time with other luck."""
    crashed = long = False
    for index, (one, other) in enumerate(zip_longest(first, second)):
        crashed |= isinstance(one, Hooked) and one.act is Act.CRASH
        crashed |= isinstance(one, Planned) and one.steps is None
        long |= isinstance(one, Planned) and len(one.steps or ()) > LONGISH_PLAN
        if one != other and _timeless(one) != _timeless(other):
            if isinstance(one, Logged) and isinstance(other, Logged):
                one, other = _from_difference(one, other), _from_difference(other, one)
            message = f"one run gave {_timeless(one):.200}, another {_timeless(other):.200}"
            # Where a stack overflows depends on how deep the caller's own stack was.
            within = (rules.LONG_PLANS,) * long + (rules.CRASH_CONTAINED,) * crashed
            at = min(index, len(first) - 1)
            judgement.check(rules.DETERMINISTIC, False, at, message, within=within)
            return
    if any(isinstance(fact, Returned) for fact in first):
        judgement.check(rules.DETERMINISTIC, True, 0, "")


def _from_difference(one: Logged, other: Logged) -> Logged:
    pairs = enumerate(zip(one.events, other.events, strict=False))
    same = next((i for i, (a, b) in pairs if a != b), min(len(one.events), len(other.events)))
    return Logged(one.kept + same, one.events[same : same + 1])


def _timeless(fact: Fact | None) -> str:
    """A fact without its time, and without wording that is no part of any state or event."""
    if isinstance(fact, trace.Gave | Planned | Returned | Raised | trace.Rebuilding):
        fact = replace(fact, at_ms=0)
    if isinstance(fact, Hooked | Raised | trace.Rebuilt):
        fact = replace(fact, message="")
    return canonical(encode(fact))
