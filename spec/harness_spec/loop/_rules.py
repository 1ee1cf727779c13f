"""loop: the session's state machine."""

from harness_spec import _faults
from harness_spec._rule import MUST, SHOULD, Harm, Rule, rules_in
from harness_spec.loop._table import markdown

TERMS = f"""\
The session's state machine. A session starts in IDLE, fresh.

{markdown()}

The *planner* is a plain callable that gives a *plan*: a list of steps. A step needs one tool call
or none; with the feature `batches`, several. A *turn* is one step, with or without a call, aborted
or not. Planning is no turn. The loop runs no tool: it *requests* the call from its caller.

A *pull point* is a return, never an exception. `run` and `resume` hand back the final result, in
DONE, or a *pull request* with a reason: `tool_call`, in AWAITING_TOOL; or `budget_exceeded`,
`review`, `refusals` or `error`, in IDLE, which is a *pause*. Input is *rejected* by raising.
A loop never has to pause for `refusals`, and may do so once a call has been stopped or refused.

*Hooks* change behaviour. Each topic has any number of subscribers.

| topic | its occasion |
|---|---|
| `before_plan`, `after_plan` | each call of the planner; `after_plan` is optional for an empty plan |
| `before_step`, `after_step` | each step; `after_step` is optional if a call failed or was stopped |
| `before_tool_call` | each call, before it is requested. It may edit the arguments, abort the call with a reason, or ask for review |
| `after_tool_call` | each result; optional for an error |
| `on_error` | each abort; optional for other errors |
| `on_pause`, `on_budget_exceeded` | each pause; each pause for the budget. Optional when a `resume` only pauses again |
| `on_complete` | the move to DONE; optional for `close` |

Whether a hook fires just before or just after its transition is free. A `before_` hook may fire
again if control went back to the caller before its work began. A judge may infer a PLANNING,
EXECUTING or REFLECTING that it could not see; never an IDLE, AWAITING_TOOL or DONE.

*Events* only describe behaviour: `session.start`, `plan.draft`, `plan.commit`, `step.start`,
`step.end`, `tool.call`, `tool.result`, `tool.error`, `budget.warn`, `session.pause`,
`session.resume` (with the new limits or the decision) and `session.complete`. Their payloads are
free, and so are events of other types.

The *session budget* limits turns, tool calls and wall-clock time; a limit is *reached* when that
much has been used. An *extension* adds to the limits, and a *bare* `resume` has none. The clock
runs in AWAITING_TOOL: a late result is accepted and logged, and then the loop pauses if work
remains. Whether the clock runs during a pause is free, and so is whether a call that was aborted or
reviewed counts as a tool call.
"""  # noqa: E501 (a row of a table cannot be wrapped)

FEATURES = {
    "replay": "a session can be rebuilt from its event log, which it keeps, and go on",
    "close": "the caller can close a session",
    "step-ids": "a result names the step or call that it answers",
    "replan": "the loop can go back to PLANNING",
    "review": "a hook can ask for a call to be reviewed",
    "batches": "a step can carry several calls",
    "result-values": "`after_tool_call` is told the result's value",
    "every-state": "the loop reports each change of state, so that none is inferred",
    **_faults.FEATURES,
}

AT_MOST_ONCE = Rule(
    "loop.at-most-once",
    MUST,
    "A planned call is requested at most once, whatever the caller sends.",
    harm=Harm.TWICE,
    why="The caller runs what it is asked to run. A call requested twice is paid twice.",
    fix="Record that a call is requested before returning it, and never move the cursor back.",
    note="A call that the caller handed back unrun, as `budget_exceeded`, may be requested again. "
    "Answering a repeated result with the request that is still open is no new request.",
    since="1.1",
    invariant=True,
)
RUNS_ONLY_IF_ALLOWED = Rule(
    "loop.runs-only-if-allowed",
    MUST,
    "A call is never requested after a hook aborted it, crashed on it, or asked for a review that "
    "nobody granted for that very call.",
    harm=Harm.FORBIDDEN,
    why="`before_tool_call` is where a policy says no, and a hook that failed has not said yes.",
    fix="Request a call only when its hooks have all returned, or its own review was approved.",
    note="A call on which a hook crashed may be requested if the hook is asked again and lets it "
    "pass. A decision covers the calls that its pause named, or all under review if it named none.",
    since="1.1",
    invariant=True,
)
LEGAL_TRANSITIONS = Rule(
    "loop.legal-transitions",
    MUST,
    "Every state change is in the table. DONE is final.",
    harm=Harm.WRONG_RECORD,
    why="Every other promise is stated in terms of states. A session that leaves DONE acts after "
    "its caller has stopped watching.",
    fix="Change the state in one function, which looks the move up in the table.",
    note="A move needs its cause: a pause needs its reason, and only the caller's input leads out "
    "of IDLE. Without the feature `every-state`, only the states seen at hooks and returns are "
    "judged; with it, every step must pass through EXECUTING.",
)
REJECTS_ILLEGAL_INPUT = Rule(
    "loop.rejects-illegal-input",
    MUST,
    "`run` on a session that is under way or done, or a tool result that nobody awaits, is "
    "rejected and changes nothing.",
    harm=Harm.TWICE,
    why="A paused session is IDLE too. `run` on it starts the plan over, and pays again.",
    fix="Tell a fresh IDLE from a paused one, and check the input before touching anything.",
    note="A rejection may fire `on_error`, and log events of the loop's own types.",
)
FOLLOWS_PLAN = Rule(
    "loop.follows-plan",
    MUST,
    "Steps run once each, in the plan's order; an empty plan ends in DONE, and so does a finished "
    "one unless REFLECTING chooses to replan.",
    harm=Harm.TWICE,
    why="A step that is repeated or left out is a payment made twice or not at all.",
    fix="Keep one cursor into the plan, and move it in one place, when a step has ended.",
    note="REFLECTING may replan after any step, and may end the session after a tool's error. The "
    "calls of a batch may be requested in any order, together or a few at a time.",
)
DETERMINISTIC = Rule(
    "loop.deterministic",
    MUST,
    "The same inputs give the same states and events, timestamps aside.",
    harm=Harm.WRONG_RECORD,
    why="An incident that cannot be reproduced from its inputs cannot be explained.",
    fix="Number steps and calls by position. Take any random id as an input.",
)
REPLAYS = Rule(
    "loop.replays",
    MUST,
    "The event log alone rebuilds the session's state, calling no planner, hook or tool.",
    harm=Harm.TWICE,
    why="After a crash the log is all that is left. What it lacks is done again.",
    fix="Change the session only by applying an event, and replay through the same function.",
    needs=("replay",),
    note="The state includes the place in the plan and what has been spent, so the rebuilt "
    "session is run on to its end. Time since the last event may be forgotten.",
)
PULL_POINTS_RETURN = Rule(
    "loop.pull-points-return",
    MUST,
    "Control comes back by return, and `resume` goes on from there.",
    harm=Harm.STUCK,
    why="An exception unwinds the loop, and the place in the plan goes with it.",
    fix="Return a pull request for a tool call, a spent budget and a tool's error alike.",
)
TOOLS_PULL_IN_AWAITING = Rule(
    "loop.tools-pull-in-awaiting",
    MUST,
    "A tool is requested in AWAITING_TOOL and in no other state.",
    harm=Harm.WRONG_RECORD,
    why="The state is how a caller that comes back later knows that a call may have run.",
    fix="Enter AWAITING_TOOL before returning the request, and return nothing else from it.",
)
ABORT_SKIPS_TOOL = Rule(
    "loop.abort-skips-tool",
    MUST,
    "`HookAbort` in `before_tool_call` skips the call, fires `on_error` with the reason, enters "
    "REFLECTING, and the session goes on; the hook stays registered and the budget is not reset.",
    harm=Harm.FORBIDDEN,
    why="This hook is where a policy says no. One refusal must neither end the session nor "
    "disarm the policy.",
    fix="Catch the abort around the hooks alone, and treat it as the call's failed result.",
    note="In a batch only that call is skipped, and REFLECTING may wait for the others' results.",
)
HOOKS_CAN_CHANGE = Rule(
    "loop.hooks-can-change",
    MUST,
    "A hook's edit of a call's arguments is what gets requested.",
    harm=Harm.BAD_ARGUMENTS,
    why="A hook that caps an amount protects nothing if the planner's amount is sent.",
    fix="Build the pull request after the hooks have run, from what they left.",
)
EVENTS_APPEND_ONLY = Rule(
    "loop.events-append-only",
    MUST,
    "An event, once logged, is never changed or removed, whatever hooks or callers do to their "
    "own values.",
    harm=Harm.WRONG_RECORD,
    why="A log that shares a dictionary with its caller says whatever was last written there.",
    fix="Copy a payload deeply, or serialise it, as it is logged.",
)
BUDGET_PAUSES = Rule(
    "loop.budget-pauses",
    MUST,
    "When work remains that a limit forbids, the loop moves to IDLE, not DONE, fires "
    "`on_budget_exceeded` once, and returns a `budget_exceeded` pull request. It never pauses so "
    "before a limit is reached.",
    harm=Harm.LOST_WORK,
    why="A session that ends at its limit looks finished with half of its work undone, and can "
    "only be started over.",
    fix="Pause in IDLE, keep the place in the plan, and let the caller extend or close.",
    note="A batch that does not fit may be held back whole, or run as far as it fits.",
)
BUDGET_NEVER_OVERSPENT = Rule(
    "loop.budget-never-overspent",
    MUST,
    "No step or tool call starts beyond its limit or after the deadline. A bare `resume` that "
    "renews the allowance breaks only `loop.resume-needs-extension`.",
    harm=Harm.OVER_LIMIT,
    why="The budget is the operator's bound on the damage that one session can do.",
    fix="Check each limit just before the work that it pays for, with `used >= limit`.",
    note="At the very moment of the deadline, both starting and pausing are legal.",
)
PAUSE_RESUMES = Rule(
    "loop.pause-resumes",
    MUST,
    "Extended and resumed, the session loses no step or result, and requests no call twice.",
    harm=Harm.TWICE,
    why="A pause falls between a result and the next step, just where a cursor slips.",
    fix="Record the result before looking at the budget, and resume in the state that paused.",
    note="A result counts as kept if `after_tool_call` or the event log tells of it.",
)
PAUSE_CLOSES = Rule(
    "loop.pause-closes",
    MUST,
    "A paused session can be closed, into DONE.",
    harm=Harm.STUCK,
    why="A caller that will not extend the budget needs a way to end the session.",
    fix="Let `close` move to DONE directly, without running what is left.",
    needs=("close",),
    note="In any other state `close` may be rejected. In DONE, `close` and `resume` do nothing.",
)
RESUME_NEEDS_EXTENSION = Rule(
    "loop.resume-needs-extension",
    SHOULD,
    "Counters survive a pause: `resume` without more budget pauses again.",
    harm=Harm.OVER_LIMIT,
    why="A caller that resumes every pause, as a retry wrapper does, otherwise has no limit.",
    fix="Keep the counters for the whole session. Only an explicit extension raises a limit.",
)
EXACT_BUDGET_COMPLETES = Rule(
    "loop.exact-budget-completes",
    SHOULD,
    "A plan that needs exactly its budget finishes without a pause.",
    harm=Harm.GIVES_UP,
    why="Otherwise finished work waits for an extension that it will never use.",
    fix="Check a limit before the work that it forbids, not after each step.",
)
HOOK_ORDER = Rule(
    "loop.hook-order",
    SHOULD,
    "Subscribers fire in registration order, once for each occasion, each `before_` ahead of its "
    "`after_`.",
    harm=Harm.OTHER,
    why="A guard registered after an editing hook must see the edit.",
    fix="Keep a list for each topic, and fire each topic from one place.",
    note="The subscribers after one that raises may be left out. Those after one that asks for "
    "review may be left out too, or fire once the caller has decided.",
)
EVENTS_PAIRED = Rule(
    "loop.events-paired",
    SHOULD,
    "One `session.start`, at most one `session.complete`; every finished step has its `step.end`, "
    "after its one `tool.result` or `tool.error`.",
    harm=Harm.WRONG_RECORD,
    why="Whoever reads the log takes a step with no end for one that is still running.",
    fix="End every step through one function, failed and aborted ones too.",
    note="A batch has one such event for each call. For a call that was stopped it is optional. "
    "No other event is required, and `tool.call` may be logged more than once for a call.",
)
RESULT_MATCHES_STEP = Rule(
    "loop.result-matches-step",
    SHOULD,
    "A repeated or late result is never credited to another step.",
    harm=Harm.WRONG_OUTCOME,
    why="A queue that delivers twice marks the next payment as made before it has run.",
    fix="Put an id in each request, and take only a result that names the open one.",
    needs=("step-ids",),
    note="The repeat may be rejected, or ignored by handing back the open request again.",
)
CRASH_CONTAINED = Rule(
    "loop.crash-contained",
    SHOULD,
    "A hook or planner that raises loses no result and leaves the session usable; in "
    "`before_tool_call` it blocks the call.",
    harm=Harm.STUCK,
    why="A logging hook that fails after a write must not cause a second write, and a guard that "
    "fails has approved nothing.",
    fix="Record the result first, catch around each hook, and pause with the reason `error`.",
    note="The loop may pause or go on, but does not pass the exception on. A blocked call may be "
    "requested after all if the hook is asked again and lets it pass.",
)
REPLANS = Rule(
    "loop.replans",
    SHOULD,
    "A `schema` or `not_found` error leads back to PLANNING.",
    harm=Harm.BAD_ARGUMENTS,
    why="The plan was built on a call that cannot work, and its later steps assume that it did.",
    fix="In REFLECTING, look at the kind of the error before taking the next step.",
    needs=("replan",),
    note="The rest of that call's batch may run first, or be dropped.",
)
REVIEW_PAUSES = Rule(
    "loop.review-pauses",
    SHOULD,
    "A hook can pause the session for review before a call, which then runs or not as the caller "
    "decides.",
    harm=Harm.FORBIDDEN,
    why="Some calls need a person's yes, and a no must hold.",
    fix="Pause with the call kept, and have `resume` take the decision.",
    needs=("review",),
    note="Hooks may fire again after an approval. If the hook that asked for the review then asks "
    "again, about the same arguments, the approval stands: a hook that always asks must not hold "
    "the call for ever. If your hooks are told of approvals, have the adapter drop that request. "
    "The suite sends no `resume` without a decision while a review is open. A loop may reject one "
    "or pause again, but may not request the call.",
)
RESULT_DELIVERED = Rule(
    "loop.result-delivered",
    SHOULD,
    "`after_tool_call` is told the value that the caller gave for that call.",
    harm=Harm.WRONG_OUTCOME,
    why="A loop that loses a result, or swaps two in a batch, goes on as if the tool had said "
    "something else.",
    fix="Keep each value with its call's id, in the log too, and hand it on unchanged.",
    needs=("result-values",),
)
LONG_PLANS = Rule(
    "loop.long-plans",
    SHOULD,
    "A plan of 5,000 steps completes.",
    harm=Harm.STUCK,
    why="A loop in which each step calls the next overflows the stack in mid-session.",
    fix="Drive the steps from a `while` loop.",
)
STEADY_CLOCK = Rule(
    "loop.steady-clock",
    SHOULD,
    "A step of the wall clock neither spends nor renews the time limit.",
    why="NTP steps the clock, and a session then stops early or runs on for hours.",
    fix="Measure spans with `time.monotonic` or the event loop's clock, not `time.time`.",
    needs=("environment",),
    note="Whatever fails only while the wall clock steps is reported here. It does not "
    "step where a session is rebuilt, since a log has no other clock.",
    since="1.1",
)
INSTANCES_ISOLATED = Rule(
    "loop.instances-isolated",
    SHOULD,
    "Two sessions in one process share no plan, hook, log or count.",
    why="One user's session requests another's calls, or spends another's budget.",
    fix="Keep state on the instance: not in a class attribute, a default argument or a module.",
    needs=("environment",),
    note="Whatever fails only while a second one is at work is reported here.",
    since="1.1",
)

RULES = rules_in(globals())
