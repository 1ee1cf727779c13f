"""A target whose adapters run in this process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from harness_spec import FEATURES, PARTS
from harness_spec._internal import ENVIRONMENT, EXTENDED, FAULTS
from harnesscheck._core.part import Binding, Offer, SomePart, World
from harnesscheck._inputs.dictionary import dictionary_of, own_code_of
from harnesscheck._targets.target import Target, offer_of, transients

# An imported target gets these without declaring them.
GRANTED = frozenset({FAULTS, EXTENDED, ENVIRONMENT})


@dataclass(frozen=True)
class InProcess:
    target: Target
    # Behind a pipe it offers only what it declares, as the other end may be an older suite.
    served: bool = False

    @cached_property
    def offers(self) -> Mapping[str, Offer]:
        return {p: self._offer(p) for p in PARTS if getattr(self.target, p) is not None}

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]:
        target, features = self.target, self.offers[part.name].features
        first, *others = transients(target)
        errors = first, tuple(others), tuple(target.may_have_committed)
        binding = Binding(getattr(target, part.name), features, target.clock, *errors)
        return part.world(binding, setup, seed)

    def _offer(self, part: str) -> Offer:
        target, real = self.target, self.target.clock == "real"
        offer = offer_of(part, target.features, real)
        if self.served:
            return offer
        granted = FEATURES[part].keys() & (GRANTED - {ENVIRONMENT} if real else GRANTED)
        adapter = getattr(target, part)
        return replace(
            offer,
            features=offer.features | granted,
            dictionary=dictionary_of(adapter, target.may_have_committed),
            own_code=own_code_of(adapter),
        )
