"""`harnesscheck init`."""

import shlex
from argparse import ArgumentParser, Namespace
from importlib import resources
from pathlib import Path

from harness_spec import FEATURES, PARTS, VERSION
from harnesscheck._core.errors import UsageError
from harnesscheck._core.text import printable

_PIN = f"""\
Pin the spec, so that a later release's new rules fail nobody unasked: pass
`--spec {VERSION}`, or write in pyproject.toml

    [tool.harnesscheck]
    spec = "{VERSION}"
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new adapter.py, or a new agent.toml")
    parser.add_argument(
        "--run", metavar="COMMAND", help="for an agent.toml: the program, to list its tools"
    )
    parser.add_argument(
        "--part", choices=PARTS, default="dispatch", help="what to adapt (default: dispatch)"
    )


def run(args: Namespace) -> int:
    path = Path(args.file)
    if path.suffix == ".toml":
        return _init_program(path, args.run)
    if args.run is not None:
        raise UsageError("--run is for a file that ends in .toml, such as agent.toml")
    if path.suffix != ".py":
        raise UsageError(f"{args.file} must end in .py, so that it can be imported, or in .toml")
    command = printable(f"harnesscheck verify {shlex.quote(f'{path.as_posix()}:target')}")
    _create(path, _adapter(args.part, command))
    print(printable(f"wrote {path}"), f"run it:   {command}", sep="\n")
    print("then put your code in place of the reference's, at each YOUR CODE")
    return 0


def _init_program(path: Path, command: str | None) -> int:
    from harnesscheck._targets.program.template import starting_file  # aiohttp loads late

    if path.exists():  # before the program is run for nothing
        raise UsageError(f"{path} exists, and init never overwrites; choose another name")
    _create(path, starting_file(command, path))
    verify = shlex.join(["harnesscheck", "verify", path.as_posix()])
    print(printable(f"wrote {path}"), printable(f"run it:   {verify}"), sep="\n")
    print("to check your own tools, first uncomment each that has an effect, and name the effect")
    return 0


def _adapter(part: str, command: str) -> str:
    text = resources.files(f"harnesscheck.{part}").joinpath("_template.py").read_text("utf-8")
    quoted = command.replace("\\", "\\\\").replace('"', '\\"')
    features = "".join(f"#   {name}: {meaning}\n" for name, meaning in FEATURES[part].items())
    text = text.replace("#   (the features)\n", features)
    return text.replace("(how to run it)\n", f"    {quoted}\n\n{_PIN}")


def _create(path: Path, text: str) -> None:
    created = False
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            created = True
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists, and init never overwrites; choose another name") from None
    except OSError as error:
        if created:  # half a file would stand in the way of the next try
            path.unlink(missing_ok=True)
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
