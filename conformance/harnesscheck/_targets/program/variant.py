"""What a program offers to the search: its features, and the rules that it cannot show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from harness_spec._internal.agent import trace
from harnesscheck._core.part import Offer, SomePart
from harnesscheck._targets.program.calls import CallKind
from harnesscheck._targets.program.profile import Profile
from harnesscheck._targets.program.scenarios import adapted

_ABOUT_REFUSALS = ("agent.refusal-never-runs", "agent.runs-only-if-allowed")
_WITH_TWO_CALLS = (
    "agent.finished-work-never-reruns",
    "agent.reused-id-still-runs",
    "agent.shared-id-both-answered",
    "agent.conversations-isolated",
)
_ONLY_WITH_AN_ADAPTER = (
    "agent.concurrency-bounded",
    "agent.limit-resumes",
    "agent.guard-crash-refuses",
    "agent.edited-call-rechecked",
    "agent.output-capped",
    "agent.delegate-inherits",
)


def offers_of(profile: Profile) -> Mapping[str, Offer]:
    return {"agent": ProgramVariant(**vars(profile)).offer}


@dataclass(frozen=True)
class ProgramVariant(Profile):
    @property
    def offer(self) -> Offer:
        features = {
            "extended-steps": True,
            "messages": True,
            "model-errors": True,
            "streaming": self.streams and self.breaks_arguments,
            "cancel": not self.is_service,
            "restore": self.resumes,
            "recover": self.resumes,
            "timeout": self.timeout_ms is not None,
            "call-limit": self.limits.tool_calls is not None,
            "request-limit": self.limits.model_requests is not None,
            "deny": self.denies,
        }
        return Offer(frozenset(name for name, has in features.items() if has), True, self)

    @property
    def unsupported(self) -> Mapping[str, str]:
        never = "a program cannot show this; it needs an adapter"
        reasons = dict.fromkeys(_ONLY_WITH_AN_ADAPTER, never)
        if self.is_service:
            reasons["agent.cancel-stops-tools"] = "a service gets no signals"
        else:
            reasons["agent.conversations-isolated"] = "each conversation is a process of its own"
        if not self.resumes:
            reasons["agent.restart-never-reruns"] = "needs --resume-run, or `resume` in agent.toml"
        if not self.denies:
            reasons |= dict.fromkeys(_ABOUT_REFUSALS, "needs denied-tools, or needs-approval")
        if self.limits == trace.Limits():
            reasons["agent.limits-hold"] = "needs max-tool-calls or max-model-requests"
        if self.limits.model_requests is None:
            reasons["agent.refusal-loop-ends"] = "needs max-model-requests in an agent.toml"
        if self.limits.tool_calls is None or self.limits.model_requests is not None:
            reasons["agent.spent-limit-ends"] = "needs max-tool-calls, and no other limit"
        if not (self.streams and self.breaks_arguments):
            reasons["agent.stream-assembles"] = "its calls do not arrive in fragments"
        if self.examples:
            reasons |= self._short_of_examples()
        return reasons

    @property
    def gaps(self) -> Sequence[str]:
        gaps = []
        if not self.examples:
            gaps.append("the settings of your own tools; list them under [tools] in an agent.toml")
        ran = {e.tool.name for e in self.examples if e.tool.examples or e.tool.mcp}
        for name in sorted({e.tool.name for e in self.examples} - ran):
            gaps.append(f"whether the suite would see {name} run, as none of its examples may")
        if self.examples and self.timeout_ms is None:
            gaps.append("what it does when a tool stalls for over 5 s; give its tool-timeout")
        if not (self.resumes or self.is_service):
            gaps.append("what it does when resumed after a kill; give a resume command")
        return gaps

    def _short_of_examples(self) -> Mapping[str, str]:
        reasons = {"agent.spent-limit-ends": "is judged only with the suite's test tools"}
        unsafe = sum(example.kind is CallKind.UNSAFE for example in self.examples)
        if unsafe < 2:
            reasons |= dict.fromkeys(_WITH_TWO_CALLS, "needs a second non-idempotent example")
        if self.limits.model_requests is None and (self.limits.tool_calls or 0) >= unsafe:
            reasons["agent.limits-hold"] = "needs more examples than the limit on calls"
        return reasons

    def adapt(self, part: SomePart) -> SomePart:
        return cast(SomePart, adapted(self))
