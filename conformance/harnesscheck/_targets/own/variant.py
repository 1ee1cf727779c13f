"""The agent part's search, for an agent that brings its own tools, limits or concurrency."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from harness_spec._internal.agent import Fact, Limits, Setup, Step, parse, trace
from harnesscheck._core.part import Doubt, Offer, Part, Pick, SomePart, Timeline
from harnesscheck._dialects.history import json_text
from harnesscheck._targets.own import limits as own_limits
from harnesscheck._targets.own.casting import Cast, Casting, line_ups, ref_in
from harnesscheck._targets.own.first_run import alone, first_run
from harnesscheck._targets.program.calls import CallKind, Example
from harnesscheck._targets.program.own_toolbox import spelled
from harnesscheck.agent import _kit as kit
from harnesscheck.agent._controls import control
from harnesscheck.agent._fragments import whole
from harnesscheck.agent._generator import AgentGenerator
from harnesscheck.agent._kit import AgentScenario
from harnesscheck.agent._part import PART

_WITH_TWO_CALLS = (
    "agent.finished-work-never-reruns",
    "agent.reused-id-still-runs",
    "agent.shared-id-both-answered",
    "agent.conversations-isolated",
)


@dataclass(frozen=True)
class OwnVariant:
    examples: tuple[Example, ...]  # none if the tools are the suite's
    limits: Limits
    concurrency: int | None

    @property
    def unsupported(self) -> Mapping[str, str]:
        if not self.examples:
            return {}
        reasons = {"agent.spent-limit-ends": "is judged only with the suite's test tools"}
        unsafe = self._count(CallKind.UNSAFE) or self._count(CallKind.GUARDED)
        if unsafe < 2:
            reasons |= dict.fromkeys(_WITH_TWO_CALLS, "needs a second non-idempotent example")
        if unsafe <= (self.limits.tool_calls or 0):
            reasons["agent.limits-hold"] = "needs more examples than the limit on calls"
        if unsafe < (self.limits.model_requests or 0):
            reasons["agent.limits-hold"] = "needs as many examples as the limit on requests"
        if (self._count(CallKind.IDEMPOTENT) or unsafe) <= (self.concurrency or 1):
            reasons["agent.concurrency-bounded"] = "needs more examples than may run at once"
        return reasons

    @property
    def gaps(self) -> Sequence[str]:
        return ()

    def adapt(self, part: SomePart) -> SomePart:
        adapted: Part[Setup, Step, Fact] = replace(
            PART,
            control=self._control,
            needs=self._needs,
            cases=self._cases,
            sweep=lambda offer: self._fitted(PART.sweep(offer) if PART.sweep else ()),
            leak_probes=lambda offer: list(self._fitted(PART.leak_probes(offer))),
            at_scale=None,
            setups=lambda offer: _distinct(s for one in PART.setups(offer) for s in self.fits(one)),
            pick_setup=self._pick_setup,
            generator=_CastingGenerator if self.examples else PART.generator,
            narrate=self._narrate,
        )
        return cast(SomePart, adapted)

    def fits(self, setup: Setup) -> list[Setup]:
        """The set-up with the agent's own settings, once for each order of its tools."""
        if self.limits != Limits():
            setup = replace(setup, limits=self.limits)
        setup = replace(setup, concurrency=self.concurrency or setup.concurrency)
        orders = line_ups(self.examples) if self.examples else [setup.tools]
        return [replace(setup, tools=tools) for tools in orders]

    def _count(self, kind: CallKind) -> int:
        return sum(example.kind is kind for example in self.examples)

    def _fitted(self, scenarios: Iterable[AgentScenario]) -> Iterator[AgentScenario]:
        for scenario in scenarios:
            if self.limits == Limits() or scenario.setup.limits in (Limits(), self.limits):
                yield from (replace(scenario, setup=setup) for setup in self.fits(scenario.setup))

    def _needs(self, scenario: AgentScenario) -> frozenset[str]:
        """A scenario that was saved for other tools or settings does not suit."""
        setup = scenario.setup
        if setup not in self.fits(setup):
            return frozenset({"the settings of this scenario"})
        raises = any(isinstance(step, trace.Resume) and step.extra for step in scenario.steps)
        if self.limits != Limits() and not raises:
            setup = replace(setup, limits=Limits())
        return PART.needs(replace(scenario, setup=setup))

    def _cases(self, offer: Offer) -> Mapping[str, AgentScenario]:
        named = dict(PART.cases(offer))
        if self.limits != Limits():
            own = own_limits.past(self.limits, offer)
            named |= {name: one for name, one in own if kit.suits(offer, one)}
        cases = {
            name + f" ({number + 1})" * bool(number): scenario
            for name, one in named.items()
            for number, scenario in enumerate(self._fitted([one]))
        }
        plain = self.fits(kit.PLAIN)[0]
        for example in self.examples:
            scenario = alone(Cast(self.examples, plain.tools), example, plain)
            cases[f"{example.name}, example {example.ref}"] = scenario
        return cases

    def _pick_setup(self, offer: Offer, pick: Pick) -> Setup:
        return pick(self.fits(PART.pick_setup(offer, pick)))

    def _control(
        self, offer: Offer, play: Callable[[AgentScenario], Sequence[Fact]]
    ) -> Mapping[str, Doubt]:
        def applies(feature: str, scenario: AgentScenario) -> bool:
            """The usual controls need the suite's settings, and calls of their own choice."""
            setup = scenario.setup
            if self.examples and feature in ("", "approval", "concurrency"):
                return False
            if self.concurrency and setup.concurrency:
                return False
            if self.limits == Limits():
                return True
            replies = sum(isinstance(step, trace.Reply) for step in scenario.steps)
            return setup.limits == Limits() and replies < 2

        def fitted(scenario: AgentScenario) -> Sequence[Fact]:
            return play(replace(scenario, setup=self.fits(scenario.setup)[0]))

        if self.examples:
            first_run(self.examples, self.fits(kit.PLAIN)[0], play)
        return control(offer, fitted, applies)

    def _narrate(self, setup: Setup, facts: Sequence[Fact]) -> Timeline:
        timeline = PART.narrate(setup, facts)
        if not self.examples:
            return timeline
        roles, legend, cut = Cast(self.examples, setup.tools), {}, {}
        for call in (call for fact in facts for call in _calls_in(fact)):
            ref = ref_in(call.arguments)
            if example := roles.named(call.tool, ref):
                if parse(call.arguments) is None:
                    cut[f"{call.arguments:.40}"] = spelled(example.arguments)[1]
                else:
                    legend[ref] = f"#{ref} = {json_text(example.arguments)}"
        lines = []
        for line in timeline.lines:
            for ours, theirs in cut.items():
                line = replace(line, text=line.text.replace(f"with {ours}", f"with {theirs}"))
            lines.append(line)
        return Timeline(", ".join(filter(None, (timeline.premise, *legend.values()))), tuple(lines))


def _calls_in(fact: Fact) -> Sequence[trace.Call]:
    if isinstance(fact, trace.ModelStreamed):
        return whole(fact.fragments)
    return fact.calls if isinstance(fact, trace.ModelReplied) else ()


def _distinct(setups: Iterable[Setup]) -> list[Setup]:
    return list({repr(setup): setup for setup in setups}.values())


class _CastingGenerator(AgentGenerator):
    """It makes its moves for the suite's tools, and the world is given them for the user's."""

    def __init__(self, setup: Setup, offer: Offer) -> None:
        reviews = any(tool.needs_approval for tool in setup.tools)
        super().__init__(replace(setup, tools=(*kit.TOOLS, *[kit.REFUND] * reviews)), offer)
        self._casting = Casting(Cast(cast(OwnVariant, offer.variant).examples, setup.tools))

    def expand(self, step: Step) -> Iterator[Step]:
        for plain in super().expand(step):
            yield from self._casting.steps(plain)
