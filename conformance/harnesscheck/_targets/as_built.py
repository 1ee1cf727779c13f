"""An adapter that cannot say what an agent offers until it has built and run one."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness_spec._internal.agent import Fact, Limits, Step
from harnesscheck.agent import Adapter, Agent, Setup


@dataclass(frozen=True, kw_only=True)
class AsBuilt:
    adapter: Adapter
    features: frozenset[str]
    real_clock: bool = False
    # The agent's own settings. Every scenario has them, since the suite cannot change them.
    limits: Limits = field(default_factory=Limits)
    concurrency: int | None = None
    unsupported: Mapping[str, str] = field(default_factory=dict)  # by rule id, with the reason
    gaps: Sequence[str] = ()
    once_assumed: frozenset[str] = frozenset()  # features that release 1.0 declared for any agent


class Trial(Protocol):
    def __call__(self, adapter: Adapter, *then: Step, real_clock: bool = False) -> Sequence[Fact]:
        """Run a prompt, one harmless call, and then these steps."""


@dataclass(frozen=True)
class Examinable:
    adapter: Adapter
    examine: Callable[[frozenset[str], Trial], AsBuilt]  # given the features that were declared

    def __call__(self, setup: Setup) -> Agent | Awaitable[Agent]:
        return self.adapter(setup)
