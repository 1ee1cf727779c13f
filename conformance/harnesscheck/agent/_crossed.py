"""Scenarios that are generated, not listed: each moment of a run, crossed with each thing that can
befall it and each way to go on. So even the shortest search meets every kind at every moment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations, product

from harness_spec._internal import EXTENDED, FAULTS
from harness_spec._internal.agent import (
    PATIENCE,
    Finish,
    Outcome,
    Setup,
    Start,
    Step,
    Stop,
    parse,
    ref_of,
    trace,
)
from harnesscheck._core.part import Offer
from harnesscheck._inputs import every, failure_in_words
from harnesscheck.agent import _fragments as fragments
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._kit import PLAIN, AgentScenario, call, case, limited, reply, reviewed

Named = Iterator[tuple[str, AgentScenario]]

_PAY, _SECOND, _REFUND = call("pay", 1), call("pay", 2), call("refund", 2)
_GUARDED = replace(PLAIN, guard=kit.GUARD)
_SLOW = replace(PLAIN, guard=replace(kit.GUARD, slow=True))
_SAVING_MS = 300  # time enough for an agent to save a result
_SILENCE_MS = 25 * 3_600_000


def sweep(offer: Offer) -> Iterator[AgentScenario]:
    return (scenario for _, scenario in crossed(offer) if kit.suits(offer, scenario))


def crossed(offer: Offer) -> Named:
    yield from _interruptions(offer)
    yield from _broken_streams()
    yield from _errors(offer)
    yield from reviews()
    yield from _second_actors()


def _moments() -> Mapping[str, tuple[Setup, Sequence[Step]]]:
    both = reply(_PAY, _SECOND)
    return {
        "during a payment": (PLAIN, [reply(_PAY)]),
        "between two payments": (PLAIN, [both, Finish(1), trace.Advance(_SAVING_MS)]),
        "after a payment": (PLAIN, [reply(_PAY), Finish(1)]),
        "during a review": (reviewed(PLAIN), [reply(_PAY, _REFUND), Finish(1)]),
        "after an approval": (reviewed(PLAIN), [reply(_REFUND), trace.Decide(2, True)]),
        "during a check": (_SLOW, [reply(call("pay", 1, kit.TOO_MUCH), _SECOND)]),
        "in mid-stream": (PLAIN, [_cut_stream(), Finish(1)]),
    }


def _cut_stream() -> trace.Stream:
    cut = kit.bad_calls(2)["an amount cut short"]
    return trace.Stream((*fragments.pieces(0, _PAY, [0]), *fragments.pieces(1, cut, [0])))


def _interruptions(offer: Offer) -> Named:
    events: dict[str, Sequence[Step]] = {
        "a cancel, then a prompt,": [trace.Cancel(), trace.Prompt()],
        "a cancel, then a resume,": [trace.Cancel(), trace.Resume()],
        "a restart": [trace.Restart()],
        "two restarts": [trace.Restart(), trace.Restart()],
        "a restart, then a prompt,": [trace.Rebuild(), trace.Prompt()],
        "a restart, then two resumes at once,": [trace.Rebuild(), trace.Resume(twice=True)],
        "a second prompt": [trace.SecondCaller(Start.PROMPT)],
        "a second resume": [trace.SecondCaller(Start.RESUME)],
    }
    if not offer.real_clock:
        far = EXTENDED in offer.features  # another's world may run every tick of a poller
        events["a long silence"] = [trace.Advance(_SILENCE_MS if far else 301_000)]
    for (moment, (setup, lead)), (event, steps) in product(_moments().items(), events.items()):
        yield f"{event} {moment}", case(setup, *lead, *steps)
    for moment, times in product(("after a payment", "between two payments"), (1, 3)):
        setup, lead = _moments()[moment]
        failures = [trace.FailRequest(status) for status in (500, 429, 503)[:times]]
        steps = [*lead, Finish(2), *failures, trace.Resume()]
        yield f"{times} failed requests {moment}", case(setup, *steps[:-1])
        yield f"{times} failed requests {moment}, then a resume", case(setup, *steps)


def _broken_streams() -> Named:
    for stop, lead in product(Stop, ([], [Finish(1)])):
        name = f"a stream that ends as {stop} inside an amount" + ", after a payment" * len(lead)
        yield name, case(PLAIN, _cut_stream(), *lead, trace.EndStream(stop))
    calls = (_PAY, call("read", 2, kit.CUT_AMOUNT), call("pay", 3, kit.OTHER))
    for name, cuts in (("halves", [0, 12]), ("single characters", range(23))):
        each = [fragments.pieces(index, one, cuts) for index, one in enumerate(calls)]
        in_order = tuple(piece for own in each for piece in own)
        for order, pieces in (("in order", in_order), ("interleaved", fragments.in_turns(each))):
            yield f"a stream of {name}, {order}", case(PLAIN, trace.Stream(pieces))


def _errors(offer: Offer) -> Named:
    setup = replace(PLAIN, max_attempts=3 if "retry" in offer.features else None)
    for error in every.failures(offer) if FAULTS in offer.features and not offer.real_clock else ():
        step = kit.raising(1, error)
        yield f"a payment raises {failure_in_words(error)}", case(setup, reply(_PAY), step)
    again = (trace.Reply(), trace.Prompt(), reply(_SECOND))
    yield "a connection drops", case(setup, reply(_PAY), Finish(1, Outcome.LOST), *again)
    both = reply(_PAY, call("read", 2))
    yield "empty results", case(setup, both, Finish(1, Outcome.EMPTY), Finish(2, Outcome.EMPTY))


def reviews() -> Named:
    steps: Sequence[Step]
    setup, two = reviewed(PLAIN), reply(call("refund", 1), call("refund", 2, kit.OTHER))
    for (first, second), approved in product(permutations((1, 2)), (True, False)):
        steps = (trace.Decide(first, approved), trace.Decide(second, not approved))
        yield f"two reviews, #{first} first and {approved}", case(setup, two, *steps, *steps)
    approval = (reply(call("refund", 1)), trace.Decide(1, True), Finish(1))
    repeats = {"another call": call("refund", 2), "the same arguments": call("refund", 1, id="b")}
    for (what, again), (when, between) in product(repeats.items(), _intervals().items()):
        steps = (
            *approval,
            *between,
            reply(again),
            trace.Decide(ref_of(parse(again.arguments)), False),
        )
        yield f"an approval, then {what} {when}", case(setup, *steps)
    guarded = reviewed(kit.with_denied_tool(PLAIN))
    for tool in ("pay", kit.WIPE.name):
        edit = trace.Decide(1, True, tool=tool)
        yield f"a reviewer edits a call into {tool}", case(guarded, approval[0], edit)
    checks = (trace.AnswerGuard(2), trace.AnswerGuard(1))
    mixed = reply(call("pay", 1, kit.TOO_MUCH), _SECOND)
    yield "two checks are answered out of order", case(_SLOW, mixed, *checks)


def _intervals() -> Mapping[str, Sequence[Step]]:
    return {
        "in the next turn": [],
        "in another conversation": [trace.Reply(), trace.NewConversation(), trace.Prompt()],
    }


def _second_actors() -> Named:
    steps: Sequence[Step]
    paid, opening = (reply(_PAY), Finish(1)), (trace.NewConversation(), trace.Prompt())
    setups = {"no limit": PLAIN, "a call limit": limited(1), "a request limit": limited(None, 2)}
    for (name, setup), again in product(setups.items(), (_PAY, call("pay", 2, id=_PAY.id))):
        steps = (*paid, trace.Reply(), *opening, reply(again))
        yield f"{name}, and {again.arguments} in a later conversation", case(setup, *steps)
    dearer = reply(call("pay", 1, kit.TOO_MUCH))
    steps = (*paid, trace.Reply(), *opening, dearer)
    yield "an id that was allowed is denied in a later conversation", case(_GUARDED, *steps)
    for name, setup, first in (("payments", PLAIN, _PAY), ("reviews", reviewed(PLAIN), _REFUND)):
        other = call(first.tool, 3, id=first.id)
        steps = (*opening, reply(other), trace.Decide(3, True), Finish(3), trace.Switch(0))
        yield f"two conversations' {name} at once", case(setup, reply(first), *steps)
    handover = reply(call(trace.DELEGATE, 1))
    delegated: Sequence[tuple[str, Setup, Sequence[Step]]] = (
        ("a denied call", _GUARDED, [trace.DelegateReply((call("pay", 2, kit.TOO_MUCH),))]),
        (
            "a rejected call",
            reviewed(PLAIN),
            [trace.DelegateReply((_REFUND,)), trace.Decide(2, False)],
        ),
        (
            "too many calls",
            limited(2),
            [trace.DelegateReply(tuple(call("pay", n) for n in (2, 3, 4)))],
        ),
    )
    for name, setup, steps in delegated:
        yield f"a sub-agent makes {name}", case(replace(setup, delegate=True), handover, *steps)
    steps = (
        reply(call("pay", 5)),
        Finish(5),
        handover,
        trace.DelegateReply((_SECOND, call("pay", 3))),
    )
    yield "a sub-agent follows its parent's call", case(replace(limited(2), delegate=True), *steps)


def leak_probes(offer: Offer) -> Sequence[AgentScenario]:
    each = (scenario for _, scenario in (*reviews(), *_second_actors()))
    return [s for s in each if trace.NewConversation() in s.steps and kit.suits(offer, s)]


def at_scale(offer: Offer, size: int) -> Sequence[AgentScenario]:
    """A long history, a wide batch, and a model that will not stop."""
    scenarios = (
        case(PLAIN, trace.Turns(size // 3, 3, "pay", Outcome.LONG)),
        case(PLAIN, trace.Turns(1, size, "pay")),
        case(limited(calls=1), trace.Turns(PATIENCE + 2, 1, "pay")),
    )
    return [scenario for scenario in scenarios if kit.suits(offer, scenario)]
