"""What a rule is. Each part lists its own in its `_rules.py`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    MUST = "MUST"  # the contract itself
    SHOULD = "SHOULD"  # what production harnesses also need


MUST, SHOULD = Level.MUST, Level.SHOULD


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    level: Level
    sentence: str
    why: str
    fix: str
    needs: tuple[str, ...] = ()  # judged where the target declares any one of these features
    note: str = ""  # a choice that the contract makes here, or what the judge leaves free
    since: str = "1.0"

    @property
    def part(self) -> str:
        return self.id.partition(".")[0]

    def applies_to(self, features: Collection[str]) -> bool:
        return not self.needs or any(feature in features for feature in self.needs)


def rules_in(namespace: Mapping[str, object]) -> tuple[Rule, ...]:
    """A module's rules in the order written, so that adding one touches one place."""
    return tuple(value for value in namespace.values() if isinstance(value, Rule))
