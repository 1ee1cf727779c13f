import re
import tomllib
from pathlib import Path

import pytest

from harness_spec import FEATURES, PARTS, VERSION
from tests.adoption.support import ROOT, python

# For each part, a slip that an adapter's author could make: (right, wrong).
SLIPS = {
    "dispatch": ("return Ok(reply.result, reply.attempts)", "return reply"),
    "gate": ("rows=rows", "rows=[(1, 'read', 2)]"),
    "loop": ("return port.FinalResult()", "return None"),
    "task": ("render=render", "render=post_process"),
    "agent": ("agent=adapter", "dispatch=adapter"),
}


@pytest.mark.parametrize("part", PARTS)
def test_the_adapter_runs_as_it_stands_and_breaks_no_rule(cli, only_fixed_cases, part):
    assert cli("init", "--part", part, "new/adapter.py").status == 0
    ran = cli("verify", "new/adapter.py:target", "--json", "-")
    assert "violated" not in ran.verdicts.values() and "holds" in ran.verdicts.values()
    assert [p["name"] for p in ran.report["parts"] if p["offered"]] == [part]


@pytest.mark.parametrize("part", PARTS)
def test_the_adapter_says_what_to_do_and_uses_only_public_names(cli, part):
    cli("init", "--part", part, "adapter.py")
    text = Path("adapter.py").read_text("utf-8")
    pin = re.search(r"\[tool.harnesscheck\]\n.*", text)[0]
    assert tomllib.loads(pin) == {"tool": {"harnesscheck": {"spec": VERSION}}}
    assert "# YOUR CODE" in text and "harnesscheck verify adapter.py:target" in text
    assert all(f"#   {feature}: " in text for feature in FEATURES[part])
    assert not re.search(r"[. ]_[a-z]", text)


@pytest.mark.slow
def test_mypy_accepts_each_adapter_and_catches_a_slip_in_each(cli, monkeypatch):
    for part, (right, wrong) in SLIPS.items():
        cli("init", "--part", part, f"good_{part}.py")
        text = Path(f"good_{part}.py").read_text("utf-8")
        Path(f"bad_{part}.py").write_text(text.replace(right, wrong), "utf-8")
    monkeypatch.setenv("MYPY_CACHE_DIR", str(ROOT / ".mypy_cache/adapters"))
    out = python("-m", "mypy", "--strict", ".").stdout
    assert set(re.findall(r"^(\S+)\.py:\d+: error", out, re.M)) == {f"bad_{p}" for p in PARTS}, out


def test_it_never_overwrites(cli):
    Path("adapter.py").write_text("mine")
    ran = cli("init", "adapter.py")
    assert ran.status == 2 and "never overwrites" in ran.err
    assert Path("adapter.py").read_text() == "mine"


def test_a_file_that_could_not_be_a_target_is_refused(cli):
    Path("file").touch()
    assert "must end in .py" in cli("init", "adapter").err
    assert "cannot write" in cli("init", "file/adapter.py").err


def test_an_odd_file_name_leaves_the_adapter_valid(cli):
    name = "it's my é adapter.py"
    cli("init", name)
    compile(Path(name).read_text("utf-8"), name, "exec")
