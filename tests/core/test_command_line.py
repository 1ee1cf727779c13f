"""`verify`, `replay` and `rules`, as a user meets them."""

import json
from pathlib import Path

import pytest

from harness_spec import RULES
from harnesscheck._cli import main

NAIVE = f"{Path(__file__).parents[2]}/examples/naive_dispatcher.py:target"
SCENARIO = {
    "format": 1,
    "part": "dispatch",
    "setup": {"tools": [], "max_attempts": 1, "timeout_ms": 9, "key_lifetime_ms": 9, "slack_ms": 0},
    "steps": [],
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_naive_dispatcher_fails_and_its_scenarios_fail_again_but_not_on_the_reference(capsys):
    assert main(["verify", NAIVE, "--effort", "quick", "--json", "report.json"]) == 1
    assert "charge runs again after an attempt that timed out" in capsys.readouterr().out
    rules = {rule["id"]: rule for rule in json.loads(Path("report.json").read_text())["rules"]}
    assert rules["dispatch.error-codes"]["verdict"] == "unsupported"
    for name in ("dispatch.unsafe-timeout-never-retries", "dispatch.key-collapses"):
        saved = rules[name]["counterexample"]
        assert (main(["replay", saved, NAIVE]), main(["replay", saved])) == (1, 0)


def test_a_part_that_the_target_lacks_is_no_pass():
    assert main(["verify", NAIVE, "--part", "gate"]) == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["verify", "nowhere.py:target"], "there is no file nowhere.py"),
        (["verify", "no.such.module:target"], "no module named 'no.such.module'"),
        (["verify", "refrence"], "did you mean 'reference'"),
        (["verify", NAIVE + "s"], "its targets: target"),
        (["verify", "json:loads"], "not a harnesscheck.Target"),
        (["verify", "--part", "gates"], "unknown part 'gates'"),
        (["verify", "--rule", "dispatch.backoff"], "did you mean 'dispatch.backs-off'"),
        (["verify", "--spec", "9.0"], "unknown spec version '9.0'"),
        (["rules", "nonsense"], "unknown rule 'nonsense'"),
        (["replay", "missing.json"], "cannot read the scenario file missing.json"),
    ],
)
def test_a_wrong_call_names_its_cause(words, cause, capsys):
    assert main(words) == 2
    error = capsys.readouterr().err
    assert cause in error
    assert error.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ('{"format": 1, "par', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", 'no "format" number'),
        (json.dumps({**SCENARIO, "format": 2}), "upgrade harnesscheck"),
        (json.dumps({**SCENARIO, "part": []}), "part: expected one of"),
        (json.dumps({**SCENARIO, "steps": [{"type": "jump"}]}), "steps[0].type"),
        (json.dumps({**SCENARIO, "steps": [{"type": "advance", "ms": -1}]}), "backwards"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_scenario_names_its_cause(text, cause, capsys):
    Path("saved.json").write_text(text)
    assert main(["replay", "saved.json"]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", 'mine.py", line 2'),
        ("target = Target(dispatch=lambda setup: setup.nothing)", 'mine.py", line 2'),
        ("target = Target(features={'key'})", "did you mean 'keys'"),
        ("target = Target(dispatch=lambda setup: lambda call: 1)", "not async"),
        ("async def d(call): return 1\ntarget = Target(dispatch=lambda s: d)", "not harnesscheck"),
        (
            "async def d(call): call.nothing\ntarget = Target(dispatch=lambda s: d)",
            "a plain, valid",
        ),
    ],
)
def test_a_broken_adapter_is_blamed_instead_of_the_harness(body, cause, capsys):
    Path("mine.py").write_text(f"from harnesscheck import Target\n{body}\n")
    assert main(["verify", "mine.py:target"]) == 2
    error = capsys.readouterr().err
    assert "the adapter is at fault" in error
    assert cause in error
    assert "conformance" not in error


def test_rules_lists_every_rule():
    assert main(["rules", "--json", "rules.json"]) == 0
    body = json.loads(Path("rules.json").read_text())
    assert body["format"] == 1
    assert [(r["id"], r["level"]) for r in body["rules"]] == [
        (rule.id, rule.level) for rule in RULES.values()
    ]
