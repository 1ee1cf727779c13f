import os
import re
import shlex
import sys
import textwrap
from argparse import ArgumentParser
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

from harnesscheck import stateful
from harnesscheck._cli import COMMANDS
from harnesscheck._cli.config import Config, load_config
from tests.adoption.support import ROOT, python

MANUAL = (ROOT / "docs/cli.md").read_text("utf-8")


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```$", text, re.M | re.S)


def patch(diff):
    header, *lines = diff.splitlines(keepends=True)
    file = Path(header.split()[1])
    old, new = ("".join(line[1:] for line in lines if line[0] in s) for s in (" -", " +"))
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def converse(session):
    """A command prints what is shown, `...` being any lines, and succeeds unless `$?` is shown."""
    pattern = r"^\$ (.*)\n((?:[^$].*\n)*)(?:\$ echo \$\?\n(\d+)\n)?"
    for command, shown, status in re.findall(pattern, session, re.M):
        done = python("-m", *shlex.split(command))
        expected = re.escape(shown).replace(re.escape("...\n"), r"(?:.*\n)*")
        assert re.fullmatch(expected, done.stdout), done.stdout + done.stderr
        assert done.returncode == int(status or 0), done.stdout + done.stderr


@pytest.mark.slow
def test_the_tutorial_runs_as_written(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, text in blocks((ROOT / "docs/tutorial.md").read_text("utf-8")):
        if language == "console":
            converse(text)
        elif language == "diff":
            patch(text)
        else:
            Path(text.split()[1]).write_text(text)
    assert Path("reports/harness.html").exists()


@pytest.mark.slow
def test_the_manuals_tests_pass(cli):
    cli("init", "adapter.py")
    page = (ROOT / "docs/ci.md").read_text("utf-8")
    (rules,) = (text for language, text in blocks(page) if language == "python")
    Path("test_rules.py").write_text(rules)
    machine = stateful.__doc__.partition("\n\n")[2].partition("\n\nEach")[0]
    Path("test_machine.py").write_text(textwrap.dedent(machine))
    done = python("-m", "pytest", "-v")
    assert done.returncode == 0, done.stdout
    assert "TestPayments::runTest" in done.stdout and "key-collapses] PASSED" in done.stdout


def test_the_manual_shows_every_setting_in_a_form_that_loads():
    (table,) = (text for language, text in blocks(MANUAL) if language == "toml")
    Path("pyproject.toml").write_text(table)
    assert load_config(Path.cwd()).jobs == 2
    keys = [field.name.replace("_", "-") for field in fields(Config)]
    assert [key for key in keys if f"{key} = " not in table and f"`{key}`" not in MANUAL] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_each_command_and_its_help_explains_every_flag(command):
    assert f"`harnesscheck {command}`" in MANUAL
    parser = ArgumentParser()
    import_module(f"harnesscheck._cli.{command}").configure(parser)
    assert [a.dest for a in parser._actions if a.option_strings and not a.help] == []
    assert all(len(line) < 80 for line in (parser.epilog or "").splitlines())
