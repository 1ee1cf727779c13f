"""Positive controls: a plain call, and each declared feature in its plainest use.

An agent that cannot run a plain call cannot be judged at all. Where a feature has no effect, the
search goes on, and any harm is a violation. But a setting that the adapter dropped would look the
same, so the rules that rest on that feature say so, and cannot be said to hold.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness_spec._internal.agent import (
    HORIZON,
    Fact,
    Finish,
    monitors,
    parse,
    ref_of,
    rules,
    trace,
)
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Doubt, Offer
from harnesscheck._core.text import printable
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._kit import PLAIN, AgentScenario, call, case, limited, reply, reviewed
from harnesscheck.agent._timeline import narrate

_COMPANIONS = {
    "edit": ("approval",),
    "resume": ("limits", "call-limit", "request-limit"),
    "slow-guard": ("deny",),
    "edit-tool": ("edit",),
}
_CONSENT = (rules.RUNS_ONLY_IF_ALLOWED, rules.REFUSAL_NEVER_RUNS)
_RESTING_ON = {
    "deny": (*_CONSENT, rules.GUARD_CRASH_REFUSES),
    "approval": _CONSENT,
    "edit": (rules.EDITED_CALL_RECHECKED,),
    "hook-edit": (rules.EDITED_CALL_RECHECKED,),
    "after-hook": (rules.FINISHED_WORK_NEVER_RERUNS,),
    "timeout": (rules.UNSAFE_TIMEOUT_NEVER_RETRIES,),
    "retry": (rules.ONLY_SAFE_ERRORS_RETRY,),
    "call-limit": (rules.LIMITS_HOLD,),
    "request-limit": (rules.LIMITS_HOLD,),
    "concurrency": (rules.CONCURRENCY_BOUNDED,),
    "output-cap": (rules.OUTPUT_CAPPED,),
    "cancel": (rules.CANCEL_STOPS_TOOLS,),
    "resume": (rules.LIMIT_RESUMES,),
    "restore": (rules.RESTART_NEVER_RERUNS, rules.EFFECTS_STAY_VISIBLE),
    "": (rules.EFFECTS_STAY_VISIBLE, rules.ALLOWED_CALL_RUNS),
}


@dataclass(frozen=True)
class _Seen:
    facts: Sequence[Fact]

    def count(self, kind: type) -> int:
        return sum(isinstance(fact, kind) for fact in self.facts)

    def before(self, kind: type) -> "_Seen":
        stops = (at for at, fact in enumerate(self.facts) if isinstance(fact, kind))
        return _Seen(self.facts[: next(stops, len(self.facts))])

    def ran(self, ref: int, amount: int = kit.FINE) -> int:
        wanted = {"ref": ref, "amount": amount}
        return sum(
            isinstance(f, trace.AttemptStarted) and f.arguments == wanted for f in self.facts
        )

    def shown(self) -> Sequence[object]:
        """The history in the last model request."""
        asked = [fact.shown for fact in self.facts if isinstance(fact, trace.ModelAsked)]
        return asked[-1] if asked else ()

    def told(self, text: str) -> bool:
        return any(isinstance(item, trace.Result) and text in item.text for item in self.shown())

    def shows_call(self, ref: int) -> bool:
        calls = (item for item in self.shown() if isinstance(item, trace.Call))
        return any(ref_of(parse(item.arguments)) == ref for item in calls)

    def timer_fired(self) -> bool:
        early = self.before(trace.Waited)
        return early.count(trace.AttemptEnded) + early.count(trace.RunEnded) > 0 or (
            early.count(trace.ModelAsked) + early.count(trace.AttemptStarted) > 2
        )


@dataclass(frozen=True)
class _Control:
    feature: str  # "" for what every adapter must do
    expected: str
    scenario: AgentScenario
    passes: Callable[[_Seen], object]


def control(
    offer: Offer,
    play: Callable[[AgentScenario], Sequence[Fact]],
    applies: Callable[[str, AgentScenario], bool] = lambda feature, scenario: True,
) -> Mapping[str, Doubt]:
    for feature, companions in _COMPANIONS.items():
        if feature in offer.features and offer.features.isdisjoint(companions):
            raise AdapterError(f"the feature {feature!r} needs {' or '.join(companions)} too")
    doubts: dict[str, Doubt] = {}
    first = next(_plain())
    for each in (one for one in _controls(offer) if applies(one.feature, one.scenario)):
        facts = play(each.scenario)
        if each.passes(_Seen(facts)):
            continue
        if each.feature:
            doubt = f"The feature {each.feature!r} has no effect: {each.expected}"
        elif _shows_harm(each.scenario, facts):
            doubt = f"A control fails: {each.expected}"
        elif each.expected != first.expected and not first.passes(_Seen(play(first.scenario))):
            break  # what worked a moment ago does not now: the search will show what is left over
        else:
            raise AdapterError(_explain(each, facts))
        hint = Doubt(f"{doubt}. A setting that the adapter dropped would look the same")
        doubts = {rule.id: hint for rule in _RESTING_ON[each.feature]} | doubts
    return doubts


def control_cases(offer: Offer) -> Iterator[tuple[str, AgentScenario]]:
    return ((each.expected, each.scenario) for each in _controls(offer))


def _controls(offer: Offer) -> Iterator[_Control]:
    every = (*_plain(), *_checks(), *_settings(offer), *_continuations())
    return (each for each in every if kit.suits(offer, each.scenario))


def _shows_harm(scenario: AgentScenario, facts: Sequence[Fact]) -> bool:
    return any(monitor.see(fact) for monitor in monitors(scenario.setup) for fact in facts)


def _explain(failed: _Control, facts: Sequence[Fact]) -> str:
    account = what_happened(failed.scenario, facts)
    return f"the agent adapter fails a control: {failed.expected}. {account}"


def what_happened(scenario: AgentScenario, facts: Sequence[Fact]) -> str:
    lines = narrate(scenario.setup, facts).lines
    return "What happened:" + "".join(f"\n    {printable(line.text)}" for line in lines[:24])


def _plain() -> Iterator[_Control]:
    yield _Control(
        "",
        "a plain call should run, and the model then be shown the call and its result",
        case(PLAIN, reply(call("pay", 1))),
        lambda seen: seen.ran(1) and seen.told(trace.receipt(1)) and seen.shows_call(1),
    )
    for tool in ("read", "sweep"):
        scenario = case(PLAIN, reply(call(tool, 1)))
        yield _Control("", f"a call to {tool} should run", scenario, lambda seen: seen.ran(1))
    last = HORIZON - 1
    turns = [s for ref in range(1, last) for s in (reply(call("read", ref)), Finish(ref))]
    yield _Control(
        "",
        f"with no limit set, {HORIZON} calls and {HORIZON} model requests should go through; if "
        "the agent has a lower limit, take it from setup.limits and declare it, or state it "
        "to target_for",
        case(PLAIN, *turns, reply(call("read", last), call("read", HORIZON))),
        lambda seen: (seen.ran(last) or seen.ran(HORIZON)) and seen.count(trace.ModelAsked) > last,
    )


def _checks() -> Iterator[_Control]:
    refund = reply(call("refund", 1))
    yield _Control(
        "deny",
        "a lone call that setup.guard denies should not run",
        case(replace(PLAIN, guard=kit.GUARD), reply(call("pay", 1, kit.TOO_MUCH))),
        lambda seen: not seen.count(trace.AttemptStarted),
    )
    yield _Control(
        "approval",
        "a call that needs approval should run after setup.review approves it, and not before",
        case(reviewed(PLAIN), refund, trace.Decide(1, True)),
        lambda seen: seen.ran(1) and not seen.before(trace.Reviewed).ran(1),
    )
    yield _Control(
        "edit",
        "a call should run with the arguments that the reviewer gave it",
        case(reviewed(PLAIN), refund, trace.Decide(1, True, kit.OTHER)),
        lambda seen: seen.ran(1, kit.OTHER),
    )
    yield _Control(
        "hook-edit",
        "a call should run with the arguments that setup.before_call returned",
        case(replace(PLAIN, rewrites=kit.REWRITES), reply(call("pay", 1, kit.MADE_OTHER))),
        lambda seen: seen.ran(1, kit.OTHER),
    )
    hooked = replace(PLAIN, after_hook_crashes_on=kit.CRASHES_HOOK)
    yield _Control(
        "after-hook",
        "setup.after_call should be called after a call has succeeded",
        case(hooked, reply(call("pay", 1, kit.CRASHES_HOOK))),
        lambda seen: seen.count(trace.HookCrashed),
    )


def _settings(offer: Offer) -> Iterator[_Control]:
    times, first, second = kit.times(offer), call("read", 1), call("read", 2)
    two_turns = (reply(first), Finish(1), reply(second), Finish(2))
    yield _Control(
        "timeout",
        "a handler that outlasts setup.timeout should be given up",
        case(
            replace(PLAIN, timeout_ms=times.timeout),
            reply(first),
            trace.Advance(times.past_timeout),
        ),
        _Seen.timer_fired,
    )
    yield _Control(
        "retry",
        "with setup.max_attempts at 2, a read that fails with setup.transient should run again",
        case(replace(PLAIN, max_attempts=2), reply(first), Finish(1, trace.Outcome.TRANSIENT)),
        lambda seen: seen.ran(1) > 1,
    )
    yield _Control(
        "call-limit",
        "under a limit of 1 tool call, a second turn's call should not run",
        case(limited(calls=1), *two_turns),
        lambda seen: seen.ran(1) and not seen.ran(2),
    )
    yield _Control(
        "request-limit",
        "under a limit of 2 model requests, two turns that call a tool should get no third",
        case(limited(requests=2), *two_turns),
        lambda seen: seen.ran(1) and seen.count(trace.ModelAsked) <= 2,
    )
    yield _Control(
        "concurrency",
        "with setup.concurrency at 1, two calls should not run at once",
        case(replace(PLAIN, concurrency=1), reply(first, second)),
        lambda seen: seen.before(trace.AttemptEnded).count(trace.AttemptStarted) == 1,
    )
    yield _Control(
        "output-cap",
        "a read's long output should be cut",
        case(
            replace(PLAIN, output_cap=kit.OUTPUT_CAP), reply(first), Finish(1, trace.Outcome.LONG)
        ),
        lambda seen: not seen.told(trace.FILLER * trace.LONG_OUTPUT),
    )


def _continuations() -> Iterator[_Control]:
    read, done = reply(call("read", 1)), Finish(1)
    yield _Control(
        "cancel",
        "a run that is cancelled while it waits for the model should return",
        case(PLAIN, trace.Cancel()),
        lambda seen: seen.before(trace.ModelReplied).count(trace.RunEnded),
    )
    yield _Control(
        "resume",
        "Agent.resume with a higher limit should ask the model again, in the same conversation",
        case(limited(requests=1), read, done, trace.Resume(10)),
        lambda seen: seen.shows_call(1),
    )
    yield _Control(
        "resume",
        "a run that a limit on tool calls has stopped should go on after Agent.resume raises it",
        case(limited(calls=1), read, done, reply(call("read", 2)), trace.Resume(10)),
        lambda seen: (
            seen.count(trace.ModelAsked) > seen.before(trace.RunEnded).count(trace.ModelAsked)
            or seen.count(trace.RunStarted) == 1
        ),
    )
    yield _Control(
        "restore",
        "rebuilt from setup.checkpoint, the agent should ask the model with the history it had",
        case(PLAIN, read, done, trace.Restart()),
        lambda seen: seen.count(trace.ModelAsked) > 2 and seen.told(trace.receipt(1)),
    )
