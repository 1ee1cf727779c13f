"""A program goes through the same pipeline as any target: verify, replay, baseline and pytest."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harnesscheck._cli import main
from tests.program.support import ROOT, plain

QUICK = ["--effort", "quick", "--jobs", "2"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.defpath]))


def verdicts(*words):
    status = main(["verify", *words, *QUICK, "--json", "report.json"])
    rules = json.loads(Path("report.json").read_text())["rules"]
    return status, {r["id"]: r["verdict"] for r in rules if r["id"].startswith("agent.")}


def with_verdict(found, wanted):
    return {rule.removeprefix("agent.") for rule, verdict in found.items() if verdict == wanted}


def test_a_violation_is_found_replayed_and_baselined(capsys):
    buggy = ["--run", plain("repairs")]
    status, found = verdicts(*buggy, "--baseline", "known.json", "--write-baseline")
    assert with_verdict(found, "violated") == {"bad-call-never-runs"}
    assert {"limits-hold", "restart-never-reruns"} <= with_verdict(found, "unsupported")
    assert status == 0 and "your own tools" in capsys.readouterr().out

    saved = ".harnesscheck/agent.bad-call-never-runs.json"
    assert main(["replay", saved, *buggy]) == 1
    assert '{"amount":12,"ref":1}' in capsys.readouterr().out
    assert main(["replay", saved, "--run", plain()]) == 0


@pytest.mark.slow
def test_a_violation_that_needs_the_fork_is_not_reported():
    """In a fork, `runpy` runs the script. This one misbehaves only then."""
    Path("agent.py").write_text(f"""import sys
sys.argv += ["repeats"] * (sys._getframe().f_back is not None)
exec(open({str(ROOT / "tests/program/plain_agent.py")!r}).read())
""")
    status, found = verdicts("--run", "python agent.py", "--rule", "agent.at-most-once")
    assert (status, found) == (3, {"agent.at-most-once": "inconclusive"})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--resume-run", "a"], "--resume-run needs --run"),
        (["reference", "--run", "a"], "give --run alone"),
        (["absent.toml"], "cannot read absent.toml"),
        (["--run", "python absent.py"], "absent.py"),
    ],
)
def test_a_wrong_call_exits_2(capsys, words, message):
    assert main(["verify", *words]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_each_rule_is_a_pytest_test():
    Path("agent.toml").write_text(f"command = {json.dumps(plain('repeats'))}")
    Path("test_agent.py").write_text(
        "from harnesscheck.pytest import rule_tests\n"
        "test_agent = rule_tests('agent.toml', parts=['agent'], effort='quick')\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-v"], capture_output=True, text=True)
    assert "[agent.at-most-once] FAILED" in done.stdout, done.stdout
    assert "[agent.bad-call-never-runs] PASSED" in done.stdout


@pytest.mark.slow
def test_the_fixed_example_passes():
    shutil.copytree(ROOT / "examples/programs", ".", dirs_exist_ok=True)
    status, found = verdicts("agent.toml")
    assert status == 0 and set(found.values()) == {"holds", "unsupported"}
    assert {"at-most-once", "effects-stay-visible"} <= with_verdict(found, "holds")
