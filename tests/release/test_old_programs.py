"""The release's examples run on the current code, and get the verdicts that they should."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from tests.release.support import ROOT, SPECS, cli, python, verdicts, verify

pytestmark = pytest.mark.release
under_each_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=list(SPECS))

# For each example, the package that it needs, a rule that it keeps, and the MUSTs that it breaks.
EXAMPLES = {
    "naive_dispatcher": (
        "tenacity",
        "dispatch.unknown-tool",
        ["dispatch.unsafe-timeout-never-retries", "dispatch.key-collapses"],
    ),
    "threaded_dispatcher": ("jsonschema_rs", "dispatch.schema-before-handler", []),
    "zero_row_gates": ("harnesscheck", "gate.whitelist", ["gate.refusal-never-in-ledger"]),
    "quitting_loop": ("harnesscheck", "loop.pull-points-return", ["loop.budget-pauses"]),
    "frameworks/my_langchain_agent": (
        "langchain",
        "agent.allowed-call-runs",
        ["agent.unsafe-timeout-never-retries"],
    ),
    "frameworks/my_langgraph_agent": (
        "langgraph",
        "agent.allowed-call-runs",
        ["agent.finished-work-never-reruns"],
    ),
    "frameworks/my_openai_agent": ("agents", "agent.allowed-call-runs", []),
    "frameworks/my_pydantic_ai_agent": ("pydantic_ai", "agent.allowed-call-runs", []),
}


def test_no_example_is_left_out(release):
    folder = release / "examples"
    found = {file.relative_to(folder).with_suffix("").as_posix() for file in folder.rglob("*.py")}
    assert found == {*EXAMPLES, "agent_session"}


@under_each_spec
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_adapter_gets_its_verdicts(release, name, spec):
    package, kept, broken = EXAMPLES[name]
    pytest.importorskip(package)
    expected = {kept: "holds", **dict.fromkeys(broken, "violated")}
    rules = [f"--rule={rule}" for rule in expected]
    status, report = verify(f"{release}/examples/{name}.py:target", *rules, *spec)
    assert expected.items() <= verdicts(report).items()
    assert status == bool(broken)


def test_the_session_runs_and_its_log_passes_the_audit(release):
    done = python(release / "examples/agent_session.py", "session.jsonl")
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("Order A-17 is refunded.\n")
    assert "refunded 1250 cents for A-17" in done.stdout
    assert cli("audit", "session.jsonl").returncode == 0


def test_the_task_files_score_as_they_did(release):
    files = [release / "examples" / name for name in ("tasks.jsonl", "generations.jsonl")]
    done = cli("tasks", "score", *files, "--allow-code-exec", "--json", "-")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["mean"] == pytest.approx(0.72225, abs=1e-5)


@pytest.fixture(scope="session")
def dist(release):
    """The release's TypeScript, built with the packages that `make typescript` installed."""
    modules, example = ROOT / "examples/typescript/node_modules", release / "examples/typescript"
    if not (shutil.which("node") and modules.exists()):
        give_up = pytest.fail if os.environ.get("REQUIRE_TYPESCRIPT") else pytest.skip
        give_up("the TypeScript example needs Node 20 and `make typescript`")
    (example / "node_modules").symlink_to(modules, target_is_directory=True)
    subprocess.run(["node", modules / "typescript/bin/tsc", "--noCheck"], cwd=example, check=True)
    return example / "dist"


@under_each_spec
def test_the_typescript_harness_keeps_every_released_rule_of_its_parts(release, dist, spec):
    status, report = verify("--cmd", shlex.join(["node", f"{dist}/adapter.js"]), *spec)
    pinned = (release / "tests/surface/pinned.txt").read_text("utf-8").splitlines()
    rules = [line.split()[1] for line in pinned if line.startswith("rule ")]
    expected = {rule: "holds" for rule in rules if not rule.startswith("agent.")}
    assert {rule: verdicts(report)[rule] for rule in expected} == expected
    assert status == 0


@under_each_spec
def test_the_typescript_agent_adapter_gets_its_verdicts(dist, spec):
    expected = {"agent.refusal-never-runs": "holds", "agent.limits-hold": "violated"}
    rules = [f"--rule={rule}" for rule in expected]
    command = shlex.join(["node", f"{dist}/ai-sdk/adapter.js"])
    status, report = verify("--cmd", command, *rules, *spec)
    assert expected.items() <= verdicts(report).items()
    assert status == 1
