"""A harnesscheck adapter for a session loop.

As it stands it adapts the reference loop, so it passes. Put yours in at each YOUR CODE.
Only translate: pass every input on, legal or not, so that it is your loop that rejects it.

(how to run it)
"""

from collections.abc import Iterator, Sequence
from functools import partial

from harness_impl import loop as mine  # YOUR CODE: import your loop instead
from harnesscheck import Target
from harnesscheck import loop as port


def adapter(setup: port.Setup) -> port.Session:
    """Called afresh for every scenario, so keep no state outside it. It may be async."""

    def planner(request: mine.PlanRequest) -> list[mine.Step]:
        # YOUR CODE: the suite's plan, as your loop's steps.
        return [
            mine.Step([mine.Call(call.tool, call.arguments) for call in step.calls], step.name)
            for step in setup.planner()
        ]

    # YOUR CODE: build a loop with these limits, and register the hooks in this order.
    loop = mine.Loop(planner, limits=limits(setup.limits))
    for topic, hook in setup.hooks:
        loop.on(topic, partial(fire, hook))

    def answer(results: Sequence[port.Result]) -> port.PullRequest | port.FinalResult:
        # YOUR CODE: give the loop the results of the calls that it asked for.
        outcomes = [
            mine.Outcome(mine.Call(r.call.tool, id=r.call.id), r.value, r.error) for r in results
        ]
        return reply(loop.resume(*outcomes))

    def events() -> Iterator[port.Event]:
        # YOUR CODE: the whole event log, with timestamps kept out of the data.
        for event in loop.events():
            yield port.Event(str(event["type"]), {k: v for k, v in event.items() if k != "at_ms"})

    return port.Session(
        state=lambda: loop.state,
        events=events,
        run=lambda goal: reply(loop.run(goal)),
        answer=answer,
        resume=lambda more: reply(loop.resume(extend=limits(more.added) if more else None)),
        close=loop.close,
    )


def fire(hook: port.Hook, occasion: mine.Occasion) -> None:
    # YOUR CODE: call the suite's hook from yours, and turn its HookAbort into your own.
    call = occasion.call
    name, arguments = (call.tool, call.arguments) if call else (occasion.note, None)
    try:
        hook(name, arguments, occasion.message)
    except port.HookAbort as abort:
        raise mine.HookAbort(str(abort)) from None


def limits(given: port.Limits) -> mine.Limits:
    return mine.Limits(turns=given.turns, tool_calls=given.tool_calls, seconds=given.seconds)


def reply(returned: mine.PullRequest | mine.FinalResult) -> port.PullRequest | port.FinalResult:
    # YOUR CODE: what `run` and `resume` return, as a PullRequest or a FinalResult.
    if isinstance(returned, mine.FinalResult):
        return port.FinalResult()
    calls = [port.Call(call.tool, call.arguments, call.id) for call in returned.calls]
    return port.PullRequest(returned.reason, calls)


# YOUR CODE: declare only what you have. Rules that need anything else are `unsupported`.
#   (the features)
target = Target(loop=adapter, features={"close", "step-ids", "replan", "batches"})
