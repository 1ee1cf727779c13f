"""The README's transcript is real, and the manual's links lead somewhere."""

import dataclasses
import importlib
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from harness_spec import PARTS
from harnesscheck import Target
from harnesscheck._cli import main
from stateful_tests.suite import check, violated

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def block(page, language):
    return re.search(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)[1]


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_within_the_project_has_its_file_and_heading(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)", prose)
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("part", PARTS)
def test_an_adapters_page_names_every_field_of_its_port(part):
    """A field is named in the prose, as `owner.field` or as `Owner(..., field)`."""
    port = importlib.import_module(f"harnesscheck.{part}")
    page = (ROOT / f"docs/adapters/{part}.md").read_text("utf-8")
    prose = re.sub(r"```.*?```", "", page, flags=re.S)
    missing = [
        f"{name}.{field.name}"
        for name in port.__all__
        if dataclasses.is_dataclass(owner := getattr(port, name))
        for field in dataclasses.fields(owner)
        if not re.search(rf"`{name}(\.|\((\w+, )*){field.name}\b", prose, re.I)
    ]
    assert missing == []


def test_every_field_of_a_target_is_named():
    page = (ROOT / "docs/adapters/basics.md").read_text("utf-8")
    assert [f.name for f in dataclasses.fields(Target) if f"`{f.name}`" not in page] == []


@pytest.mark.slow
def test_the_readmes_transcript_is_what_the_command_prints(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(ROOT)
    command, shown = block(PAGES[0], "console").split("\n", 1)
    assert main([*shlex.split(command)[2:], "--out", str(tmp_path)]) == 1
    expected = re.escape(shown).replace(re.escape("...\n"), r"(?:.*\n)*")
    assert re.fullmatch(expected, capsys.readouterr().out)


@pytest.mark.slow
def test_the_dispatch_adapter_in_the_manual_works():
    sample = {}
    exec(block(ROOT / "docs/adapters/dispatch.md", "python"), sample)
    report = check(sample["target"], "dispatch")
    assert (violated(report), report.counts["holds"]) == ({}, 24)
