import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from harnesscheck._cli import main
from harnesscheck._verify import part_search


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def words(self):
        """Both streams, with the line breaks undone."""
        return " ".join((self.out + self.err).split())

    @property
    def report(self):
        return json.loads(self.out)

    @property
    def verdicts(self):
        return {rule["id"]: rule["verdict"] for rule in self.report["rules"]}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty repository to work in."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST")]:
        monkeypatch.delenv(name)
    return Path(tmp_path)


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        return Ran(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def only_fixed_cases(monkeypatch):
    """For tests whose subject is not the search."""
    waves = part_search.waves
    monkeypatch.setattr(part_search, "waves", lambda *arguments: waves(*arguments)[:1])
