"""From the TARGET on a command line to a loaded target."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from harnesscheck._core.errors import AdapterError, UsageError
from harnesscheck._core.text import did_you_mean
from harnesscheck._targets.target import Target

FRAMEWORKS = ("langchain", "langgraph", "pydantic-ai", "openai-agents")
_FORMS = "give reference, package.module:name, path/file.py:name, or " + ", ".join(FRAMEWORKS)


def load_target(name: str) -> Target:
    if name == "reference":
        return _attribute(
            importlib.import_module("harnesscheck._targets.reference"), name, "target"
        )
    where, _, attribute = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    if (where or name) in FRAMEWORKS:
        return _framework(where or name, attribute if where else "")
    if not where:
        hint = did_you_mean(name, ("reference", *FRAMEWORKS))
        raise UsageError(f"unknown target {name!r}{hint}; {_FORMS}")
    is_file = where.endswith(".py") or "/" in where or os.sep in where
    module = _import_file(Path(where)) if is_file else _import_module(where)
    return _attribute(module, where, attribute or "target")


def _framework(name: str, profile: str) -> Target:
    try:
        module = importlib.import_module(f"harnesscheck.frameworks.{name.replace('-', '_')}")
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the target {name} needs the package {error.name}: install harnesscheck's "
            f"{name!r} extra, with `pip install '/path/to/clone[{name}]'`"
        ) from None
    profiles: Mapping[str, Target] = module.PROFILES
    if profile not in profiles:
        known = ", ".join(f"{name}:{known}".rstrip(":") for known in profiles)
        raise UsageError(f"{name} has no profile {profile!r}; there are {known}")
    return profiles[profile]


def _import_module(name: str) -> ModuleType:
    if not all(word.isidentifier() for word in name.split(".")):
        raise UsageError(f"{name!r} is not a module's name; {_FORMS}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    with _users_code(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise UsageError(f"cannot import the target: there is no module named {name!r}")


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"cannot import the target: there is no file {path}")
    name = path.stem if path.stem not in sys.modules else f"_target_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise UsageError(f"cannot import the target: {path} is not a Python file")
    # It may import its neighbours, or the project in which the command was run.
    sys.path[:0] = [d for d in (str(path.resolve().parent), os.getcwd()) if d not in sys.path]
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _users_code(str(path)):
        spec.loader.exec_module(module)
    return module


@contextmanager
def _users_code(where: str) -> Iterator[None]:
    try:
        yield
    except AdapterError:
        raise
    except (Exception, SystemExit) as error:
        raise AdapterError(f"importing {where} raised {type(error).__name__}") from error


def _attribute(module: ModuleType, where: str, name: str) -> Target:
    if not hasattr(module, name):
        targets = [key for key, value in vars(module).items() if isinstance(value, Target)]
        hint = f"; its targets: {', '.join(targets)}" if targets else ", and defines no Target"
        raise UsageError(f"{where} has no {name!r}{hint}")
    value = getattr(module, name)
    if not isinstance(value, Target):
        raise UsageError(f"{where}:{name} is a {type(value).__name__}, not a harnesscheck.Target")
    return value
