"""The reference dispatcher behind the dispatch port."""

import harness_impl.dispatch as reference
from harnesscheck.dispatch import Call, Dispatch, Envelope, Error, Ok, Setup

# The adapter supports `durable-keys` too. Declaring it would leave the stepping clock untried.
FEATURES = frozenset(
    {"codes", "call-budget", "keys", "concurrency", "cancel", "full-schema", "blocking", "deadline"}
)


def adapter(setup: Setup) -> Dispatch:
    dispatcher = reference.Dispatcher(
        max_attempts=setup.max_attempts,
        concurrency=setup.concurrency,
        key_lifetime=setup.key_lifetime,
        call_budget=setup.call_budget,
        key_store=None if setup.store is None else f"sqlite:///{setup.store / 'keys.db'}",
    )
    for tool in setup.tools:
        handler = tool.blocking_handler if tool.blocking else tool.handler
        dispatcher.register(
            reference.Tool(
                tool.name, handler, tool.schema, idempotent=tool.idempotent, timeout=tool.timeout
            )
        )

    async def dispatch(call: Call) -> Envelope:
        reply = await dispatcher.dispatch(
            call.tool, call.arguments, key=call.key, deadline=setup.deadline
        )
        if isinstance(reply, reference.Ok):
            return Ok(reply.result, reply.attempts)
        return Error(reply.kind, reply.message, reply.attempts, reply.code)

    return dispatch
