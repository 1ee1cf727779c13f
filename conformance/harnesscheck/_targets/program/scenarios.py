"""The agent part as a program is searched: the same steps and judge, and far fewer runs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness_spec._internal.agent import Fact, Outcome, Setup, Start, Step, ref_of, trace
from harnesscheck._core.part import RESTARTED, Line, Part, Plan, Timeline
from harnesscheck._dialects.history import json_text
from harnesscheck._targets.program.cases import cases
from harnesscheck._targets.program.generator import ProgramGenerator
from harnesscheck._targets.program.own_toolbox import spelled
from harnesscheck._targets.program.profile import Profile
from harnesscheck.agent._kit import AgentScenario
from harnesscheck.agent._part import PART

_PLANS = {
    "quick": Plan(depth=0, walks=8, examples=0, moves=2, fixed_units=8),
    "normal": Plan(depth=3, walks=64, examples=0, moves=3, fixed_units=8),
    "deep": Plan(depth=4, walks=640, examples=0, moves=4, fixed_units=8),
}
_PROGRAM_STEPS = (
    trace.Prompt,
    trace.Reply,
    trace.Stream,
    trace.EndStream,
    trace.FailRequest,
    trace.Finish,
    trace.Advance,
)
_CUT_OFF = re.compile(r'\{"ref": (\d+), "amount": 12')
_STARTS = {
    Start.PROMPT: "the program starts",
    Start.RESUME: "the resume command starts",
    Start.RESTART: "the program gets SIGKILL, and the resume command starts",
}
_ENDS = {
    Outcome.TRANSIENT: "answers that it is busy and did nothing",
    Outcome.TIMEOUT: "answers that it timed out",
    Outcome.CRASH: "answers with an error",
    Outcome.CANCELLED: "is given up by the program",
}


def adapted(profile: Profile) -> Part[Setup, Step, Fact]:
    return replace(
        PART,
        control=None,  # the first plain run is the control
        needs=lambda scenario: _needs(profile, scenario),
        cases=lambda offer: cases(profile),
        setups=lambda offer: [profile.setup],
        pick_setup=lambda offer, pick: profile.setup,
        generator=ProgramGenerator,
        plan=lambda effort, offer: _PLANS[effort],
        simpler=_simpler,
        narrate=lambda setup, facts: _narrate(profile, setup, facts),
    )


def _needs(profile: Profile, scenario: AgentScenario) -> frozenset[str]:
    """A program's settings are its own, so a scenario saved for other settings does not suit."""
    needed = set() if scenario.setup == profile.setup else {"the settings of this scenario"}
    for step in scenario.steps:
        match step:
            case trace.Cancel():
                needed.add("cancel")
            case trace.Restart() | trace.Resume():
                needed.add("restore")
            case trace.NewConversation() if profile.is_service:
                pass
            case _ if not isinstance(step, _PROGRAM_STEPS):
                needed.add(f"the step {type(step).__name__}")
    return frozenset(needed)


def _simpler(scenario: AgentScenario) -> Iterator[AgentScenario]:
    return (other for other in PART.simpler(scenario) if other.setup == scenario.setup)


def _narrate(profile: Profile, setup: Setup, facts: Sequence[Fact]) -> Timeline:
    """The agent's timeline, in the words of processes and connections."""
    timeline = PART.narrate(setup, facts)
    lane = "service" if profile.is_service else "process"
    names: dict[int, str] = {}

    def reworded(line: Line) -> Line:
        match facts[line.fact]:
            case trace.RunStarted(by=by):
                text = "the service gets a prompt" if profile.is_service else _STARTS[by]
                phase = RESTARTED if by is Start.RESTART else line.phase
                return replace(line, text=text, lane=lane, phase=phase)
            case trace.RunEnded(error=error):
                text = f"the run ends without an answer, with {error}" if error else "the run ends"
                return replace(line, text=text, lane=lane)
            case trace.CancelRequested():
                return replace(line, text="the program gets SIGINT", lane=lane, phase="stopping")
            case trace.AttemptStarted(attempt=attempt):
                names[attempt] = line.text.partition(" starts")[0]
            case trace.AttemptEnded(attempt=attempt, outcome=outcome) if outcome in _ENDS:
                return replace(line, text=f"{names.get(attempt, 'a call')} {_ENDS[outcome]}")
            case trace.Hung():
                return replace(line, text="the program sits idle")
            case trace.ModelStreamed() if profile.examples:
                return replace(line, text=_CUT_OFF.sub(cut_off_example, line.text))
        return line

    def cut_off_example(found: re.Match[str]) -> str:
        return spelled(profile.examples[int(found[1]) - 1].arguments)[1]

    started = {ref_of(fact.arguments) for fact in facts if isinstance(fact, trace.AttemptStarted)}
    premise = (
        profile.dialect + (" (streamed)" if profile.streams else ""),
        PART.narrate(replace(setup, guard=None, tools=()), ()).premise,
        *(f"#{e.ref} = {json_text(e.arguments)}" for e in profile.examples if e.ref in started),
    )
    return Timeline(", ".join(filter(None, premise)), tuple(map(reworded, timeline.lines)))
