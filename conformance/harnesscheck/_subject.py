"""A loaded target, as the pipeline sees it: offers, and fresh worlds."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, cast

from harness_spec import PARTS
from harnesscheck._part import Offer, SomePart, World
from harnesscheck._target import Target, offer_of


class Subject(Protocol):
    @property
    def offers(self) -> Mapping[str, Offer]:
        """By the name of each part that the target has."""

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]: ...


@dataclass(frozen=True)
class InProcess:
    target: Target

    @property
    def offers(self) -> Mapping[str, Offer]:
        return {
            part: offer_of(part, self.target.features, self.target.clock == "real")
            for part in PARTS
            if getattr(self.target, part) is not None
        }

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]:
        return part.world(self.target, setup, seed)


def load_part(name: str) -> SomePart:
    return cast(SomePart, importlib.import_module(f"harnesscheck.{name}._part").PART)
