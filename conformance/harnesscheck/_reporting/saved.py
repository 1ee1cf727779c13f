"""The scenario files of a report, and the commands that replay them."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_spec import VERSION
from harnesscheck._core.files import FORMAT
from harnesscheck._core.scenario_file import Saved, save, to_json
from harnesscheck._verify.report import Report


@dataclass(frozen=True)
class Files:
    paths: Mapping[str, str]  # by rule id, or by `lost_name`
    target_words: Sequence[str]

    def replay(self, name: str) -> str | None:
        if name not in self.paths:
            return None
        return shlex.join(["harnesscheck", "replay", self.paths[name], *self.target_words])


def lost_name(part: str, number: int) -> str:
    return f"{part}.lost-{number}"


def inline(saved: Saved) -> str:
    """A scenario file on one line of a failure text, since the disk may be another machine's."""
    return f"    file    {json.dumps({'format': FORMAT, **to_json(saved)})}"


def save_scenarios(report: Report, folder: Path, target_words: Sequence[str]) -> Files:
    scenarios = {
        result.rule.id: Saved(result.rule.part, result.counterexample.scenario, result.rule.id)
        for result in report.rules
        if result.counterexample is not None
    }
    for part in report.parts:
        for number, lost in enumerate(part.lost, 1):
            if lost.scenario is not None:
                scenarios[lost_name(part.name, number)] = Saved(part.name, lost.scenario)
    paths = {name: (folder / f"{name}.json").as_posix() for name in scenarios}
    for name, saved in scenarios.items():
        save(paths[name], saved)
    pin = [] if report.spec == VERSION else ["--spec", report.spec]
    return Files(paths, [*target_words, *pin])
