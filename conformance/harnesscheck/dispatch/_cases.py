"""Fixed cases: faults from shipped harnesses, and the plainest situation of every rule."""

from collections.abc import Mapping
from dataclasses import replace

from harness_spec._internal import Environment
from harness_spec._internal.dispatch import (
    Advance,
    Cancel,
    Ending,
    Finish,
    Manner,
    Setup,
    Step,
    Submit,
    ToolSpec,
)
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.dispatch._schemas import samples_for
from harnesscheck.dispatch._setups import CHARGE, READ, TRANSFER, plain_setup


def charge(call: int, amount: int = 1, key: str | None = None) -> Submit:
    return Submit(call, CHARGE, {"amount": amount}, key)


def read(call: int) -> Submit:
    return Submit(call, READ, {"amount": call})


def cases(offer: Offer) -> Mapping[str, Scenario[Setup, Step]]:
    def case(setup: Setup, *steps: Step) -> Scenario[Setup, Step]:
        return Scenario(setup, steps)

    plain, full = plain_setup(offer), plain_setup(offer, full=True)
    stubborn, blocking = plain_setup(offer, Manner.STUBBORN), plain_setup(offer, Manner.BLOCKING)
    one_slot, two_slots = replace(plain, concurrency=1), replace(plain, concurrency=2)
    hurried = replace(plain, deadline_ms=plain.timeout_ms // 2)
    time_out = Advance(plain.timeout_ms + 2 * plain.slack_ms)
    back_off = Advance(5_000 if offer.real_clock else 600_000, until_fact=True)
    rest, expire = Advance(plain.key_lifetime_ms), Advance(plain.key_lifetime_ms * 5 // 2)
    first, repeat = charge(1, key="k"), charge(2, key="k")
    fails, keyed_read = Finish(1, Ending.TRANSIENT), replace(read(1), key="k")
    return {
        "two calls with one key queue behind a busy slot": case(
            one_slot, read(1), charge(2, key="k"), charge(3, key="k")
        ),
        "the first of two callers of a key cancels": case(plain, first, repeat, Cancel(1)),
        "a charge times out and is repeated with its key": case(plain, first, time_out, repeat),
        "a key is reused with other arguments": case(
            plain, first, Finish(1), charge(2, amount=2, key="k")
        ),
        "the handler always raises": case(
            replace(plain, max_attempts=3), charge(1), fails, back_off, fails, back_off, fails
        ),
        "a blocking handler outlasts its timeout, then writes": case(
            blocking, charge(1), time_out, Finish(1)
        ),
        "true for an integer": case(plain, Submit(1, CHARGE, {"amount": True}, valid=False)),
        "a value outside an enum": case(
            full, Submit(1, TRANSFER, {"amount": 1, "x_enum": "gbp"}, valid=False)
        ),
        "every basic sample": case(plain, *_samples(plain.tools[0])),
        "every keyword": case(full, *_samples(full.tools[-1])),
        "an unknown tool": case(plain, Submit(1, "refund", {"amount": 1})),
        "a second dispatcher is at work": case(
            replace(plain, environment=Environment(neighbour=True)), charge(1), time_out
        ),
        "the wall clock steps during an attempt": case(
            replace(plain, environment=Environment(3_600_000)), charge(1), Advance(0)
        ),
        "a charge times out": case(plain, charge(1), time_out),
        "a read times out": case(plain, read(1), time_out),
        "a charge is slow but in time": case(
            plain, charge(1), Advance(plain.timeout_ms - 3 * plain.slack_ms)
        ),
        "a charge crashes": case(plain, charge(1), Finish(1, Ending.CRASHES)),
        "a charge raises its own timeout": case(plain, charge(1), Finish(1, Ending.OWN_TIMEOUT)),
        "a keyed charge returns nothing, and is repeated": case(
            plain, first, Finish(1, Ending.RETURNS_NULL), repeat
        ),
        "a keyed charge returns a list to two callers, and is repeated": case(
            plain, first, repeat, Finish(1, Ending.RETURNS_LIST), charge(3, key="k")
        ),
        "two calls with one key arrive together": case(plain, replace(first, turns=0), repeat),
        "a repeat arrives mid-attempt": case(plain, first, repeat),
        "a repeat arrives during the back-off": case(plain, first, fails, repeat),
        "a repeat arrives after the key has expired": case(plain, first, Finish(1), expire, repeat),
        "a key's lifetime ends while its handler runs": case(stubborn, first, expire, repeat),
        "equal calls without a key": case(plain, charge(1), charge(2)),
        "more calls than budget": case(replace(plain, call_budget=1), read(1), Finish(1), read(2)),
        "more calls than slots": case(two_slots, read(1), read(2), charge(3)),
        "a caller cancels while queued": case(one_slot, read(1), charge(2), Cancel(2)),
        "a caller cancels during the back-off": case(plain, charge(1), fails, Cancel(1)),
        "slots after a crash and a timeout": case(
            two_slots,
            *(charge(1), Finish(1, Ending.CRASHES), charge(2, amount=2), time_out, Finish(2)),
            *(rest, read(3), read(4), Advance(plain.timeout_ms // 2)),
        ),
        "a handler ignores its timeout": case(stubborn, charge(1), time_out),
        "a key expires after its handler has returned late": case(
            stubborn, first, time_out, Finish(1), expire, repeat
        ),
        "a key expires after two overlapping attempts": case(
            stubborn,
            *(keyed_read, time_out, back_off, Finish(1), Finish(1), expire),
            replace(keyed_read, call=2),
        ),
        "a read returns late, during its back-off": case(
            replace(stubborn, concurrency=1), read(1), time_out, Finish(1)
        ),
        "a blocking handler fails once, then returns": case(blocking, charge(1), fails),
        "a keyed read succeeds on its retry, and is repeated": case(
            plain, keyed_read, fails, back_off, Finish(1), replace(keyed_read, call=2)
        ),
        "a keyed charge fails safely, and is repeated": case(
            replace(plain, max_attempts=1), first, fails, repeat
        ),
        "a charge is cancelled mid-attempt, and repeated with its key": case(
            plain, first, Cancel(1), repeat
        ),
        "a budget of two is used to the full": case(
            replace(plain, call_budget=2), read(1), Finish(1), read(2), Finish(2), read(3)
        ),
        "a deadline passes with one call running and one queued": case(
            replace(hurried, concurrency=1), first, read(3), time_out, repeat
        ),
        "a deadline passes mid-attempt": case(hurried, read(1), time_out, back_off),
        "a deadline passes for both callers of a key": case(
            hurried, first, Advance(plain.timeout_ms // 4), repeat, time_out
        ),
        "a deadline passes during the retries": case(
            replace(plain, max_attempts=3, deadline_ms=plain.timeout_ms * 3 // 2),
            *(read(1), time_out, time_out, back_off),
        ),
    }


def _samples(tool: ToolSpec) -> list[Step]:
    samples = samples_for(tool.schema)
    steps: list[Step] = []
    for n in range(1, len(samples(0)) + 1):
        arguments, valid = samples(n)[n - 1]
        steps += [Submit(n, tool.name, arguments, valid=valid), *([Finish(n)] if valid else [])]
    return steps
