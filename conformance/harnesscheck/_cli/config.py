"""A run's settings: defaults, then `[tool.harnesscheck]` in pyproject.toml, then the caller's."""

import math
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self, get_args

from harness_spec import VERSION
from harnesscheck._core.errors import UsageError
from harnesscheck._core.part import Effort
from harnesscheck._core.text import did_you_mean
from harnesscheck._isolation.pool import STEP_TIMEOUT
from harnesscheck._verify.settings import Settings

PART_TIMEOUTS: Mapping[Effort, float] = {"quick": 300, "normal": 900, "deep": 14_400}
_FILES = (".py", ".toml")
_PATHS = ("baseline", "out", "json", "junit", "html")


@dataclass(frozen=True)
class Config:
    target: str | None = None
    cmd: str | None = None
    run: str | None = None
    resume_run: str | None = None
    parts: Sequence[str] = ()
    rules: Sequence[str] = ()
    effort: Effort = "normal"
    seed: int = 0
    strict: bool = False
    fail_on: str = "must"
    spec: str = VERSION
    jobs: int = 1
    step_timeout: float = STEP_TIMEOUT
    part_timeout: float | None = None
    baseline: str | None = None
    out: str = ".harnesscheck"
    json: str | None = None
    junit: str | None = None
    html: str | None = None
    idempotent: Sequence[str] = ()  # for `audit`

    @property
    def settings(self) -> Settings:
        return Settings(tuple(self.parts), tuple(self.rules), self.effort, self.seed, self.spec)

    @property
    def seconds_for_a_part(self) -> float:
        return self.part_timeout or PART_TIMEOUTS[self.effort]

    def updated(self, given: Mapping[str, object]) -> Self:
        """With the settings that `given` names, save those that are None. Raises UsageError."""
        changes = {f.name: given[f.name] for f in fields(self) if given.get(f.name) is not None}
        for name, value in changes.items():
            wanted, fits = _KINDS.get(name, _TEXT)
            if not fits(value):
                raise UsageError(f"{name.replace('_', '-')} must be {wanted}, not {value!r:.60}")
        if "target" in changes and "cmd" in changes:
            raise UsageError("give a TARGET or --cmd, not both")
        if "run" in changes and changes.keys() & {"target", "cmd"}:
            raise UsageError("give --run alone, with no TARGET or --cmd; its words go in quotes")
        # Naming the target, or what to judge, in either way sets the earlier choice aside.
        unnamed = replace(self, target=None, cmd=None, run=None, resume_run=None)
        base = unnamed if changes.keys() & {"target", "cmd", "run"} else self
        base = replace(base, parts=(), rules=()) if changes.keys() & {"parts", "rules"} else base
        settings = dict(vars(base))
        settings.update(changes)
        return type(self)(**settings)


def load_config(start: Path) -> Config:
    """From the nearest pyproject.toml with the table, in `start` or above it in its repository."""
    found = _find(start)
    if found is None:
        return Config()
    file, table = found
    try:
        known = [field.name.replace("_", "-") for field in fields(Config)]
        for key in table:
            if key not in known:
                raise UsageError(f"unknown setting {key!r}{did_you_mean(key, known)}")
        config = Config().updated({key.replace("-", "_"): value for key, value in table.items()})
        config.settings  # noqa: B018  (checks the names in it, so that an error names this file)
    except UsageError as error:
        raise UsageError(f"{_near(file)}, [tool.harnesscheck]: {error}") from None
    paths = {n: _near(file.parent / p) for n in _PATHS if (p := getattr(config, n)) and p != "-"}
    target = config.target and located(config.target, [file.parent])
    return config.updated({**paths, "target": target})


def located(target: str, folders: Sequence[Path]) -> str:
    """`target` as seen from the working directory, if one of `folders` holds its file."""
    where, colon, name = (target, "", "") if target.endswith(_FILES) else target.rpartition(":")
    for folder in folders if where.endswith(_FILES) else ():
        if (folder / where).is_file():
            return _near(folder / where) + colon + name
    return target


def _find(start: Path) -> tuple[Path, Mapping[str, object]] | None:
    for folder in (start.resolve(), *start.resolve().parents):
        file = folder / "pyproject.toml"
        if file.is_file() and (table := _table(file)) is not None:
            return file, table
        if (folder / ".git").exists():
            break
    return None


def _table(file: Path) -> Mapping[str, object] | None:
    try:
        data = file.read_bytes()
        if b"harnesscheck" not in data.replace(b"\0", b""):
            return None  # what is wrong with somebody else's file is not our concern
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except OSError as error:
        raise UsageError(f"cannot read {_near(file)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{_near(file)} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{_near(file)} is not valid TOML: {error}") from None
    table = tools.get("harnesscheck") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{_near(file)}: tool.harnesscheck must be a table")
    return table


def _near(path: Path) -> str:
    """Relative to the working directory, so that reports are the same in every checkout."""
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # on another drive
        return str(path)


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def _is_names(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


_TEXT = ("a string, in quotes", lambda value: isinstance(value, str) and value != "")
_KINDS: Mapping[str, tuple[str, Callable[[object], bool]]] = {
    "parts": ('a list, such as ["dispatch"]', _is_names),
    "rules": ('a list, such as ["dispatch.key-collapses"]', _is_names),
    "idempotent": ('a list, such as ["search"]', _is_names),
    "effort": ("quick, normal or deep", lambda value: value in get_args(Effort)),
    "seed": ("a whole number", lambda value: type(value) is int),
    "strict": ("true or false", lambda value: type(value) is bool),
    "fail_on": ("must or should", lambda value: value in ("must", "should")),
    "jobs": ("a whole number above 0", lambda value: type(value) is int and value > 0),
    "step_timeout": ("a number of seconds above 0", _is_seconds),
    "part_timeout": ("a number of seconds above 0", _is_seconds),
}
