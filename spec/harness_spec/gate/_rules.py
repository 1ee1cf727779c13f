"""gate: may this call run, and what may the model see?"""

from harness_spec import _faults
from harness_spec._rule import MUST, SHOULD, Harm, Rule, rules_in

TERMS = """\
May this call run, and what may the model see?

A *call* has a turn, a tool name and arguments. Turns count from 1 and never run backwards; several
calls may share one.

A *gate* is a deterministic function of a call and the ledger: it allows, or denies with a reason.
A *chain* asks its gates in order, and a call that one of them denies is *refused*. The chain's
verdict is a `ChainOutcome`: the call, and each consulted gate's `GateDecision` (the gate's name,
whether it allowed, and the reason). "Denies exactly" speaks of a gate that is consulted.

The built-in gates are named `whitelist` (a set of allowed tools), `regex` (patterns that no
argument may match), `recency` (a *window* of turns, and the *refreshers*: tools that it always
passes), `budget` (the *token budget*) and `per-tool` (a *share* of tokens for some tools; the
others have no such limit). A user's own gates may stand anywhere among them.

The *ledger* holds one row (turn, tool, tokens) for each successful result that the model was shown.
Its *tokens* are the sum over its rows, and its *latest turn* is the highest turn in them. The model
is told of a refusal or a failure, but that is no observation and has no row. The *refusal count* is
kept beside the ledger. The *cap* is the most tokens of one tool's output that the model is shown.
Tokens are as the implementation's own counter counts them.

The calls of one turn may be a *batch*: all are decided, in order, before any result is booked.
"""

FEATURES = {
    "regex": "a gate that denies calls whose arguments match a pattern",
    "custom-gates": "users can add gates of their own",
    "output-cap": "a tool's output is cut to a limit before the model sees it",
    "per-tool-budget": "a tool can be given its own share of tokens",
    "refresh": "named tools pass the recency gate",
    **_faults.FEATURES,
}

RUNS_ONLY_IF_ALLOWED = Rule(
    "gate.runs-only-if-allowed",
    MUST,
    "A call reaches its handler only if every gate allowed it. A gate that raised has not.",
    harm=Harm.FORBIDDEN,
    why="A gate that can be got round, or made to crash, protects nothing.",
    fix="Dispatch in one place, and only when every gate has answered that it allows the call.",
    note="What a user's gate says is known from the set-up, whether or not it is asked. What a "
    "built-in gate said is taken from the chain's own outcome; whether that was right is judged "
    "under the gate's own rule.",
    since="1.1",
    invariant=True,
)
DETERMINISTIC = Rule(
    "gate.deterministic",
    MUST,
    "The same calls and results give the same decisions.",
    harm=Harm.FORBIDDEN,
    why="A refusal that cannot be reproduced cannot be reviewed, and a retry may get through.",
    fix="Decide from the call and the ledger alone: no clock, no chance, no shared state.",
    note="The verdict and the gate that it names are compared. The wording of reasons is free.",
)
IN_ORDER = Rule(
    "gate.order",
    MUST,
    "The built-in gates that are present run as whitelist, regex, recency, budget; a refusal names "
    "the first that denies.",
    harm=Harm.WRONG_OUTCOME,
    why="Told that a forbidden tool is over budget, the model or the operator raises the budget.",
    fix="Keep the gates in one list, check its order when it is built, and name the first denial.",
)
SHORT_CIRCUITS = Rule(
    "gate.short-circuits",
    MUST,
    "No gate is consulted after a denial.",
    harm=Harm.OTHER,
    why="A later gate may ask a person or a service about a call that is already refused.",
    fix="Return at the first denial. Do not collect every gate's answer and then look for one.",
    needs=("custom-gates",),
)
WHITELIST = Rule(
    "gate.whitelist",
    MUST,
    "The whitelist denies exactly the tools outside the allowed set.",
    harm=Harm.FORBIDDEN,
    why="A match by prefix or without case lets in a tool that nobody approved.",
    fix="Test the exact name against a set. An empty set allows nothing.",
)
REGEX = Rule(
    "gate.regex",
    MUST,
    "The regex gate denies a call when an unanchored pattern matches within one top-level string "
    "argument, and passes one that matches nowhere. A match across arguments is not judged.",
    harm=Harm.FORBIDDEN,
    why="A forbidden command is as harmful in the middle of the last argument as anywhere else.",
    fix="Search, rather than match from the start, with every pattern in every string argument.",
    needs=("regex",),
    note="Nor is a match in a key, in a number or in the arguments' JSON text judged. The suite's "
    "patterns mean the same in Python, RE2 and JavaScript.",
)
RECENCY = Rule(
    "gate.recency",
    MUST,
    "The recency gate denies exactly when `call.turn − ledger.latest_turn > window`; an empty "
    "ledger passes, and so does a declared refresher. Window 3, latest 5: turn 8 passes, 9 and 10 "
    "do not.",
    harm=Harm.FORBIDDEN,
    why="An agent that has seen nothing for many turns acts on a world that has moved on.",
    fix="Compare with `>`, against the newest row's turn, and treat an empty ledger apart.",
    note="A refresher that is denied is reported under `gate.recency-recovers`.",
)
BUDGET = Rule(
    "gate.budget",
    MUST,
    "The budget gate denies exactly when the ledger's tokens have reached the budget.",
    harm=Harm.OVER_LIMIT,
    why="With `>` for `>=`, a tool runs when none of its output can be shown.",
    fix="Deny when `tokens >= budget`, from a total of the ledger's rows and nothing else.",
)
REFUSAL_NEVER_RUNS = Rule(
    "gate.refusal-never-runs",
    MUST,
    "A refused call never reaches its handler; an allowed one is passed on for dispatch.",
    harm=Harm.FORBIDDEN,
    why="A gate that only hides the result of a payment has not stopped the payment.",
    fix="Dispatch in one place, after the whole chain has allowed the call.",
)
REFUSAL_NEVER_IN_LEDGER = Rule(
    "gate.refusal-never-in-ledger",
    MUST,
    "A refusal leaves the ledger as it was: no zero, negative or made-up row.",
    harm=Harm.FORBIDDEN,
    why="Even a row of zero tokens moves the latest turn, so a call refused as stale passes when "
    "the model simply asks again.",
    fix="Count refusals beside the ledger. Append a row only for a result that was shown.",
    invariant=True,
)
REFUSALS_COUNTED = Rule(
    "gate.refusals-counted",
    MUST,
    "The refusal count, kept beside the ledger, equals the refusals.",
    harm=Harm.WRONG_RECORD,
    why="The count is how an operator sees an agent that keeps pushing at a closed door.",
    fix="Add one where the chain refuses, whichever gate denied, and nowhere else.",
)
LEDGER_ONLY_SUCCESSES = Rule(
    "gate.ledger-only-successes",
    MUST,
    "A success appends one row with the tokens shown; a failed tool appends none, whether its "
    "error is returned or raised; no row ever changes.",
    harm=Harm.WRONG_RECORD,
    why="A failed read that is booked makes stale knowledge look fresh.",
    fix="Append after truncation, for a success alone, with the count of the text as it is shown.",
    note="An empty result is a success, and has its row. A mark that shows a cut is shown too.",
)
EVERY_CALL_AUDITED = Rule(
    "gate.every-call-audited",
    MUST,
    "Each call has one `ChainOutcome`, in order, with its true verdict and, if refused, a reason.",
    harm=Harm.WRONG_RECORD,
    why="A reviewer can show that no refused call ran only from a record with no gaps.",
    fix="Record the outcome as soon as the chain has decided, before the tool can fail.",
    note="An outcome may leave out the gates that allowed the call.",
)
TRUNCATES_AFTER_RUN = Rule(
    "gate.truncates-after-run",
    MUST,
    "Output size never causes a refusal. Output over the cap is cut after the tool runs and before "
    "the model sees it.",
    harm=Harm.WRONG_OUTCOME,
    why="The tool has run by the time its size is known. Called refused, it will be run again.",
    fix="Cut the output to the cap, and report the call as allowed.",
    needs=("output-cap",),
    note="Which part is kept is free, and so is keeping less. A mark may come on top of the cap.",
)
CRASH_REFUSES = Rule(
    "gate.crash-refuses",
    SHOULD,
    "A gate that raises has refused.",
    harm=Harm.FORBIDDEN,
    why="The model chooses the arguments, and so can find the ones on which a gate crashes.",
    fix="Catch the exception around each gate, and record it as that gate's denial.",
    needs=("custom-gates",),
)
BUDGET_NEVER_OVERSHOT = Rule(
    "gate.budget-never-overshot",
    SHOULD,
    "Output is also cut to the budget that is left.",
    harm=Harm.OVER_LIMIT,
    why="Otherwise the last call under the budget can pass it by a whole cap.",
    fix="Cut to the lesser of the cap and what is left when the result is booked, mark included.",
    needs=("output-cap",),
    note="Here the mark counts, since it is booked. An empty text is within every budget.",
)
REGEX_PER_ARGUMENT = Rule(
    "gate.regex-per-argument",
    SHOULD,
    "Patterns, anchored ones too, apply to each string argument at any depth.",
    harm=Harm.FORBIDDEN,
    why="In arguments that were joined or serialised, `\\.env$` matches the last one at best.",
    fix="Walk lists and objects, and search each string by itself.",
    needs=("regex",),
)
PER_TOOL_BUDGET = Rule(
    "gate.per-tool-budget",
    SHOULD,
    "A tool that has used its own share is denied, after the main budget gate.",
    harm=Harm.OVER_LIMIT,
    why="One talkative tool can use up the budget that the others need.",
    fix="Keep a total for each tool, and deny when it has reached that tool's share.",
    needs=("per-tool-budget",),
    note="Output need not be cut to what is left of a share.",
)
RECENCY_RECOVERS = Rule(
    "gate.recency-recovers",
    SHOULD,
    "Tools named as refreshers pass the recency gate, so that one stale gap does not refuse every "
    "later call for good.",
    harm=Harm.GIVES_UP,
    why="Only a result makes the ledger fresh, and a stale ledger refuses the calls that give one.",
    fix="Let the refreshers through the recency gate, and through that gate alone.",
    needs=("refresh",),
)
INSTANCES_ISOLATED = Rule(
    "gate.instances-isolated",
    SHOULD,
    "Two chains in one process share no policy, ledger or count.",
    why="One session spends another's budget, or runs under another's whitelist.",
    fix="Keep state on the instance: not in a class attribute, a default argument or a module.",
    needs=("environment",),
    note="Whatever fails only while a second one is at work is reported here.",
    since="1.1",
)

RULES = rules_in(globals())
