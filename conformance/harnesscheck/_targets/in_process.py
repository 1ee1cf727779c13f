"""A target whose adapters run in this process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from harness_spec import FEATURES, PARTS
from harness_spec._internal import ENVIRONMENT, EXTENDED, FAULTS
from harnesscheck._core.part import Offer, SomePart, World
from harnesscheck._inputs.dictionary import dictionary_of, own_code_of
from harnesscheck._targets.in_process_agent import AgentInProcess
from harnesscheck._targets.target import Target, binding_of, offer_of

# An imported target gets these without declaring them.
GRANTED = frozenset({FAULTS, EXTENDED, ENVIRONMENT})


@dataclass(frozen=True, eq=False)
class InProcess:
    target: Target
    # Behind a pipe it offers only what it declares, as the other end may be an older suite.
    served: bool = False

    @cached_property
    def offers(self) -> Mapping[str, Offer]:
        return {p: self._offer(p) for p in PARTS if getattr(self.target, p) is not None}

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]:
        binding = binding_of(self.target, part.name, self.offers[part.name])
        if part.name == "agent":
            return self._agent.world(part, binding, setup, seed)
        return part.world(binding, setup, seed)

    @cached_property
    def _agent(self) -> AgentInProcess:
        return AgentInProcess(self.target, self.served)

    def _offer(self, part: str) -> Offer:
        target, real = self.target, self.target.clock == "real"
        offer, adapter = offer_of(part, target.features, real), getattr(target, part)
        if part == "agent":
            offer, adapter = self._agent.offer, self._agent.adapter
        if self.served:
            return offer
        granted = FEATURES[part].keys() & (GRANTED - {ENVIRONMENT} if offer.real_clock else GRANTED)
        return replace(
            offer,
            features=offer.features | granted,
            dictionary=dictionary_of(adapter, target.may_have_committed),
            own_code=own_code_of(adapter),
        )
