import re
import shlex
from argparse import ArgumentParser
from dataclasses import fields
from pathlib import Path

import pytest

from harnesscheck._cli import COMMANDS, verify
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
def test_the_tutorial_runs_as_written():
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
    samples = [text for language, text in blocks(MANUAL) if language == "python"]
    for number, text in enumerate(samples):
        Path(f"test_{number}.py").write_text(text)
    done = python("-m", "pytest", "-v")
    assert done.returncode == 0, done.stdout
    assert "TestPayments::runTest" in done.stdout and "key-collapses] PASSED" in done.stdout


def test_the_manual_shows_every_setting_in_a_form_that_loads():
    (table,) = (text for language, text in blocks(MANUAL) if language == "toml")
    Path("pyproject.toml").write_text(table)
    assert load_config(Path.cwd()).jobs == 2
    assert all(f"{field.name.replace('_', '-')} = " in table for field in fields(Config))


def test_the_manual_names_every_command_and_flag():
    parser = ArgumentParser(add_help=False)
    verify.configure(parser)
    flags = re.findall(r"--[a-z-]+", parser.format_usage())
    names = [*flags, *(f"harnesscheck {command}" for command in COMMANDS)]
    assert [name for name in names if f"`{name}" not in MANUAL] == []
