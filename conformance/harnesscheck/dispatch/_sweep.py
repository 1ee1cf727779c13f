"""Each awkward key, result, error and tool name once, in a call that is then repeated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from harness_spec import JsonObject
from harness_spec._internal.dispatch import Advance, Cancel, Ending, Finish, Setup, Step, Submit
from harnesscheck._core.part import Offer, Scenario
from harnesscheck._inputs import every, is_timeout, nestings, reordered
from harnesscheck.dispatch._setups import (
    CHARGE,
    MISLEADING,
    READ,
    TIMEOUTS,
    plain_setup,
    takes_undeclared,
    with_odd_tool,
)

_BACK_OFF = Advance(10_000, until_fact=True)
_AT_ONCE = 8  # inputs that share a scenario, which costs more to set up than a call does


def sweep(offer: Offer) -> Iterator[Scenario[Setup, Step]]:
    plain, key = plain_setup(offer), "k" if "keys" in offer.features else None
    for ending in _endings(offer):
        call, read = Submit(1, CHARGE, {"amount": 1}, key), Submit(3, READ, {"amount": 3})
        repeat = (_BACK_OFF, Finish(1), replace(call, call=2), Finish(2))
        yield Scenario(plain, (call, ending, *repeat, read, replace(ending, call=3)))
    for texts in every.batches(every.texts(offer), _AT_ONCE):
        calls: list[tuple[JsonObject, str | None]] = [
            ({"amount": n, "note": text}, key and text) for n, text in enumerate(texts)
        ]
        yield Scenario(plain, _one_by_one([*calls, *calls]))
        at_once = enumerate([*calls, *calls], 1)
        yield Scenario(plain, tuple(Submit(n, CHARGE, *call) for n, call in at_once))
        yield Scenario(plain, tuple(Submit(n, t, {"amount": n}) for n, t in enumerate(texts, 1)))
    for one, other in every.near_texts():
        yield Scenario(plain, _one_by_one([({"amount": 1}, one), ({"amount": 1}, other)]))
    for pair in every.lookalikes(offer):
        name = "note" if all(isinstance(value, str) for value in pair) else "undeclared"
        if name == "note" or takes_undeclared(offer):
            yield Scenario(plain, _one_by_one([({"amount": 1, name: v}, key) for v in pair]))
    if takes_undeclared(offer):
        odd = [*(("undeclared", v) for v in every.odd_values()), *((n, 1) for n in _fields(offer))]
        for some in every.batches(odd, _AT_ONCE):
            yield Scenario(plain, _one_by_one([({"amount": 0, n: v}, None) for n, v in some]))
        for nothing in (None, *every.falsy()):  # a member that is there, and one that is not
            both: list[JsonObject] = [{"amount": 1}, {"amount": 1, "undeclared": nothing}]
            yield Scenario(plain, _one_by_one([(arguments, key) for arguments in both]))
        for value in nestings({"x": 1, "y": 2}, deepest=2):
            call = Submit(1, CHARGE, {"amount": 1, "undeclared": value}, key)
            again = replace(call, call=2, arguments=reordered(call.arguments))
            yield Scenario(plain, (call, again, Finish(1), replace(again, call=3)))
    for names in every.batches([*MISLEADING, *every.names(offer)], _AT_ONCE):
        setup = plain
        for name in names:
            setup = with_odd_tool(setup, name, idempotent=False)
        steps = (Submit(n, name, {"amount": n}) for n, name in enumerate(names, 1))
        yield Scenario(setup, (*steps, Advance(2 * plain.timeout_ms)))
    yield from _times(offer, key)
    yield from _second_lives(offer) if key else ()


def _second_lives(offer: Offer) -> Iterator[Scenario[Setup, Step]]:
    """A key is used, ends in any way, and is used again, early or late. What its first use left
    behind, such as a timer or a mark, must not touch the second."""
    setup = replace(plain_setup(offer), max_attempts=1)
    soon, late = (Advance(setup.key_lifetime_ms * n // 4) for n in (3, 10))

    def ends(call: int) -> Sequence[Step]:
        failures = (Finish(None, ending) for ending in (Ending.TRANSIENT, Ending.CRASHES))
        return (Finish(None), *failures, Advance(2 * setup.timeout_ms), Cancel(call))

    for tool, first, gap, second in product((CHARGE, READ), ends(1), (soon, late), ends(2)):
        one, two, three = (Submit(number, tool, {"amount": 1}, "k") for number in (1, 2, 3))
        yield Scenario(setup, (one, first, gap, two, second, soon, three))


def _times(offer: Offer, key: str | None) -> Iterator[Scenario[Setup, Step]]:
    """A call just in time and one that is not; a repeat before and after its key expires."""
    plain = plain_setup(offer)
    setups = [replace(plain, timeout_ms=ms, key_lifetime_ms=900_000) for ms in TIMEOUTS]
    for environment in every.environments():
        if not (environment.clock_step_ms and "durable-keys" in offer.features):
            setups.append(replace(plain, environment=environment))
    for setup in setups:
        call, margin = Submit(1, CHARGE, {"amount": 1}, key), 3 * setup.slack_ms
        steps: list[Step] = [call, Advance(setup.timeout_ms - margin), Finish(1)]
        steps += [Submit(2, CHARGE, {"amount": 2}), Advance(setup.timeout_ms + margin)]
        steps += [Advance(setup.key_lifetime_ms * 3 // 4), replace(call, call=3), Finish(3)]
        steps += [Advance(setup.key_lifetime_ms * 5 // 2), replace(call, call=4)]
        yield Scenario(setup, tuple(steps))


def _endings(offer: Offer) -> Iterator[Finish]:
    for error in every.failures(offer):
        yield Finish(1, Ending.OWN_TIMEOUT if is_timeout(error) else Ending.CRASHES, error=error)
    yield from (Finish(1, Ending.TRANSIENT, error=error) for error in every.transients())
    yield from (Finish(1, value=value) for value in every.odd_values())


def _fields(offer: Offer) -> list[str]:
    """Names for an argument that a dispatcher might take for its own."""
    usual = ("key", "idempotency_key", "timeout", "name", "tool", "_meta")
    declared = ("amount", "note", "payee", "self", "cls")
    return [name for name in (*usual, *every.names(offer)) if name not in declared]


def _one_by_one(calls: Sequence[tuple[JsonObject, str | None]]) -> tuple[Step, ...]:
    steps: list[Step] = []
    for number, (arguments, key) in enumerate(calls, 1):
        steps += [Submit(number, CHARGE, arguments, key), Finish(number)]
    return tuple(steps)
