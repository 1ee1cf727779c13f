"""Everything that a user's program or script can depend on, one line each.

`python -m tests.surface.listing` adds what is new to pinned.txt. It never removes a line.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

from harness_spec import FEATURES, RULES
from harnesscheck._cli import COMMANDS, build_parser

PINNED = Path(__file__).with_name("pinned.txt")
PACKAGES = ("harness_spec", "harness_impl", "harnesscheck")


def public_modules():
    for package in PACKAGES:
        root = Path(importlib.import_module(package).__file__).parent
        for file in sorted(root.rglob("*.py")):
            words = [package, *file.relative_to(root).with_suffix("").parts]
            words = words[:-1] if words[-1] == "__init__" else words
            if not any(word.startswith("_") for word in words):
                yield ".".join(words)


def names_of(module_name):
    module = importlib.import_module(module_name)
    yield f"module {module_name}"
    for name in module.__all__:
        value, path = getattr(module, name), f"{module_name}.{name}"
        if inspect.isclass(value) and _is_ours(value):
            yield from _class(path, value)
        elif inspect.isfunction(inspect.unwrap(value)):
            yield _function(path, value)
        else:
            yield f"name {path}"


def command_line():
    return _flags("harnesscheck", build_parser(list(COMMANDS)))


def catalogue():
    yield from (f"rule {rule.id} {rule.level} {rule.since}" for rule in RULES.values())
    yield from (f"feature {part}.{name}" for part, names in FEATURES.items() for name in names)


def _is_ours(cls):
    return cls.__module__.partition(".")[0] in PACKAGES


def _class(path, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"member {path}.{member.name} = {member.value}" for member in cls)
        return
    yield f"class {path}"
    if inspect.isfunction(cls.__init__) and not getattr(cls, "_is_protocol", False):
        yield _function(f"{path}.__init__", cls.__init__)
    fields = {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for base in filter(_is_ours, cls.__mro__):
        for name in {*vars(base), *fields, *vars(base).get("__annotations__", ())}:
            if not name.startswith("_"):
                member = None if name in fields else getattr(cls, name, None)
                is_function = inspect.isfunction(member) or inspect.ismethod(member)
                yield _function(f"{path}.{name}", member) if is_function else f"name {path}.{name}"


def _function(path, function):
    def plain(parameter):
        default = parameter.default
        if not (default in (parameter.empty, None) or type(default) in (bool, int, float, str)):
            default = ...  # its repr may differ between Pythons
        return parameter.replace(annotation=parameter.empty, default=default)

    signature = inspect.Signature(map(plain, inspect.signature(function).parameters.values()))
    kind = "async def" if inspect.iscoroutinefunction(function) else "def"
    return f"{kind} {path}{signature}".replace("Ellipsis", "...")


def _flags(command, parser):
    yield f"command {command}"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from _flags(f"{command} {name}", subparser)
        elif action.dest != "help":
            for word in action.option_strings or [action.metavar or action.dest]:
                yield f"flag {command} {word}"
                yield from (f"flag {command} {word} {choice}" for choice in action.choices or ())


if __name__ == "__main__":
    lines = {*PINNED.read_text().splitlines(), *command_line(), *catalogue()}
    lines.update(line for module in public_modules() for line in names_of(module))
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines, key=lambda x: x.split()[1:])))
