"""What a rule is. Each part lists its own in its `_rules.py`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    MUST = "MUST"  # the contract itself
    SHOULD = "SHOULD"  # what production harnesses also need


MUST, SHOULD = Level.MUST, Level.SHOULD


class Harm(StrEnum):
    """What breaking a rule means to the person who runs the harness. The gravest comes first."""

    TWICE = "a payment can run twice"
    FORBIDDEN = "a forbidden call can run"
    BAD_ARGUMENTS = "a call can run with the wrong tool or arguments"
    AFTER_STOP = "a call can run after it was stopped"
    WRONG_OUTCOME = "the outcome of a call can be misreported"
    LOST_WORK = "a call or its result can be lost"
    OVER_LIMIT = "a limit can be exceeded"
    STUCK = "a session can hang or break down"
    GIVES_UP = "good work can be refused or given up"
    WRONG_RECORD = "the record of a session can be wrong"
    WRONG_SCORE = "an evaluation score can be wrong"
    OTHER = "the harness can depart from the contract"

    @property
    def gravity(self) -> int:
        """0 for the gravest."""
        return list(Harm).index(self)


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
    harm: Harm = Harm.OTHER
    invariant: bool = False  # a MUST about harm in the world, with a monitor; nothing excuses it

    @property
    def part(self) -> str:
        return self.id.partition(".")[0]

    def applies_to(self, features: Collection[str]) -> bool:
        return not self.needs or any(feature in features for feature in self.needs)


def rules_in(namespace: Mapping[str, object]) -> tuple[Rule, ...]:
    """A module's rules in the order written, so that adding one touches one place."""
    return tuple(value for value in namespace.values() if isinstance(value, Rule))
