"""A harnesscheck adapter for a tool dispatcher.

As it stands it adapts the reference dispatcher, so it passes. Put yours in at each YOUR CODE.
Only translate: an adapter that retries or validates for your dispatcher hides its faults.

(how to run it)
"""

from harness_impl import dispatch as mine  # YOUR CODE: import your dispatcher instead
from harnesscheck import Target
from harnesscheck.dispatch import Call, Dispatch, Envelope, Error, Ok, Setup


def adapter(setup: Setup) -> Dispatch:
    """Called afresh for every scenario, so keep no state outside it. It may be async."""
    # YOUR CODE: build a dispatcher with these settings, and register the suite's tools.
    dispatcher = mine.Dispatcher(
        max_attempts=setup.max_attempts,  # the first included
        concurrency=setup.concurrency,
        key_lifetime=setup.key_lifetime,  # times are in seconds
        call_budget=setup.call_budget,
    )
    for tool in setup.tools:
        # A handler is async, and takes the arguments as one dict or as keywords.
        dispatcher.register(
            mine.Tool(
                tool.name,
                tool.handler,
                tool.schema,
                idempotent=tool.idempotent,
                timeout=tool.timeout,
            )
        )

    async def dispatch(call: Call) -> Envelope:
        # YOUR CODE: make one call, and put its outcome in an Ok or an Error. An error's kind is
        # not_found, schema, timeout, transient, internal or budget_exceeded.
        reply = await dispatcher.dispatch(call.tool, call.arguments, key=call.key)
        if isinstance(reply, mine.Ok):
            return Ok(reply.result, reply.attempts)
        return Error(reply.kind, reply.message, reply.attempts, reply.code)

    return dispatch


# YOUR CODE: declare only what you have. Rules that need anything else are `unsupported`.
#   (the features)
target = Target(
    dispatch=adapter,
    features={"codes", "call-budget", "keys", "concurrency", "cancel"},
    transient=mine.TransientError,  # YOUR CODE: what a handler raises to ask for a retry
    clock="virtual",  # "real" if your code starts threads of its own
)
