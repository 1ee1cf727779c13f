"""The TypeScript harness as it is, with a planted defect, and under other fair readings."""

import json
import os
import subprocess
import sys

import pytest

from harness_spec import RULES
from tests.typescript.support import EXAMPLE, node, not_holding, verify
from tests.wire.support import ROOT, cli

EXECUTION = "harness/dispatch/execution.js"
DISPATCHER = "harness/dispatch/dispatcher.js"
SESSION = "harness/loop/session.js"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("part", [slow("dispatch"), "gate", slow("loop"), "task"])
def test_every_rule_holds(dist, tmp_path, part):
    rules = verify(node(dist / "adapter.js"), part, tmp_path)
    assert set(rules) == {rule.id for rule in RULES.values() if rule.part == part}
    assert not_holding(rules) == {}


# By the rule that each breaks: the edit, and the steps that are left once it is shrunk.
DEFECTS = {
    "dispatch.unsafe-timeout-never-retries": (
        (EXECUTION, " && this.tool.idempotent === true", ""),
        ["submit", "advance"],
    ),
    "gate.budget": (
        ("harness/gate/gates.js", "tokens >= limit", "tokens > limit"),
        ["ask"],  # under a budget of 0
    ),
    "loop.rejects-illegal-input": (
        (SESSION, " && this.#now.goal === undefined", ""),
        ["run", "answer", "run"],  # the answer leads to a pause
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("rule", DEFECTS)
def test_a_planted_defect_is_caught_and_shrunk(dist, edited, tmp_path, rule):
    edit, shrunk = DEFECTS[rule]
    defective = node(edited(edit) / "adapter.js")
    rules = verify(defective, rule.partition(".")[0], tmp_path)
    unexplained = {name: one for name, one in rules.items() if not one["fix_first"]}
    harm = ["at-most-once"] if rule.startswith("dispatch.") else []
    assert not_holding(unexplained) == dict.fromkeys([rule.partition(".")[2], *harm], "violated")
    saved = tmp_path / rules[rule]["counterexample"]
    assert [step["type"] for step in json.loads(saved.read_bytes())["steps"]] == shrunk
    for command, status in ((defective, 1), (node(dist / "adapter.js"), 0)):
        assert cli("replay", saved, "--cmd", command, cwd=tmp_path).returncode == status


# What docs/rules.md and docs/wire.md leave free, taken the other way.
OTHER_READINGS = {
    "dispatch": [
        (DISPATCHER, 'failure("schema", `the key', 'failure("internal", `the key'),
        (DISPATCHER, "kind !== null && !execution.unsafeToRepeat", "false"),
        (EXECUTION, "return ceiling / 2 + (Math.random() * ceiling) / 2", "return 0.4"),
        (
            EXECUTION,
            'setTimeout(() => timeout.abort(timedOut("the attempt")), this.policy.timeoutMs)',
            "void (AbortSignal.timeout(this.policy.timeoutMs).onabort ="
            " (event) => timeout.abort(event.target.reason))",
        ),
        (
            EXECUTION,
            "this.#finished = true;",
            "this.#finished = true; for (let i = 0; i < 3; i++) await new Promise(setImmediate);",
        ),
    ],
    "loop": [
        (
            SESSION,
            "if (now.unchecked.length > 0)",
            "if (now.unchecked.length > 0 && !now.mustReplan)",
        ),
        (SESSION, "cleared.length < this.#left", "cleared.length < 1 && 0 < this.#left"),
        (
            SESSION,
            'return this.#take(this.state !== "DONE",',
            'if (this.state !== "IDLE") throw new IllegalInput("not paused"); '
            "return this.#take(true,",
        ),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("part", OTHER_READINGS)
def test_another_fair_reading_is_not_accused(edited, tmp_path, part):
    command = node(edited(*OTHER_READINGS[part]) / "adapter.js")
    assert not_holding(verify(command, part, tmp_path)) == {}


@pytest.mark.slow
def test_a_dispatcher_that_cannot_cancel_its_handlers_breaks_no_must(edited, tmp_path):
    edit = (EXECUTION, "handler(structuredClone(this.args), signal)", "handler(this.args)")
    rules = verify(node(edited(edit) / "adapter.js"), "dispatch", tmp_path)
    assert not_holding(rules) == {"cancel-reaches-handler": "violated"}


def test_the_lock_file_names_no_registry():
    packages = json.loads((EXAMPLE / "package-lock.json").read_bytes())["packages"]
    assert len(packages) > 1
    assert [name for name, entry in packages.items() if "resolved" in entry] == []


def test_the_harness_and_the_adapter_library_do_not_import_each_other():
    for folder, other in (("harness", "wire"), ("wire", "harness")):
        files = list((EXAMPLE / "src" / folder).rglob("*.ts"))
        assert files
        assert [file for file in files if f"/{other}/" in file.read_text(encoding="utf-8")] == []


@pytest.mark.parametrize(("ci", "status"), [("", 0), ("true", 1)])
def test_without_node_a_test_is_skipped_with_the_reason_and_fails_in_ci(tmp_path, ci, status):
    test = f"{__file__}::test_every_rule_holds[task]"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-rfEs", "-p", "no:cacheprovider", test],
        cwd=ROOT,
        env={**os.environ, "PATH": str(tmp_path), "REQUIRE_TYPESCRIPT": ci},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status
    assert "there is no `node` on the PATH" in done.stdout
