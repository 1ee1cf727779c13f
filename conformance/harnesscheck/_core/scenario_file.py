"""A scenario as JSON, saved beside the rule that it breaks."""

from dataclasses import dataclass
from pathlib import Path

from harness_spec import PARTS, RULES, Json, JsonObject
from harness_spec._internal import ShapeError, decode, encode
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import read_json, write_json
from harnesscheck._core.part import Scenario, SomeScenario, load_part


@dataclass(frozen=True, slots=True)
class Saved:
    part: str
    scenario: SomeScenario
    rule: str | None = None


def to_json(saved: Saved) -> JsonObject:
    setup, steps = encode(saved.scenario.setup), encode(saved.scenario.steps)
    return {"part": saved.part, "rule": saved.rule, "setup": setup, "steps": steps}


def from_json(body: Json) -> Saved:
    """Raises ShapeError."""
    if not isinstance(body, dict):
        raise ShapeError("expected an object")
    name, rule, steps = body.get("part"), body.get("rule"), body.get("steps")
    if name not in PARTS:
        raise ShapeError(f"part: expected one of {', '.join(PARTS)}, got {name!r:.40}")
    if rule is not None and not (isinstance(rule, str) and rule in RULES):
        raise ShapeError(f"rule: there is no rule {rule!r:.60}")
    if not isinstance(steps, list):
        raise ShapeError("steps: expected an array")
    part = load_part(name)
    setup = decode(part.setup_shape, body.get("setup"), "setup")
    decoded = (decode(part.step_shape, step, f"steps[{i}]") for i, step in enumerate(steps))
    return Saved(name, Scenario(setup, tuple(decoded)), rule)


def save(path: str | Path, saved: Saved) -> None:
    write_json(path, to_json(saved))


def load(path: str | Path) -> Saved:
    try:
        return from_json(read_json(path, "scenario file"))
    except ShapeError as error:
        raise UsageError(f"{path} is not a valid scenario: {error}") from None
