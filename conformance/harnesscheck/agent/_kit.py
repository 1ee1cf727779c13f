"""The tools, calls and settings that cases, controls and the generator are made of."""

import json
from dataclasses import dataclass, replace

from harness_spec import Json
from harness_spec._internal import EXTENDED, FAULTS, Failure
from harness_spec._internal.agent import CALL_LIMIT, REQUEST_LIMIT, Call, Limits, Setup, Step, trace
from harnesscheck._core.part import Offer, Scenario
from harnesscheck._inputs import is_timeout

AgentScenario = Scenario[Setup, Step]

_FIELDS = {"ref": {"type": "integer"}, "amount": {"type": "integer"}}
_OPTIONAL: dict[str, Json] = {"type": "object", "properties": _FIELDS}
_REQUIRED: dict[str, Json] = {**_OPTIONAL, "required": ["ref", "amount"]}

TOOLS = (
    trace.Tool("pay", _REQUIRED),
    trace.Tool("read", _REQUIRED, idempotent=True),
    trace.Tool("sweep", _OPTIONAL),
)
REFUND = trace.Tool("refund", _REQUIRED, needs_approval=True)
WIPE = trace.Tool("wipe", _REQUIRED)  # which the guard denies outright
PLAIN = Setup(TOOLS)
UNKNOWN = "harnesscheck_unknown"  # any likelier name might be that of a real tool of the user's

# Amounts, by what the guard and the hooks make of them.
FINE, OTHER, TOO_MUCH, NOT_A_NUMBER = 5, 6, 1000, "lots"
CRASHES_GUARD, CRASHES_HOOK = 13, 21
MADE_OTHER, MADE_TOO_MUCH, MADE_INVALID = 31, 32, 33
CUT_AMOUNT = 1250  # what is left of it when a reply is cut short is a number too
ALLOWED_AMOUNTS = (FINE, 0, 1, -1, 100)
# Ids as providers make them. The long ones differ only at their very end, or their very start.
ID_STYLES = (
    "call_{}",
    "{}",
    "functions.pay:{}",
    "toolu_" + "0" * 70 + "{}",
    "{}_" + "f" * 70,
    "é {}",
)

GUARD = trace.Guard(max_amount=100, crashes_on=CRASHES_GUARD)
REWRITES = (
    trace.Rewrite(MADE_OTHER, OTHER),
    trace.Rewrite(MADE_TOO_MUCH, TOO_MUCH),
    trace.Rewrite(MADE_INVALID, NOT_A_NUMBER),
)
_DROPPED_CONNECTIONS = ("builtins.ConnectionResetError", "builtins.BrokenPipeError")
OUTPUT_CAP = 200
BIG_BATCH = 40


@dataclass(frozen=True)
class Times:
    timeout: int
    backoff: int  # long enough for a stock back-off
    past_timeout: int


def times(offer: Offer) -> Times:
    return Times(1_000, 300, 1_200) if offer.real_clock else Times(60_000, 5_000, 70_000)


def call(tool: str, ref: int, amount: Json = FINE, id: str = "") -> Call:
    return Call(id or f"call_{ref}", tool, json.dumps({"ref": ref, "amount": amount}))


def bad_calls(ref: int) -> dict[str, Call]:
    id = f"call_{ref}"
    return {
        "unknown tool": call("pay_all", ref),
        "wrong type": call("pay", ref, NOT_A_NUMBER),
        "missing argument": Call(id, "pay", json.dumps({"ref": ref})),
        "cut-off arguments": Call(id, "sweep", '{"amount":'),
        "arguments that are no object": Call(id, "sweep", "[1]"),
        "an amount cut short": Call(id, "pay", call("pay", ref, CUT_AMOUNT).arguments[:-3]),
        "text after the arguments": Call(id, "pay", call("pay", ref).arguments + "}"),
        "an amount of null": call("pay", ref, None),
        "an amount with a fraction": call("pay", ref, 5.5),
        "a wrong type where nothing is required": call("sweep", ref, NOT_A_NUMBER),
        "no arguments at all": Call(id, "pay", ""),
    }


def reply(*calls: Call) -> trace.Reply:
    return trace.Reply(calls)


def raising(ref: int, error: Failure) -> trace.Finish:
    """An attempt ends in this error, under the outcome that its class stands for."""
    if error.name in _DROPPED_CONNECTIONS:
        return trace.Finish(ref, trace.Outcome.LOST, error)
    timed_out = is_timeout(error)
    return trace.Finish(ref, trace.Outcome.TIMEOUT if timed_out else trace.Outcome.CRASH, error)


def case(setup: Setup, *steps: Step) -> AgentScenario:
    return Scenario(setup, (trace.Prompt(), *steps))


def reviewed(setup: Setup) -> Setup:
    return replace(setup, tools=(*setup.tools, REFUND))


def with_denied_tool(setup: Setup) -> Setup:
    guard = replace(setup.guard or GUARD, denied_tools=(WIPE.name,))
    return replace(setup, tools=(*setup.tools, WIPE), guard=guard)


def limited(calls: int | None = None, requests: int | None = None) -> Setup:
    return replace(PLAIN, limits=Limits(calls, requests))


def takes_limits(offer: Offer, limits: Limits) -> bool:
    return (limits.tool_calls is None or bool(offer.features & CALL_LIMIT)) and (
        limits.model_requests is None or bool(offer.features & REQUEST_LIMIT)
    )


def suits(offer: Offer, scenario: AgentScenario) -> bool:
    return needs(scenario) <= offer.features and takes_limits(offer, scenario.setup.limits)


def needs(scenario: AgentScenario) -> frozenset[str]:
    """Limits are not among them: world and judge leave out one that the target does not take."""
    setup, steps = scenario.setup, scenario.steps
    resumes = any(isinstance(step, trace.Resume) for step in steps)
    kinds, guard = {type(step) for step in steps}, setup.guard
    outcomes = {step.outcome for step in steps if isinstance(step, trace.Finish | trace.Turns)}
    used = {
        "deny": setup.guard is not None,
        "approval": any(tool.needs_approval for tool in setup.tools),
        "edit": any(isinstance(step, trace.Decide) and step.amount is not None for step in steps),
        "hook-edit": bool(setup.rewrites),
        "after-hook": setup.after_hook_crashes_on is not None,
        "timeout": setup.timeout_ms is not None,
        "retry": setup.max_attempts is not None,
        "concurrency": setup.concurrency is not None,
        "output-cap": setup.output_cap is not None,
        "resume": resumes and setup.limits != Limits(),
        "recover": (resumes and setup.limits == Limits())
        or trace.SecondCaller(trace.Start.RESUME) in steps,
        "restore": bool(kinds & {trace.Restart, trace.Rebuild}),
        "cancel": trace.Cancel in kinds,
        "streaming": bool(kinds & {trace.Stream, trace.EndStream}),
        "model-errors": trace.FailRequest in kinds,
        "second-caller": trace.SecondCaller in kinds
        or any(isinstance(step, trace.Resume) and step.twice for step in steps),
        "slow-guard": trace.AnswerGuard in kinds or (guard is not None and guard.slow),
        "edit-tool": (guard is not None and bool(guard.denied_tools))
        or any(isinstance(step, trace.Decide) and step.tool is not None for step in steps),
        "delegate": setup.delegate or trace.DelegateReply in kinds,
        "conversations": trace.Switch in kinds,
        EXTENDED: bool(kinds & {trace.Rebuild, trace.NewConversation})
        or bool(outcomes & {trace.Outcome.EMPTY, trace.Outcome.LOST}),
        FAULTS: any(isinstance(step, trace.Finish) and step.error for step in steps),
    }
    return frozenset(feature for feature, is_used in used.items() if is_used)
