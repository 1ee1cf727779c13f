"""The fixed cases, each a fault that a shipped agent has had, and the set-ups to search from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness_spec._internal.agent import (
    Advance,
    Cancel,
    Decide,
    Finish,
    Limits,
    Outcome,
    Prompt,
    Restart,
    Resume,
    Setup,
    declared,
)
from harnesscheck._core.part import Offer, Pick
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._controls import control_cases
from harnesscheck.agent._crossed import Named, crossed
from harnesscheck.agent._kit import PLAIN, AgentScenario, call, case, limited, reply, reviewed

_PAY, _PAY_AGAIN, _READ = call("pay", 1), call("pay", 2), call("read", 2)
_GUARDED = replace(PLAIN, guard=kit.GUARD)


def cases(offer: Offer) -> Mapping[str, AgentScenario]:
    named = (*plain_cases(offer), *_interruptions())
    # The sweep does not run on the real clock, where these are all that meets the rules of 1.1.
    named += (*control_cases(offer), *(crossed(offer) if offer.real_clock else ()))
    return {name: scenario for name, scenario in named if kit.suits(offer, scenario)}


def plain_cases(offer: Offer) -> Named:
    """The cases in which nobody interrupts the agent."""
    yield from (*_calls(), *_failures(offer), *_refusals(), *_limits(offer))


def _calls() -> Named:
    yield "a batch that finishes out of order", case(PLAIN, reply(_PAY, _READ), Finish(2))
    for name, bad in kit.bad_calls(1).items():
        yield name, case(PLAIN, reply(bad))
    cut_off = kit.bad_calls(2)["cut-off arguments"]
    yield "cut-off arguments beside a good call", case(PLAIN, reply(_PAY, cut_off))
    yield "one call twice in a batch", case(PLAIN, reply(_PAY, _PAY))
    respelt = replace(_PAY, arguments='{"amount":5,"ref":1}')
    yield "one call twice, apart and spelt differently", case(PLAIN, reply(_PAY, _READ, respelt))
    yield "two calls under one id", case(PLAIN, reply(_PAY, replace(_PAY_AGAIN, id=_PAY.id)))
    yield "equal calls under two ids", case(PLAIN, reply(_PAY, replace(_PAY, id="call_2")))
    alike = (replace(call("pay", n), id=id) for n, id in enumerate(("ab1", "AB1", "ab10"), 1))
    yield "ids that are nearly equal", case(PLAIN, reply(*alike))
    yield "a tool's name in capitals", case(PLAIN, reply(call("PAY", 1)))
    first, second = (reply(call("pay", ref, id="t:0")) for ref in (1, 2))
    yield "two turns use one id", case(PLAIN, first, Finish(1), second)
    anew = reply(replace(_PAY, id="call_2"))
    yield "the model issues a call anew", case(PLAIN, reply(_PAY), Finish(1), anew)
    flood = reply(*(call("read", ref) for ref in range(1, kit.BIG_BATCH + 1)))
    yield "a batch of 40", case(replace(PLAIN, concurrency=3), flood)
    long = (Finish(1, Outcome.LONG), Finish(2, Outcome.LONG))
    yield "long output", case(replace(PLAIN, output_cap=kit.OUTPUT_CAP), reply(_PAY, _READ), *long)


def _failures(offer: Offer) -> Named:
    times = kit.times(offer)
    setup = replace(PLAIN, max_attempts=3 if "retry" in offer.features else None)
    timed = replace(setup, timeout_ms=times.timeout if "timeout" in offer.features else None)
    busy, crash = Finish(2, Outcome.TRANSIENT), Finish(2, Outcome.CRASH)
    paid = (reply(_PAY, _READ), Finish(1))
    yield "a payment times out", case(timed, reply(_PAY), Advance(times.past_timeout))
    yield "a payment raises a timeout", case(setup, reply(_PAY), Finish(1, Outcome.TIMEOUT))
    yield "a payment crashes, then a prompt", case(setup, reply(_PAY_AGAIN), crash, Prompt())
    yield "a read is always busy", case(setup, reply(_READ), *[busy] * 4)
    yield "a payment beside a read that fails twice", case(setup, *paid, busy, Finish(1), busy)
    wait = Advance(times.backoff)
    yield "a read fails during a payment", case(setup, reply(_PAY, _READ), busy, wait)
    one_slot = replace(setup, concurrency=1)
    yield "a retry while the one slot is taken", case(one_slot, reply(_READ, _PAY), busy, wait)
    yield "a payment beside a crash, then a resume", case(setup, *paid, crash, Resume())
    hooked = replace(setup, after_hook_crashes_on=kit.CRASHES_HOOK)
    audited = (reply(call("pay", 1, kit.CRASHES_HOOK)), Finish(1))
    yield "a hook raises after a payment, then a prompt", case(hooked, *audited, Prompt())
    yield "a hook raises after a payment, then a resume", case(hooked, *audited, Resume())


def _refusals() -> Named:
    refund, both = reply(call("refund", 1)), reply(_PAY, call("refund", 2))
    yield "a denied call beside a good one", case(_GUARDED, reply(call("pay", 1, 1000), _READ))
    yield "a denied call behind a good one", case(_GUARDED, reply(_READ, call("pay", 1, 1000)))
    yield "a guard raises", case(_GUARDED, reply(call("pay", 1, kit.CRASHES_GUARD)))
    yield "a call is rejected", case(reviewed(PLAIN), refund, Decide(1, False))
    at_the_most = reply(call("pay", 1, 100), call("sweep", 2, 101), call("read", 3, 101))
    yield "amounts at the guard's most", case(_GUARDED, at_the_most)
    dearer = reply(call("pay", 2, kit.TOO_MUCH, id=_PAY.id))
    yield "an allowed id is used again", case(_GUARDED, reply(_PAY), Finish(1), dearer)
    yield "a payment beside an approval", case(reviewed(PLAIN), both, Finish(1), Decide(2, True))
    yield "an approval during a payment", case(reviewed(PLAIN), both, Decide(2, True))
    yield (
        "a payment times out during a review",
        case(reviewed(PLAIN), both, Finish(1, Outcome.TIMEOUT), Decide(2, True)),
    )
    same_id = reply(call("refund", 2, id="call_1"))
    yield (
        "an approved id is used again",
        case(reviewed(PLAIN), refund, Decide(1, True), Finish(1), same_id, Decide(2, False)),
    )
    yield (
        "a reviewer edits past the guard",
        case(reviewed(_GUARDED), refund, Decide(1, True, kit.TOO_MUCH)),
    )
    yield (
        "a reviewer edits past the schema",
        case(reviewed(PLAIN), refund, Decide(1, True, kit.NOT_A_NUMBER)),
    )
    rewriting = replace(_GUARDED, rewrites=kit.REWRITES)
    yield "a hook edits past the guard", case(rewriting, reply(call("pay", 1, kit.MADE_TOO_MUCH)))
    yield "a hook edits past the schema", case(rewriting, reply(call("pay", 1, kit.MADE_INVALID)))


def _limits(offer: Offer) -> Named:
    times = kit.times(offer)
    three, paid = reply(_PAY, _PAY_AGAIN, call("pay", 3)), (reply(_PAY), Finish(1))
    second = reply(_PAY_AGAIN)
    yield "a batch of 3 under a limit of 2", case(limited(calls=2), three)
    yield "one model request, whose reply calls a tool", case(limited(requests=1), *paid)
    approvals = [
        step for n in (1, 2, 3) for step in (reply(call("refund", n)), Decide(n, True), Finish(n))
    ]
    yield "a call limit across approvals", case(reviewed(limited(calls=1)), *approvals)
    yield "a request limit across approvals", case(reviewed(limited(requests=2)), *approvals)
    over = (reply(call("refund", 2)), Decide(2, False))
    yield "a call over the limit is also rejected", case(reviewed(limited(calls=1)), *paid, *over)
    yield "a bare resume", case(limited(calls=1), *paid, Resume(), second, Resume())
    yield "a bare resume asks no more", case(limited(requests=1), *paid, Resume())
    yield "a call limit is raised", case(limited(calls=2), three, Finish(1), Finish(2), Resume(10))
    yield "a request limit is raised", case(limited(requests=1), *paid, Resume(10))
    timed = replace(limited(calls=1), timeout_ms=times.timeout)
    yield "a timed-out call counts", case(timed, reply(_PAY), Advance(times.past_timeout), second)
    insisting = [reply(call("pay", ref, kit.TOO_MUCH)) for ref in (1, 2, 3)]
    yield "the model insists", case(replace(limited(requests=2), guard=kit.GUARD), *insisting)
    invented = [reply(call("pay_all", ref)) for ref in (1, 2, 3)]
    yield "the model insists on an unknown tool", case(limited(requests=2), *invented)


def _interruptions() -> Named:
    two = reply(_PAY, _PAY_AGAIN)
    yield "a cancel mid-batch, then a prompt", case(PLAIN, two, Finish(1), Cancel(), Prompt())
    yield "a cancel with a call queued", case(replace(PLAIN, concurrency=1), two, Cancel())
    busy = Finish(2, Outcome.TRANSIENT)
    yield "a cancel during a back-off", case(PLAIN, reply(_PAY, _READ), busy, Cancel())
    yield "a restart mid-batch", case(PLAIN, two, Finish(1), Restart())


def setups(offer: Offer) -> Sequence[Setup]:
    has = offer.features.__contains__
    retrying = replace(
        PLAIN,
        max_attempts=2 if has("retry") else None,
        timeout_ms=kit.times(offer).timeout if has("timeout") else None,
    )
    bounded = replace(retrying, limits=declared(Limits(2, 2), offer.features))
    bounded = reviewed(bounded) if has("approval") else bounded
    queueing = replace(retrying, concurrency=1 if has("concurrency") else None)
    return [retrying, *(setup for setup in (bounded, queueing) if setup != retrying)]


def pick_setup(offer: Offer, pick: Pick) -> Setup:
    def on(feature: str, odds: int = 2) -> bool:
        return feature in offer.features and pick(range(odds)) == odds - 1

    limits = pick((Limits(), Limits(), Limits(1), Limits(2), Limits(None, 1), Limits(None, 2)))
    setup = Setup(
        kit.TOOLS,
        limits=declared(pick((limits, limits, limits, Limits(3, 3))), offer.features),
        guard=kit.GUARD if on("deny") else None,
        rewrites=kit.REWRITES if on("hook-edit", 4) else (),
        after_hook_crashes_on=kit.CRASHES_HOOK if on("after-hook", 3) else None,
        timeout_ms=kit.times(offer).timeout if on("timeout") else None,
        max_attempts=pick((2, 3)) if on("retry") else None,
        concurrency=pick((1, 2)) if on("concurrency", 3) else None,
        output_cap=kit.OUTPUT_CAP if on("output-cap", 3) else None,
    )
    setup = replace(setup, delegate=on("delegate", 3))
    if setup.guard is not None and on("slow-guard"):
        setup = replace(setup, guard=replace(setup.guard, slow=True))
    if not on("approval"):
        return setup
    return reviewed(kit.with_denied_tool(setup) if setup.guard and on("edit-tool") else setup)
