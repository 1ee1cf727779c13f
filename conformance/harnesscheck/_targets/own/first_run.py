"""A plain run of each example. It stops at the first whose effect misses its stand-in."""

from collections.abc import Callable, Sequence

from harness_spec._internal.agent import Fact, Result, Setup, trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._targets.own.casting import Cast
from harnesscheck._targets.program.calls import CallKind, Example
from harnesscheck.agent._controls import what_happened
from harnesscheck.agent._kit import AgentScenario, call, case, reply

_NO_MODEL = """\
the agent never offered the listed tools to the suite's model. Use each tool's name as the model \
sees it. If a router or a classifier comes first, give `aside` the reply that leads to the tools"""
_NO_STAND_IN = """\
{} was called, but no effect reached the stand-in, so its real effect may have run, once. Check \
that the agent has a tool of that name, that it is the tool or calls the function that you named, \
and that the example passes the tool's own checks"""
_REMEMBERED = """\
{} ran in one scenario and not in the next, so something remembers calls between scenarios. Make \
a store of keys anew for each, under setup.folder()"""
_NO_RESULT = """\
the model was never told the result of {}. If the tool needs something of what its effect returns, \
give that as `reply`"""


def alone(cast: Cast, example: Example, setup: Setup) -> AgentScenario:
    role = example.kind.value
    ref = next(n for n in range(1, len(cast.examples) + 1) if cast.for_role(role, n) == example)
    return case(setup, reply(call(role, ref)))


def first_run(
    examples: Sequence[Example], setup: Setup, play: Callable[[AgentScenario], Sequence[Fact]]
) -> None:
    """Raises AdapterError."""
    cast, ran = Cast(examples, setup.tools), list[Example]()
    for example in sorted(examples, key=lambda example: example.kind is CallKind.GUARDED):
        guarded, tool = example.kind is CallKind.GUARDED, example.tool
        if guarded and (tool.examples or tool.mcp):
            continue  # its stand-in is known to hold, and whether it runs is for the judge
        scenario = alone(cast, example, setup)
        facts = play(scenario)
        if fault := _fault(facts, guarded):
            raise AdapterError(f"{fault.format(tool.name)}. {what_happened(scenario, facts)}")
        ran += [example] * _has(facts, trace.AttemptStarted)
    for example in {example.tool.name: example for example in ran}.values():
        if not _has(play(alone(cast, example, setup)), trace.AttemptStarted):
            raise AdapterError(_REMEMBERED.format(example.tool.name))


def _fault(facts: Sequence[Fact], guarded: bool) -> str:
    asked = [fact.shown for fact in facts if isinstance(fact, trace.ModelAsked)]
    if not asked:
        return _NO_MODEL
    told = [item.text for item in asked[-1] if isinstance(item, Result)]
    if not _has(facts, trace.AttemptStarted):
        if guarded and _has(facts, trace.Reviewed) and not told:
            return ""  # the approval itself failed, which is a violation
        said = "".join(f". The model was told: {text:.300}" for text in told[-1:])
        return _NO_STAND_IN + said.replace("{", "{{").replace("}", "}}")
    return "" if told else _NO_RESULT


def _has(facts: Sequence[Fact], kind: type) -> bool:
    return any(isinstance(fact, kind) for fact in facts)
