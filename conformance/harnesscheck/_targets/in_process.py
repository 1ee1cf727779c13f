"""A target whose adapters run in this process."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from harness_spec import PARTS
from harnesscheck._core.part import Binding, Offer, SomePart, World
from harnesscheck._targets.target import Target, offer_of


@dataclass(frozen=True)
class InProcess:
    target: Target

    @cached_property
    def offers(self) -> Mapping[str, Offer]:
        return {
            part: offer_of(part, self.target.features, self.target.clock == "real")
            for part in PARTS
            if getattr(self.target, part) is not None
        }

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]:
        target, features = self.target, self.offers[part.name].features
        binding = Binding(getattr(target, part.name), features, target.clock, target.transient)
        return part.world(binding, setup, seed)
