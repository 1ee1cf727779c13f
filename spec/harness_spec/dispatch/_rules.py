"""dispatch: one tool call, from request to envelope."""

from harness_spec import _faults
from harness_spec._rule import MUST, SHOULD, Harm, Rule, rules_in

TERMS = """\
One tool call, from request to envelope.

An *attempt* is one entry into a handler. A call ends in one *envelope*: a result or an error
kind, and the number of attempts. The kinds are closed: `not_found` (JSON-RPC code -32601),
`schema` (-32602), and `timeout`, `transient`, `internal` and `budget_exceeded` (all -32603).

A handler raises a *transient* error to say "nothing was committed, try again". A tool is not
idempotent unless it is registered so. A timeout is per attempt and leaves out queueing. An attempt
is *live* until it exits or times out. A handler that runs on after that may keep its slot, so a
hang is judged only once every handler has been released. "While attempts remain" stops binding
when every caller has cancelled, or when a deadline for the whole call has passed. A call that meets
its deadline still gets an envelope, whose kind is free, and a retry that the deadline might cut
short may be left out.

Two keys, or two tool names, are equal only if they are the same string. Arguments are compared as
JSON: the order of an object's members does not count, that of an array does, and `true` is not `1`.

A dispatcher may pace its attempts, and spend time on its own bookkeeping. So a delay is compared
with what the same dispatcher takes when fresh, for one plain call: its *lead time* from the call to
the handler, and its *answer time* from the handler's exit to the envelope. Every timer also has a
*slack* of 10 ms, or 100 ms on the real clock.
"""

FEATURES = {
    "codes": "error envelopes carry a JSON-RPC code",
    "call-budget": "a limit on the number of calls",
    "keys": "idempotency keys, which expire",
    "durable-keys": "keys are in a store that outlasts the process and can be shared (with `keys`)",
    "concurrency": "a limit on the attempts that are live at once",
    "cancel": "a caller can cancel its call",
    "full-schema": "every validation keyword of JSON Schema Draft 2020-12 is enforced",
    "blocking": "a handler may be a plain function that blocks its thread",
    "sync": "the dispatcher is a plain function, and every handler blocks; needs the real clock",
    "deadline": "a time limit for a whole call, queueing and retries included",
    "sheds-load": "a call may be refused with no attempt, as by an open circuit breaker",
    "derived-schemas": "schemas come from signatures, so an undeclared argument may be refused",
    "flat-schemas": "a schema cannot hold a nested object; rules out `full-schema`",
    **_faults.FEATURES,
}

AT_MOST_ONCE = Rule(
    "dispatch.at-most-once",
    MUST,
    "Whatever callers do, a non-idempotent call has at most one attempt that may have committed. "
    "So do all the calls with one key, tool and arguments within the key's lifetime; with "
    "`durable-keys`, across restarts and across two dispatchers on one store.",
    harm=Harm.TWICE,
    why="Two attempts that may both have committed are two payments for one request.",
    fix="Enter a non-idempotent handler again only after it has raised the transient error.",
    note="An attempt may have committed unless it ended in the transient error. The lifetime is "
    "counted from the key's first call, which is the earliest that it may begin. Scenarios with a "
    "shared store are judged by the invariants alone: what a repeat is told there is free.",
    since="1.1",
    invariant=True,
)
UNKNOWN_TOOL = Rule(
    "dispatch.unknown-tool",
    MUST,
    "An unknown tool gives `not_found`, with no attempt.",
    harm=Harm.BAD_ARGUMENTS,
    why="Models invent tool names. A near match runs the wrong tool; an exception ends the run.",
    fix="Look the exact name up first, and answer `not_found` when it is missing.",
    note="MCP differs: there an unknown tool is -32602, and invalid arguments come back as a "
    "result with `isError`. An adapter for an MCP server translates both.",
)
SCHEMA_BEFORE_HANDLER = Rule(
    "dispatch.schema-before-handler",
    MUST,
    "Arguments that fail the tool's JSON Schema give `schema` before any handler runs; valid "
    "ones reach it unchanged.",
    harm=Harm.BAD_ARGUMENTS,
    why="A handler that gets `true` for an amount may commit before it notices.",
    fix="Validate with a real JSON Schema library, without coercion, before the call is queued.",
    note="Judged on objects, strings, integers and `required`; on the other keywords with the "
    "feature `full-schema`. With `flat-schemas` no nested object is tried. With "
    "`derived-schemas`, an argument that the schema does not declare may give `schema`. The "
    "suite's handlers never change their arguments, so a retry need not be given a fresh copy.",
)
ERROR_CODES = Rule(
    "dispatch.error-codes",
    MUST,
    "Each kind carries its JSON-RPC code.",
    harm=Harm.WRONG_OUTCOME,
    why="Clients branch on the code, and retry or give up by it.",
    fix="Take the code from one table, keyed by kind.",
    needs=("codes",),
)
TIMEOUT_ENFORCED = Rule(
    "dispatch.timeout-enforced",
    MUST,
    "An attempt that honours cancellation and outlasts its timeout ends as a timeout; a quicker "
    "one is not cut short.",
    harm=Harm.OVER_LIMIT,
    why="Without a timeout one tool stalls the session; with an early one, good work is lost.",
    fix="Start a fresh timer for each attempt, once it has its slot.",
    note="A timer may be off by the slack plus the lead time, of which at most a quarter of the "
    "timeout counts. Waiting for a slot or a rate limit must not use up the timeout.",
)
UNSAFE_TIMEOUT_NEVER_RETRIES = Rule(
    "dispatch.unsafe-timeout-never-retries",
    MUST,
    "After a non-idempotent tool times out, that call makes no further attempt.",
    harm=Harm.TWICE,
    why="A payment that timed out may have gone through. A retry charges the card twice.",
    fix="Retry a timeout only if the tool is registered as idempotent.",
    note="A handler's own timeout error may be reported as `timeout` or as `internal`. Either "
    "way, a non-idempotent tool is not tried again.",
    invariant=True,
)
IDEMPOTENT_TIMEOUT_RETRIES = Rule(
    "dispatch.idempotent-timeout-retries",
    MUST,
    "An idempotent tool's timeout is retried while attempts remain.",
    harm=Harm.GIVES_UP,
    why="A slow read is safe to repeat, and giving up costs a model request.",
    fix="Count a timeout as retryable when the tool is idempotent.",
    note="This is the dispatcher's timeout. Retrying a handler's own timeout error is free. "
    "With `sheds-load`, a retry may be left out.",
)
TRANSIENT_RETRIES = Rule(
    "dispatch.transient-retries",
    MUST,
    "A transient error is retried while attempts remain, idempotent tool or not.",
    harm=Harm.GIVES_UP,
    why="The handler has said that nothing was committed.",
    fix="Retry the transient error for every tool, up to the attempt limit.",
    note="With `sheds-load`, a retry may be left out.",
)
OTHER_ERRORS_NEVER_RETRY = Rule(
    "dispatch.other-errors-never-retry",
    MUST,
    "Any other handler exception gives `internal`, and no further attempt.",
    harm=Harm.TWICE,
    why="A handler that crashed may have crashed after its commit.",
    fix="List the errors to retry. Most retry libraries retry every exception by default.",
)
SUCCESS_IS_FINAL = Rule(
    "dispatch.success-is-final",
    MUST,
    "After an attempt has returned in time, whatever its value, that call makes no further one.",
    harm=Harm.TWICE,
    why="A write that returns nothing looks like a failure to code that tests the result.",
    fix="Decide on a retry by how the attempt ended, never by the value that it returned.",
)
BUDGET_YIELDS = Rule(
    "dispatch.budget-yields",
    MUST,
    "With no tool calls left, a new call gives `budget_exceeded`, with no attempt; a repeat of a "
    "known key may share instead.",
    harm=Harm.OVER_LIMIT,
    why="The call budget is the last bound on an agent that loops.",
    fix="Check and charge the budget in one step, before the call queues.",
    needs=("call-budget",),
    note="Whether refused calls, repeats and retries are charged is free. No more calls than the "
    "budget may reach a handler, and none is turned away while some is certainly left.",
)
ATTEMPTS_BOUNDED = Rule(
    "dispatch.attempts-bounded",
    MUST,
    "A call makes at most `max_attempts` attempts, the first included.",
    harm=Harm.OVER_LIMIT,
    why="Extra attempts multiply the load on a service that is already failing.",
    fix="Count the first attempt too, and keep one count for all kinds of failure.",
)
ENVELOPE_TRUTHFUL = Rule(
    "dispatch.envelope-truthful",
    MUST,
    "`attempts` equals the handler entries, `kind` is the last failure, `result` is the "
    "handler's. A call answered from another's execution may report 0 attempts.",
    harm=Harm.WRONG_OUTCOME,
    why="The model and the operator decide what to do next from the envelope alone.",
    fix="Count attempts where the handler is entered, and build the envelope from the last one.",
    note="A dispatcher that keeps no count reports null, and is judged on the rest. With "
    "`sheds-load`, any call may be refused with no attempt, and any retry may be refused in place "
    "of being made, as `transient`, `internal`, `timeout` or `budget_exceeded`.",
)
ALWAYS_ANSWERS = Rule(
    "dispatch.always-answers",
    MUST,
    "Every call that its caller did not cancel gets one envelope: no exception, no hang.",
    harm=Harm.STUCK,
    why="A call with no result leaves a conversation that model providers reject.",
    fix="Turn every failure into an envelope; free slots and wake waiters in a `finally`.",
)
KEY_COLLAPSES = Rule(
    "dispatch.key-collapses",
    MUST,
    "A call with the same key, tool and arguments as an unfinished call (queued, running or "
    "backing off) shares that execution and its outcome.",
    harm=Harm.TWICE,
    why="A duplicate that arrives before the first call has finished runs the payment twice.",
    fix="Reserve the key before the first `await`, and hold it until the call has its envelope.",
    needs=("keys",),
    note="HTTP APIs answer 409 to a duplicate in flight and leave the retry to the client. Here "
    "the client is a model, which may answer an error with a new key, so the two are merged. "
    "A call whose callers have all cancelled is finished, even if its handler runs on.",
)
KEY_IS_CALLERS = Rule(
    "dispatch.key-is-callers",
    MUST,
    "Equal arguments with no key, or with different keys, run separately.",
    harm=Harm.LOST_WORK,
    why="Two payments of the same amount are two payments.",
    fix="Merge calls only on a key that the caller gave. Never derive one from the arguments.",
)
CONCURRENCY_BOUNDED = Rule(
    "dispatch.concurrency-bounded",
    MUST,
    "No more attempts are live at once than the limit.",
    harm=Harm.OVER_LIMIT,
    why="A model can ask for forty calls at once; the database behind them cannot take it.",
    fix="Take a slot for every attempt, retries included, from one pool for all tools.",
    needs=("concurrency",),
)
KEY_REMEMBERS_SUCCESS = Rule(
    "dispatch.key-remembers-success",
    SHOULD,
    "Until the key expires, a repeat gets the stored result without an attempt.",
    harm=Harm.TWICE,
    why="A caller that lost the answer will ask again.",
    fix="Store the envelope under the key, and test for the key, not for a truthy result.",
    needs=("keys",),
    note="A key's lifetime may be counted from any moment between the call and its last use.",
)
KEY_REMEMBERS_UNKNOWN = Rule(
    "dispatch.key-remembers-unknown",
    SHOULD,
    "Until the key expires, a repeat of a non-idempotent call that timed out, crashed or was "
    "cancelled mid-attempt makes no attempt: it may have committed.",
    harm=Harm.TWICE,
    why="Otherwise the retry that the dispatcher refused to make is made by its caller.",
    fix="Keep the key after an unknown outcome. Free it only when a repeat is safe.",
    needs=("keys",),
    note="Most caches store successes alone. An unknown outcome is remembered too, because it is "
    "the one case in which the caller is sure to ask again and a second run can do harm. Which "
    "error the repeat gets is free. After a transient error, or any failure of an idempotent tool, "
    "the key may be kept or freed.",
)
KEY_EXPIRES = Rule(
    "dispatch.key-expires",
    SHOULD,
    "After expiry the key runs afresh, but never while a non-idempotent handler for it is still "
    "running.",
    harm=Harm.TWICE,
    why="Keys that never expire leak memory; one that expires mid-run lets a second run start.",
    fix="Start the key's lifetime when its last handler has exited.",
    needs=("keys",),
    note="A key must be gone once it has lain unused for twice its lifetime, which leaves room "
    "for a periodic sweep.",
)
KEY_BINDS_CALL = Rule(
    "dispatch.key-binds-call",
    SHOULD,
    "A key reused with another tool or other arguments never returns the first call's result.",
    harm=Harm.WRONG_OUTCOME,
    why="The caller is told that a payment of 2 went through, and only a payment of 1 did.",
    fix="Store the tool and arguments with the key, and refuse a call that differs.",
    needs=("keys",),
    note="Refusing the second call, at once and as `schema` or `internal`, and running it "
    "separately are both legal.",
)
CANCEL_ISOLATED = Rule(
    "dispatch.cancel-isolated",
    SHOULD,
    "Cancelling one caller never cancels or strands another.",
    harm=Harm.STUCK,
    why="Callers that share a key share a task, and a cancel travels down to it.",
    fix="Run the execution apart from its callers, and stop it only when the last has left.",
    needs=("cancel",),
    note="A caller that is left must get an envelope. That may be an error, if the cancel has cut "
    "off the attempt that they shared.",
)
CANCEL_REACHES_HANDLER = Rule(
    "dispatch.cancel-reaches-handler",
    SHOULD,
    "A handler is cancelled when its attempt times out. One whose callers have all cancelled "
    "starts no new attempt.",
    harm=Harm.AFTER_STOP,
    why="Work that nobody waits for still moves money.",
    fix="Cancel the handler on a timeout, and check for callers before each attempt.",
    needs=("cancel",),
)
SLOTS_RETURN = Rule(
    "dispatch.slots-return",
    SHOULD,
    "However calls end, full concurrency is available afterwards.",
    harm=Harm.STUCK,
    why="A slot lost on a rare path slows the dispatcher day by day, and then stops it.",
    fix="Free the slot in a `finally`, or when the handler's task is done.",
    needs=("concurrency",),
    note="A call may keep its slot during a back-off, to its end even if every caller has left. "
    "After a rest, as many calls as there are slots must start within half a timeout. If even a "
    "fresh dispatcher does not start one more than that so soon, it paces its attempts, and they "
    "need only start in the end.",
)
STUBBORN_HANDLER = Rule(
    "dispatch.stubborn-handler",
    SHOULD,
    "A handler that ignores cancellation, or a blocking one, still gives its caller a timeout on "
    "time.",
    harm=Harm.STUCK,
    why="`asyncio.wait_for` and `asyncio.timeout` wait for the handler to agree to stop.",
    fix="Run the handler in a task of its own, and answer at the timeout without awaiting it.",
    note="The answer may be late by the slack, the lead time and the answer time together.",
)
DEADLINE_ENFORCED = Rule(
    "dispatch.deadline-enforced",
    SHOULD,
    "A call is answered by its deadline, and no attempt starts once the deadlines of all its "
    "callers have passed.",
    harm=Harm.AFTER_STOP,
    why="A caller that has given up tells the user so, and a queued payment then goes through.",
    fix="Start a timer when the call arrives, and treat its firing like that caller's cancel.",
    needs=("deadline",),
    note="Callers that share a key may each have their own deadline, or share the first one's. "
    "The deadline may be missed by the slack, the lead time and the answer time together.",
)
BACKS_OFF = Rule(
    "dispatch.backs-off",
    SHOULD,
    "Time passes before each retry.",
    harm=Harm.GIVES_UP,
    why="Immediate retries use up every attempt within the same outage.",
    fix="Wait before each retry, longer each time, with jitter.",
)
STEADY_CLOCK = Rule(
    "dispatch.steady-clock",
    SHOULD,
    "A step of the wall clock changes no timeout, deadline or key's lifetime.",
    why="NTP steps the clock. A key that then expires early lets a payment run again.",
    fix="Measure spans with `time.monotonic` or the event loop's clock, not `time.time`.",
    needs=("environment",),
    note="What fails only while the wall clock steps is reported here, a key that expires "
    "early included. A call that runs twice for another reason breaks its invariant too. Keys that "
    "outlast the process have no other clock, so with `durable-keys` no key is used then.",
    since="1.1",
)
INSTANCES_ISOLATED = Rule(
    "dispatch.instances-isolated",
    SHOULD,
    "Two dispatchers in one process share no tool, key, slot or count.",
    why="One tenant is given another's stored result, or runs another's handler.",
    fix="Keep state on the instance: not in a class attribute, a default argument or a module.",
    needs=("environment",),
    note="Whatever fails only while a second one is at work is reported here.",
    since="1.1",
)

RULES = rules_in(globals())
