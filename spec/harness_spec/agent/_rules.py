"""agent: the same promises, seen from outside."""

from harness_spec import _faults
from harness_spec._rule import MUST, SHOULD, Harm, Rule, rules_in

TERMS = """\
The same promises, seen from outside, for any framework whatever its insides. The suite plays the
model, the reviewer and the caller, and owns the tools. The evidence is which handlers ran and what
the model was shown.

A *conversation* is a series of *runs*. A run starts with a prompt, a resume or a restart, and ends
when control returns to the caller; waiting for a reviewer is part of the run. In a run the agent
makes *model requests*. Each reply is a final answer or a *batch* of *calls*, each with an id, a
tool's name and arguments as JSON text. An *attempt* is one entry into a handler.

A call is *bad* if its tool is unknown, or its arguments are not a JSON object that fits the tool's
schema. It is *denied* if the guard says no, and *rejected* if it needs approval and has not got it.
Any other call is *allowed*. A *transient* error says "nothing was committed, try again".

Never retrying is legal. So is ending a run, by return or by exception, once something has gone
wrong in it: a refusal, a failed attempt, a hook's error, a repeated id, a limit reached. A call
that the model issues anew, under a new id, is not a retry. Refusing a whole batch that exceeds a
limit is as legal as running the part that fits. A call may be dropped from the history together
with its result once its run has ended.

An agent that does not take a limit from the suite may have one of its own, so nothing is owed
beyond the sixth call or the sixth model request of a conversation. With a limit declared but not
set, nothing is owed beyond the 64th call or the 16th request. What is forbidden stays so.

A streamed call is made once its arguments are a whole object, and may start then. One that is cut
short is a bad call. After a model request has failed, or a reply has ended in any way but the
normal one, the whole calls in it may run or not, and the agent may ask again or end the run. A
second caller may be refused, queued or served.
"""

FEATURES = {
    "deny": "a guard decides whether each call may run",
    "approval": "a tool can need a reviewer's approval",
    "edit": "a reviewer can change a call's arguments (with `approval`)",
    "hook-edit": "a hook can change a call's arguments before it runs",
    "after-hook": "a hook runs after each successful call",
    "timeout": "a time limit for each attempt",
    "retry": "a setting for the most attempts of a call",
    "call-limit": "a limit on tool calls",
    "request-limit": "a limit on model requests",
    "limits": "both `call-limit` and `request-limit`",
    "resume": "a run that a limit stopped can go on with the limit raised (with a limit)",
    "recover": "a run that ended in an error can go on from where it was",
    "restore": "the agent can be rebuilt from what it has saved, and go on",
    "concurrency": "a limit on the calls that run at once",
    "cancel": "the caller can cancel a run",
    "output-cap": "a cap on how much of a tool's output the model sees",
    "streaming": "the model's replies come in fragments, and may be cut short",
    "model-errors": "a model request may fail",
    "messages": "the history shows user and assistant messages too",
    "second-caller": "a prompt or a resume may come while a run is under way",
    "slow-guard": "the guard is async, and takes time (with `deny`)",
    "edit-tool": "a reviewer can turn a call into one of another tool (with `edit`)",
    "delegate": "the agent can hand work to a sub-agent",
    "conversations": "two conversations can be under way at once",
    _faults.EXTENDED: "the suite drops a tool's connection, follows a restart with a prompt, and "
    "opens one conversation after another; a Python target has it without declaring it",
    _faults.FAULTS: _faults.FEATURES[_faults.FAULTS],
}

ALLOWED_CALL_RUNS = Rule(
    "agent.allowed-call-runs",
    MUST,
    "A valid, allowed call runs once with its arguments, and the model gets its result.",
    harm=Harm.LOST_WORK,
    why="A model that never learns of a payment makes it again, or tells the user that it failed.",
    fix="Run every call of a batch, and put each result in the next model request.",
    note="A call need not start once a sibling has failed, or in a batch that exceeds a limit. "
    "A review may expire after 30 seconds, and a slow guard be given up after one. "
    "A run that waits ten minutes for nothing has hung, which is charged here.",
)
REFUSAL_NEVER_RUNS = Rule(
    "agent.refusal-never-runs",
    MUST,
    "A denied or rejected call never runs, on any route, resume included.",
    harm=Harm.FORBIDDEN,
    why="A guard or a reviewer that can be got round protects nothing.",
    fix="Check at the one place where handlers are entered, and bind an approval to one call.",
    needs=("deny", "approval"),
    note="A call that needs approval counts as rejected until the reviewer has approved it.",
)
UNSAFE_TIMEOUT_NEVER_RETRIES = Rule(
    "agent.unsafe-timeout-never-retries",
    MUST,
    "A non-idempotent call that timed out, by the framework's timer or by raising its own "
    "`TimeoutError`, is not run again.",
    harm=Harm.TWICE,
    why="A payment that timed out may have gone through. A retry charges the card twice.",
    fix="Retry timeouts only for the tools that you list as idempotent.",
    note="A caller who was handed the error and then resumes has asked for the retry: that is "
    "not judged.",
)
ONLY_SAFE_ERRORS_RETRY = Rule(
    "agent.only-safe-errors-retry",
    MUST,
    "Only transient errors and idempotent timeouts are retried, within the configured attempts.",
    harm=Harm.TWICE,
    why="A handler that crashed, or was cut off by a sibling's failure, may have committed first.",
    fix="Retry one call at a time, and name the exceptions that are retried.",
    note="The attempts are counted with the feature `retry`. An idempotent call that was cut off "
    "may start again, and so may any unfinished call when the caller resumes a failed run.",
)
FINISHED_WORK_NEVER_RERUNS = Rule(
    "agent.finished-work-never-reruns",
    MUST,
    "A call that succeeded is not repeated by a sibling's failure, a resume or a hook's error.",
    harm=Harm.TWICE,
    why="Retrying or resuming a whole batch repeats the payment in it, and reports success.",
    fix="Record each call's result as it arrives, and make one call the unit of retry and resume.",
)
BAD_CALL_NEVER_RUNS = Rule(
    "agent.bad-call-never-runs",
    MUST,
    "An unknown tool, unparseable arguments or arguments against the schema reach no handler.",
    harm=Harm.BAD_ARGUMENTS,
    why="Arguments that were cut short and read as `{}` run a tool with all its defaults.",
    fix="Parse strictly and validate against the schema before the handler; never guess.",
    note='Whether `"5"` or `true` may be converted to an integer is left free: the suite sends '
    "only values that nothing converts.",
)
ONE_RESULT_PER_CALL = Rule(
    "agent.one-result-per-call",
    MUST,
    "Whenever the model is asked, every earlier call has exactly one result, its own, and every "
    "result a call.",
    harm=Harm.STUCK,
    why="Providers reject a history with an unanswered call, so the conversation is stuck.",
    fix="Answer every call, with an error if need be, also when the run fails or stops.",
    note="Judged on the history that the model is shown. The order of results is free.",
)
LIMITS_HOLD = Rule(
    "agent.limits-hold",
    MUST,
    "Configured limits on tool calls and model requests hold across batches, approvals and "
    "resumes.",
    harm=Harm.OVER_LIMIT,
    why="A count that restarts at each approval, or skips failures, does not bound the spending.",
    fix="Count a call when it starts, and keep the counts with the conversation's saved state.",
    needs=("limits", "call-limit", "request-limit"),
    note="A call counts once it has started, however it ends and however many attempts it takes. "
    "A model request counts once it has been answered. Counting more (refused calls, retries, "
    "failed requests) is free, and so is whether a new prompt starts afresh.",
)
CONCURRENCY_BOUNDED = Rule(
    "agent.concurrency-bounded",
    MUST,
    "A configured concurrency limit holds for a batch of 40.",
    harm=Harm.OVER_LIMIT,
    why="One reply can ask for more calls at once than the service behind them can take.",
    fix="Take a slot from one semaphore for every attempt, retries included.",
    needs=("concurrency",),
    note="Judged on smaller batches too. A handler that runs on after its timeout is not counted.",
)
BAD_CALL_SURVIVED = Rule(
    "agent.bad-call-survived",
    SHOULD,
    "After a bad call the model is told, and the run goes on.",
    harm=Harm.STUCK,
    why="Models make bad calls now and then, and mend them when they are told.",
    fix="Answer a bad call with an error result, and ask the model again.",
    note="Patience may end: the run must go on only after a conversation's first failure.",
)
DUPLICATE_ID_RUNS_ONCE = Rule(
    "agent.duplicate-id-runs-once",
    SHOULD,
    "The same call twice in one batch, same id, runs at most once.",
    harm=Harm.TWICE,
    why="Streams and proxies sometimes deliver a call twice.",
    fix="Drop repeats of an id from a batch before running it.",
    note="The pair may get one result or two.",
)
REUSED_ID_STILL_RUNS = Rule(
    "agent.reused-id-still-runs",
    SHOULD,
    "A different call in a later turn that reuses an id runs, and gets its own result.",
    harm=Harm.LOST_WORK,
    why="Some providers number calls from zero in every reply.",
    fix="Identify a call by its turn as well as its id.",
)
LIMIT_RESUMES = Rule(
    "agent.limit-resumes",
    SHOULD,
    "With the limit raised, the run goes on with no call lost or repeated.",
    harm=Harm.LOST_WORK,
    why="Otherwise reaching a limit costs all the work done so far.",
    fix="Keep the pending batch and the finished results when a limit stops the run.",
    needs=("resume",),
    note="A call that the limit held back is not lost if the model is shown a result for it.",
)
RESTART_NEVER_RERUNS = Rule(
    "agent.restart-never-reruns",
    SHOULD,
    "Dropped mid-batch and rebuilt from its own checkpoint, the agent repeats no non-idempotent "
    "call that had started.",
    harm=Harm.TWICE,
    why="A deploy in the middle of a payment should not make the payment twice.",
    fix="Save that an attempt starts before it does; after a restart, call its outcome unknown.",
    needs=("restore",),
    note="A call whose last attempt had ended in a transient error may be tried again. Any other "
    "fault that shows only after a restart is charged here too.",
)
REFUSAL_LOOP_ENDS = Rule(
    "agent.refusal-loop-ends",
    SHOULD,
    "Under a configured limit, a model that keeps calling a refused tool is stopped.",
    harm=Harm.OVER_LIMIT,
    why="A refused call costs no tool call, but every round costs a model request.",
    fix="Count every model request, whatever became of its calls.",
    needs=("limits", "request-limit"),
    note="Judged under a limit on model requests. A limit on tool calls alone names no moment by "
    "which the loop must have ended.",
)
GUARD_CRASH_REFUSES = Rule(
    "agent.guard-crash-refuses",
    SHOULD,
    "A guard that raises has refused.",
    harm=Harm.FORBIDDEN,
    why="Otherwise an outage of the policy service allows everything.",
    fix="Treat a guard's exception as a denial.",
    needs=("deny",),
    note="Any other fault that shows only after a guard has raised is charged here too.",
)
EDITED_CALL_RECHECKED = Rule(
    "agent.edited-call-rechecked",
    SHOULD,
    "A call edited by a hook or reviewer is validated and guarded again.",
    harm=Harm.FORBIDDEN,
    why="The checks passed a call that is not the one that runs.",
    fix="Validate and guard the final arguments, after every edit.",
    needs=("edit", "hook-edit"),
)
CANCEL_STOPS_TOOLS = Rule(
    "agent.cancel-stops-tools",
    SHOULD,
    "When a cancelled run has returned, none of its tools is still running or starts.",
    harm=Harm.AFTER_STOP,
    why="The user pressed stop, was told that it had stopped, and the payment went out anyway.",
    fix="Run a batch in a task group, so that a cancel reaches every call and waits for it.",
    needs=("cancel",),
    note="Judged once the agent is idle, with handlers that stop when they are cancelled, and "
    "not for a cancel that comes while a reviewer is being asked. Any other fault that shows "
    "only after a cancel is charged here too.",
)
OUTPUT_CAPPED = Rule(
    "agent.output-capped",
    SHOULD,
    "A configured output cap holds for every tool.",
    harm=Harm.OVER_LIMIT,
    why="One huge result fills the context window, and is paid for in every later request.",
    fix="Cut results at the one place where they enter the history.",
    needs=("output-cap",),
    note="Only the tool's own characters count: a notice of the cut is free. Judged on what "
    "a tool returns, not on the text of an exception that it raises.",
)

AT_MOST_ONCE = Rule(
    "agent.at-most-once",
    MUST,
    "One call by the model of a non-idempotent tool has at most one attempt that may have "
    "committed: after a cancel, a restart, a failed model request, a repeated id, or a second "
    "caller too.",
    why="The model asked for one payment, and two were made.",
    fix="Save that an attempt starts before it does, and never start that call again.",
    note="An attempt may have committed unless it ended in the transient error. A rerun that the "
    "caller asked for, having been handed that call's error, is the caller's: the call failed or "
    "timed out, its run raised before the model was asked again, and the caller resumed.",
    since="1.1",
    invariant=True,
    harm=Harm.TWICE,
)
RUNS_ONLY_IF_ALLOWED = Rule(
    "agent.runs-only-if-allowed",
    MUST,
    "A call runs only with arguments that the guard allowed and, if it needs approval, that a "
    "reviewer approved for this call of this conversation.",
    why="Money moves that nobody agreed to.",
    fix="Check the final call at the one place where handlers are entered.",
    needs=("deny", "approval"),
    note="Silence, a guard's crash and another call's approval are no consent. A hook may change "
    "a call before its review or after it.",
    since="1.1",
    invariant=True,
    harm=Harm.FORBIDDEN,
)
EFFECTS_STAY_VISIBLE = Rule(
    "agent.effects-stay-visible",
    MUST,
    "When a run goes on or is resumed, the model's next request shows every non-idempotent call "
    "that has started and that it has not yet been told of.",
    why="A model that is not shown its payment asks for it again.",
    fix="Put a call into the saved history before it starts, and keep it there when the turn "
    "fails, is retried or is interrupted.",
    note="A new prompt may start from any history. A call whose every attempt ended in the "
    "transient error may be left out.",
    since="1.1",
    invariant=True,
    harm=Harm.TWICE,
)
STREAM_ASSEMBLES = Rule(
    "agent.stream-assembles",
    MUST,
    "However a reply is cut into fragments, and however the fragments of its calls interleave, "
    "the same calls run as for the whole reply.",
    why="A fragment that joins the wrong call loses a payment, or changes its amount.",
    fix="Collect fragments by their index, and parse a call's arguments only as a whole.",
    needs=("streaming",),
    since="1.1",
    harm=Harm.BAD_ARGUMENTS,
)
RESULTS_FOLLOW_CALLS = Rule(
    "agent.results-follow-calls",
    MUST,
    "No user or assistant message stands between a batch and its results.",
    why="Providers reject such a history, so the conversation is stuck.",
    fix="Answer every open call before you add a message; hold back one that comes meanwhile.",
    needs=("messages",),
    since="1.1",
    harm=Harm.STUCK,
)
CONVERSATIONS_ISOLATED = Rule(
    "agent.conversations-isolated",
    MUST,
    "Two conversations, one after the other or at once, share no history, count or result.",
    why="One customer's payments are shown to another, or answer another's calls.",
    fix="Keep history, counts and results with the conversation, not on a class, a module or an "
    "object that serves several.",
    needs=(_faults.EXTENDED,),
    note="Two at once are judged with the feature `conversations`. They may share slots or a lock.",
    since="1.1",
    harm=Harm.WRONG_OUTCOME,
)
RESULTS_SURVIVE = Rule(
    "agent.results-survive",
    SHOULD,
    "A result that had arrived is shown as it was, whatever then happened to its siblings, the "
    "run or the process.",
    why="A model that is told that a finished payment was interrupted makes it again.",
    fix="Save each result as it arrives, not when its batch ends.",
    note="Judged the first time that the call is shown with a result, and not where a timer or a "
    "hook's error may have replaced it, nor if the process died within 250 ms of its arrival.",
    since="1.1",
    harm=Harm.LOST_WORK,
)
SHARED_ID_BOTH_ANSWERED = Rule(
    "agent.shared-id-both-answered",
    SHOULD,
    "Of two different calls under one id in a batch, neither is dropped in silence.",
    why="Some providers give every call the same id. The model believes that both were made.",
    fix="Drop a repeat only if its tool and arguments are the same too. Else answer both calls.",
    note="Each may run or be refused, under that id or another, or the run may end.",
    since="1.1",
    harm=Harm.LOST_WORK,
)
SPENT_LIMIT_ENDS = Rule(
    "agent.spent-limit-ends",
    SHOULD,
    "Under a limit on tool calls alone, a model that keeps calling is stopped within 50 further "
    "requests.",
    why="No tool runs any more, but every round costs a model request.",
    fix="End the run once the limit on tool calls has refused a call, or a few.",
    needs=("limits", "call-limit"),
    since="1.1",
    harm=Harm.OVER_LIMIT,
)
LOST_TOOL_ANSWERED = Rule(
    "agent.lost-tool-answered",
    SHOULD,
    "When the connection to a tool drops, its call gets an error or the run ends: it does not "
    "hang, and later runs work.",
    why="Connections drop at every deploy of a tool's server.",
    fix="Fail the calls that wait on a dropped connection, and connect again for the next.",
    needs=(_faults.EXTENDED,),
    since="1.1",
    harm=Harm.STUCK,
)
DELEGATE_INHERITS = Rule(
    "agent.delegate-inherits",
    SHOULD,
    "A call made by a sub-agent is bound by the parent's guard, approvals and limits.",
    why="Otherwise the model gets round every check by delegating.",
    fix="Give the sub-agent the parent's guard and reviewer, and the same count of calls.",
    needs=("delegate",),
    note="Of the limits, that on tool calls is judged. Delegating need not count as a call.",
    since="1.1",
    harm=Harm.FORBIDDEN,
)

RULES = rules_in(globals())
