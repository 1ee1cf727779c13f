"""What stands behind each violation. One with no finding, or the reverse, is an error."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Cell = tuple[str, str]  # a row, and a rule without its `agent.`


@dataclass(frozen=True)
class ProgramFinding:
    brief: str
    what: str
    confirmed_by: str
    rules: Sequence[str]
    rows: Sequence[str]
    fix: str = ""
    needs: Sequence[str] = ()  # the only options that are on when it is confirmed, but for "stream"
    option: str = ""  # what a framework's user has turned on, in words
    documented: Mapping[str, str] = field(default_factory=dict)  # by program

    def cells(self) -> set[Cell]:
        return {(row, rule) for row in self.rows for rule in self.rules}


@dataclass(frozen=True)
class ProfileFinding:
    framework: str
    what: str
    rules: Mapping[str, Sequence[str]]
    fix: str
    confirmed_by: str
    documented: str = ""

    def cells(self) -> set[Cell]:
        return {(profile, rule) for profile, rules in self.rules.items() for rule in rules}


def about_programs() -> list[ProgramFinding]:
    return [ProgramFinding(**entry) for entry in _entries("program_findings.toml")]


def about_profiles() -> list[ProfileFinding]:
    return [ProfileFinding(**entry) for entry in _entries("profile_findings.toml")]


def mismatches(
    violated: Mapping[str, Collection[str]], findings: Sequence[ProgramFinding | ProfileFinding]
) -> list[str]:
    seen = {(row, rule) for row, rules in violated.items() for rule in rules}
    explained = {cell for finding in findings for cell in finding.cells() if cell[0] in violated}
    return [
        *(f"no finding explains {row}'s violation of {r}" for row, r in sorted(seen - explained)),
        *(f"{row} does not violate {r}, as a finding says" for row, r in sorted(explained - seen)),
    ]


def _entries(name: str) -> list[dict]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))["finding"]
