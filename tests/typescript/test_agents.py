"""The AI SDK's expected verdicts, and the agent world that they rest on."""

import shutil
import subprocess
from pathlib import Path

import pytest

from scripts.scoreboard import findings
from tests.typescript.support import node, not_holding, verify

STOCK = {
    "limits-hold",
    "duplicate-id-runs-once",
    "at-most-once",
    "effects-stay-visible",
    "shared-id-both-answered",
}
VIOLATED = {
    "ai-sdk": STOCK,
    "ai-sdk:json-schema": {*STOCK, "bad-call-never-runs"},
    "ai-sdk:hardened": set(),
}
NEED_NEW_FEATURES = [
    "conversations-isolated",
    "delegate-inherits",
    "lost-tool-answered",
    "results-follow-calls",
    "stream-assembles",
]
UNSUPPORTED = {
    *NEED_NEW_FEATURES,
    "spent-limit-ends",
    "concurrency-bounded",
    "edited-call-rechecked",
    "guard-crash-refuses",
    "output-capped",
    "restart-never-reruns",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", VIOLATED)
def test_the_ai_sdk_gets_its_expected_verdicts(dist, tmp_path, name):
    profile = name.split(":")[1:]
    unsupported = UNSUPPORTED if profile == ["hardened"] else {*UNSUPPORTED, "limit-resumes"}
    expected = dict.fromkeys(unsupported, "unsupported") | dict.fromkeys(VIOLATED[name], "violated")
    command = node(dist / "ai-sdk/adapter.js", *profile)
    assert not_holding(verify(command, "agent", tmp_path)) == expected


def test_a_plain_script_confirms_each_finding_on_the_real_clock(dist):
    found = findings.about_profiles()
    done = subprocess.run(["node", dist / "ai-sdk/confirm.js"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.splitlines()) == {
        f"confirmed {finding.confirmed_by}" for finding in found if finding.framework == "AI SDK"
    }


def test_the_scoreboards_findings_explain_exactly_the_expected_violations():
    assert findings.mismatches(VIOLATED, findings.about_profiles()) == []


@pytest.mark.slow
def test_the_agent_world_serves_the_features_that_the_ai_sdk_lacks(edited, tmp_path):
    agent = shutil.copy(Path(__file__).with_name("plain_agent.mjs"), edited().parent)
    lacking = ["cancel-stops-tools", "concurrency-bounded", "limit-resumes", "limits-hold"]
    expected = dict.fromkeys(
        [*lacking, "refusal-loop-ends", "spent-limit-ends", *NEED_NEW_FEATURES], "unsupported"
    )
    assert not_holding(verify(node(agent), "agent", tmp_path)) == expected
