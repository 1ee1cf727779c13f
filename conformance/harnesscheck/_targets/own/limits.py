"""Cases for an agent whose limits are its own, each just long enough to pass them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal.agent import PATIENCE, Limits, Step, trace
from harnesscheck._core.part import Offer
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._crossed import Named
from harnesscheck.agent._kit import PLAIN, call, case, reply, reviewed

FURTHEST = 100  # a higher limit takes too long to reach


def past(limits: Limits, offer: Offer) -> Named:
    refs = range(1, 2 + max(limits.tool_calls or 0, limits.model_requests or 0))
    setup, wait = replace(PLAIN, limits=limits), trace.Advance(kit.times(offer).past_timeout)

    def turns(tools: Sequence[str], ending: trace.Outcome | None) -> Iterator[Step]:
        for ref, tool in zip(refs, tools, strict=True):
            yield reply(call(tool, ref))
            yield from [trace.Decide(ref, True)] * (tool == "refund")
            yield wait if ending is None else trace.Finish(ref, ending)

    pays, ok = ["pay"] * len(refs), trace.Outcome.OK
    yield "a turn over its own limit", case(setup, *turns(pays, ok))
    yield "failed calls over its own limit", case(setup, *turns(pays, trace.Outcome.CRASH))
    yield "slow calls over its own limit", case(setup, *turns(pays, None))
    yield "a batch over its own limit", case(setup, reply(*(call("pay", ref) for ref in refs)))
    for name, tools in (
        ("approvals", ["refund"] * len(refs)),
        ("one approval", ["pay", "refund", *pays[2:]][: len(refs)]),
    ):
        yield f"{name} within its own limit", case(reviewed(setup), *turns(tools, ok))
    yield "the model insists past its own limit", case(setup, *(reply(call("x", n)) for n in refs))
    if limits.model_requests is None:
        yield "the model keeps calling", case(setup, trace.Turns(len(refs) + PATIENCE, 1, "pay"))
