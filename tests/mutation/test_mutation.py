"""The mutation script must tell deaths from survivals, or its figures mean nothing."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/mutation"
score = runpy.run_path(str(SCRIPT / "score.py"))

GROUP = '[[group]]\nkind = "wording"\nreason = "r"\n[group.mutants]\n"gate._a:f" = ["x"]\n'
TRIAL = """
import sys, trial
from pathlib import Path
from harness_impl.gate import _gates
source = Path(_gates.__file__).read_text("utf-8")
settings = trial.Settings(parts=("gate",), effort="quick")
print(*trial.fate_of("gate", settings, _gates.__name__, source + sys.argv[1]))
"""


def scored(*fates):
    result = score["Score"]("gate")
    for fate, excuse, times in fates:
        for _ in range(times):
            result.add(True, fate, excuse)
    return result


def test_five_per_cent_may_survive_unexplained_and_no_more():
    assert scored(("violation", None, 19), ("survived", None, 1)).passes
    assert not scored(("violation", None, 18), ("survived", None, 1)).passes


def test_one_survivor_is_never_rounded_away():
    column = scored(("violation", None, 2404), ("survived", None, 1)).column()
    assert column["adjusted"] == "2404/2405 (99.9%)"


def test_a_crash_of_the_suite_is_no_death():
    assert not scored(("suite crashed", None, 1)).passes


def test_an_exclusion_changes_the_adjusted_count_and_never_the_raw_one():
    column = scored(("hang", None, 1), ("survived", "wording", 2), ("hang", "wording", 1)).column()
    assert (column["raw"], column["adjusted"]) == ("2/4 (50.0%)", "1/1 (100.0%)")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (GROUP, "format = 1"),
        ("format = 1\n" + GROUP.replace('"r"', '" "'), "needs a reason"),
        ("format = 1\n" + GROUP.replace("wording", "boring"), "needs a reason, and a kind"),
        ("format = 1\n" + GROUP.replace('["x"]', '"x"'), "a list of changes"),
        ("format = 1\n" + GROUP * 2, "listed twice"),
    ],
)
def test_a_bad_list_of_exclusions_is_refused(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        score["exclusions"](text)


def test_the_committed_exclusions_each_have_a_reason():
    assert score["exclusions"]((SCRIPT / "excluded.toml").read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize(
    ("planted", "fate"),
    [
        ("", "survived"),
        ("Whitelist.check = lambda *_: None", "violation gate.whitelist"),
        ("Whitelist = None", "exit 2"),
        ("Whitelist.check = lambda *_: any(False for _ in iter(int, 1))", "hang"),
    ],
)
def test_a_planted_fault_meets_its_own_fate(planted, fate):
    command = [sys.executable, "-c", TRIAL, planted]
    run = subprocess.run(command, cwd=SCRIPT, capture_output=True, text=True, check=True)
    assert run.stdout.startswith(fate)
