"""What one run of the suite is asked to judge, and how hard to search."""

from dataclasses import dataclass

from harness_spec import PARTS, RULES, VERSION, Rule
from harness_spec._internal import VERSIONS
from harnesscheck._core.errors import UsageError
from harnesscheck._core.part import Effort
from harnesscheck._core.scenario_file import Saved
from harnesscheck._core.text import did_you_mean
from harnesscheck._verify.report import rules_of


@dataclass(frozen=True)
class Settings:
    parts: tuple[str, ...] = ()  # none: all
    rules: tuple[str, ...] = ()  # none: all
    effort: Effort = "normal"
    seed: int = 0
    spec: str = VERSION
    fixed_cases: bool = True  # off, to measure what the search finds unaided
    known: tuple[Saved, ...] = ()  # a baseline's scenarios, run before anything else
    shard: tuple[int, int] = (0, 1)  # which share of the search to make, from 0, and of how many

    def __post_init__(self) -> None:
        if self.spec not in VERSIONS:
            raise UsageError(f"unknown spec version {self.spec!r}; known: {', '.join(VERSIONS)}")
        for part in self.parts:
            if part not in PARTS:
                raise UsageError(f"unknown part {part!r}; the parts are {', '.join(PARTS)}")
        for name in self.rules:
            rule = find_rule(name)
            if rule not in rules_of(rule.part, self.spec):
                raise UsageError(f"{name} is new in spec {rule.since}, after {self.spec}")
            if self.parts and rule.part not in self.parts:
                raise UsageError(f"{name} is not in the parts asked for: {', '.join(self.parts)}")

    def rules_of(self, part: str) -> list[Rule]:
        if self.parts and part not in self.parts:
            return []
        return [r for r in rules_of(part, self.spec) if not self.rules or r.id in self.rules]


def find_rule(name: str) -> Rule:
    if name not in RULES:
        hint = did_you_mean(name, RULES) or "; `harnesscheck rules` lists them"
        raise UsageError(f"unknown rule {name!r}{hint}")
    return RULES[name]
