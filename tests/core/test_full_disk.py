"""Status 1 says that a rule is violated. Output that cannot be written must not say so."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harnesscheck._cli import main

ROOT = Path(__file__).parents[2]
TASKS = ROOT / "examples/tasks.jsonl"
VERIFY = ["verify", "--rule", "task.unique-ids", "--effort", "quick"]

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


def run(words, cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options):
    command = [sys.executable, "-m", "harnesscheck", *words]
    return subprocess.run(command, cwd=cwd, stdout=stdout, stderr=stderr, text=True, **options)


@pytest.fixture
def full():
    with open("/dev/full", "wb") as file:
        yield file


@pytest.mark.parametrize(
    "words",
    [
        ["--help"],
        ["rules"],
        ["rules", "--json", "-"],
        ["tasks", "render", TASKS],
        ["audit", ROOT / "tests/formats/log-1.jsonl"],
    ],
    ids=lambda words: " ".join(word for word in words if isinstance(word, str)),
)
def test_standard_output_on_a_full_disk_gives_one_line_and_status_2(words, full, tmp_path):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = run(words, tmp_path, stdout=full, env=buffered)
    message = "harnesscheck: cannot write the output: No space left on device\n"
    assert (done.returncode, done.stderr) == (2, message)


def test_with_standard_error_full_too_the_status_is_2_and_the_files_are_written(full, tmp_path):
    done = run([*VERIFY, "--json", "r.json"], tmp_path, stdout=full, stderr=full)
    assert done.returncode == 2
    assert json.loads((tmp_path / "r.json").read_bytes())["rules"][0]["verdict"] == "holds"


def test_a_report_on_a_full_disk_costs_no_other_report(tmp_path):
    done = run([*VERIFY, "--json", "/dev/full", "--junit", "r.xml"], tmp_path)
    assert (done.returncode, "cannot write /dev/full" in done.stderr) == (2, True)
    assert "task.unique-ids" in (tmp_path / "r.xml").read_text()


@pytest.mark.parametrize(
    "words", [["rules", "--json", "old"], ["init", "--part", "task", "new.py"]]
)
def test_a_file_that_does_not_fit_leaves_the_folder_as_it_was(words, tmp_path):
    import resource

    (tmp_path / "old").write_text("kept")
    done = run(
        words,
        tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old": "kept"}


def test_a_fault_in_the_suite_itself_is_not_status_1(monkeypatch, capsys):
    monkeypatch.setattr("harnesscheck._cli.rules.run", lambda args: 1 / 0)
    assert main(["rules"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err
