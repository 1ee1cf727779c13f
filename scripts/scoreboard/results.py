"""What the runs saw. It is kept in results.json, so that the page can be made without them."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from scripts.scoreboard.environments import ROOT

FILE = ROOT / "scripts/scoreboard/results.json"
REPORTS = ROOT / "build/scoreboard/reports"


@dataclass(frozen=True)
class Result:
    """Rules are named without `agent.`. One that is in neither list was not judged."""

    versions: Mapping[str, str]
    effort: str
    features: Sequence[str]
    holds: Sequence[str]
    violated: Sequence[str]
    confirmed: Sequence[str] = ()  # the plain functions that saw their fault in this program


def verify(name: str, target: Sequence[str], effort: str, env: Mapping[str, str]) -> dict:
    """The JSON report, which stays under build/ with the failing scenarios."""
    folder = REPORTS / name
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "harnesscheck", "verify", *target, "--part", "agent"]
    command += ["--effort", effort, "--part-timeout", "14400", "--no-baseline"]
    command += ["--out", str(folder), "--json", "-"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    (folder / "report.json").write_text(done.stdout, encoding="utf-8")
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{name} could not be verified (exit {done.returncode}):\n{done.stderr}")
    return json.loads(done.stdout)


def of_report(report: Mapping, versions: Mapping[str, str]) -> Result:
    def having(verdict: str) -> list[str]:
        ids = (rule["id"] for rule in report["rules"] if rule["verdict"] == verdict)
        return sorted(id.removeprefix("agent.") for id in ids)

    (part,) = (part for part in report["parts"] if part["name"] == "agent")
    # A scenario that was not judged might have broken any rule.
    holds = [] if part["lost"] or report["interrupted"] else having("holds")
    return Result(versions, report["effort"], part["features"], holds, having("violated"))


def load() -> dict[str, Result]:
    return {name: Result(**entry) for name, entry in json.loads(FILE.read_bytes()).items()}


def save(name: str, result: Result) -> None:
    """One line a row, so that a diff shows which rows have changed."""
    rows = sorted({**load(), name: result}.items())
    lines = (f"{json.dumps(name)}: {json.dumps(asdict(row))}" for name, row in rows)
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
