import shutil
from pathlib import Path

import pytest

from harnesscheck._cli.config import load_config
from harnesscheck._core.errors import UsageError
from tests.adoption.support import TARGETS


def configure(text, encoding="utf-8"):
    Path("pyproject.toml").write_text(f"[tool.harnesscheck]\n{text}\n", encoding)
    return load_config(Path.cwd())


def test_settings_apply_from_a_subfolder_and_flags_override_them(
    cli, only_fixed_cases, project, monkeypatch
):
    shutil.copy(TARGETS, "mine.py")
    configure('target = "mine.py:faulty"\nseed = 7\neffort = "deep"\njunit = "out/r.xml"')
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    ran = cli("verify", "--effort", "quick", "--json", "-")
    assert [ran.report[k] for k in ("target", "seed", "effort")] == [
        "../mine.py:faulty",
        7,
        "quick",
    ]
    assert (project / "out/r.xml").exists()
    assert cli("replay", "../.harnesscheck/dispatch.error-codes.json").status == 1


def test_a_flag_sets_aside_the_setting_that_it_would_clash_with():
    config = configure('cmd = "node a.js"\nparts = ["gate"]\nstrict = true')
    config = config.updated({"target": "a.py", "rules": ["loop.replays"], "strict": False})
    assert (config.cmd, config.parts, config.strict) == (None, (), False)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("step_timeout = 3", "did you mean 'step-timeout'"),
        ("spec = 1.0", "spec must be a string, in quotes"),
        ('spec = "9.0"', "unknown spec version"),
        ('strict = "false"', "strict must be true or false"),
        ('parts = "gate"', "parts must be a list"),
        ('rules = ["gate.budgets"]', "did you mean 'gate.budget'"),
        ("jobs = 0", "above 0"),
        ("seed = true", "whole number"),
        ("part-timeout = nan", "seconds above 0"),
        ('effort = "hard"', "quick, normal or deep"),
        ("effort = quick", "not valid TOML"),
        ('target = "a.py"\ncmd = "b"', "not both"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(line, complaint):
    with pytest.raises(UsageError, match=f"pyproject.toml.*{complaint}"):
        configure(line)


def test_a_byte_order_mark_is_fine_and_utf_16_is_named():
    assert configure("seed = 3", "utf-8-sig").seed == 3
    with pytest.raises(UsageError, match="save it as UTF-8"):
        configure("seed = 3", "utf-16")


def test_settings_are_not_taken_from_outside_the_repository(project):
    configure("seed = 3")
    (project / "other/.git").mkdir(parents=True)
    assert load_config(project / "other").seed == 0
