"""`harnesscheck prove`, as a user runs it."""

import gc
import json
import re
import sys
import time

import pytest

from harnesscheck._cli import main
from harnesscheck._prove.claims import THEOREMS, all_claims
from scripts import proofs_page

OWN = """
import random, sys, time
LIMIT = 3
def reordered(max_attempts, attempts, idempotent, kind):
    print("deciding")
    if attempts < max_attempts:
        return kind == "transient" or (kind == "timeout" and idempotent is True)
def swapped(kind, idempotent, max_attempts, made): return False
def rare(spent, most): return spent >= most and spent != 70_001
def crashes(spent, most): return spent >= most + 0 // most
def exits(spent, most): sys.exit(0)
def lucky(spent, most): return spent >= most and random.random() < 2
def dated(spent, most): return spent >= most and time.time() > 0
def counts(spent, most):
    while spent and most:
        spent, most = spent - 1, most - 1
    return not most
def spins(spent, most):
    while True: pass
async def later(spent, most): return True
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("own", None)


def against(capsys, text, *more):
    status = main(["prove", "--against", text, "--json", "-", *more])
    (entry,) = json.loads(capsys.readouterr().out)["claims"]
    return status, entry["status"], entry["detail"]


@pytest.mark.slow
def test_every_claim_is_confirmed_and_every_exploration_holds(project, capsys):
    assert main(["prove", "--json", "out.json"]) == 0
    report = json.loads((project / "out.json").read_text())
    assert report["format"] == 1
    assert [(c["name"], c["rules"], c["status"]) for c in report["claims"]] == [
        (claim.name, list(claim.rules), "confirmed") for claim in all_claims()
    ]
    assert [e["status"] for e in report["explorations"]] == ["confirmed"] * 2
    assert [(t["name"], t["status"]) for t in report["theorems"]] == [
        (theorem.name, "confirmed") for theorem in THEOREMS
    ]
    assert all(0 <= t["vacuous"] < t["cases"] for t in report["theorems"])
    shown = capsys.readouterr().out
    assert shown.startswith("proved     a-call-commits-at-most-once")
    assert f"{len(all_claims())} lemmas: " in shown and "explored   done-stays-reachable" in shown


@pytest.mark.parametrize("where", ["own", "own.py"])
def test_an_equivalent_function_is_confirmed(capsys, where):
    assert against(capsys, f"should_retry={where}:reordered") == (0, "confirmed", None)


@pytest.mark.parametrize(
    ("function", "found"),
    [
        ("rare", "yours gives False and the spec's True, for used=70001"),
        ("crashes", "raises ZeroDivisionError"),
        ("exits", "yours exits the process"),
    ],
)
def test_a_function_that_differs_gets_a_counterexample(capsys, function, found):
    status, verdict, detail = against(capsys, f"gate.is_spent=own:{function}")
    assert (status, verdict) == (1, "refuted")
    assert detail.startswith(found)


@pytest.mark.parametrize(
    ("function", "why"),
    [
        ("lucky", "not pure"),
        ("dated", "not pure"),
        ("counts", "some paths were not tried"),
        pytest.param("spins", "did not return", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_be_settled_is_unknown(capsys, function, why):
    status, verdict, detail = against(capsys, f"is_spent=own:{function}", "--timeout", "0.5")
    assert (status, verdict) == (3, "unknown")
    assert why in detail


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("own:rare", "give DECISION="),
        ("is_spent=own.py", "give DECISION="),
        ("dispatch.should_rety=own:rare", "did you mean 'dispatch.should_retry'"),
        ("render=own:rare", "nothing can be held against task.render"),
        ("is_spent=absent.py:rare", "there is no file absent.py"),
        ("is_spent=own:rar", "did you mean 'rare'"),
        ("is_spent=own:LIMIT", "not a function"),
        ("is_spent=own:later", "not async"),
        ("should_retry=own:rare", "should_retry(kind, idempotent, attempts, max_attempts)"),
        ("should_retry=own:swapped", "has 'max_attempts' where"),
    ],
)
def test_a_wrong_call_names_its_cause(capsys, text, message):
    assert main(["prove", "--against", text]) == 2
    assert message in capsys.readouterr().err


def test_without_crosshair_it_says_what_to_install(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "harnesscheck._prove.solver", raising=False)
    monkeypatch.setitem(sys.modules, "crosshair.core_and_libs", None)
    assert main(["prove"]) == 2
    assert "pip install '/path/to/clone[prove]'" in capsys.readouterr().err


def test_the_example_on_the_proofs_page_is_refuted_as_the_page_says(project, capsys):
    page = proofs_page.render()
    (project / "retry.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    assert main(re.search(r"\$ harnesscheck (prove --against .*)", page)[1].split()) == 1
    shown = " ".join(capsys.readouterr().out.split())
    assert "yours gives True and the spec's False, for kind=Kind.TIMEOUT, idempotent=False" in shown


def test_what_the_garbage_collector_calls_is_not_blamed_on_the_function(capsys):
    def timing(phase, info):  # Hypothesis installs one like it
        time.perf_counter()

    thresholds = gc.get_threshold()
    gc.callbacks.append(timing)
    gc.set_threshold(1, 10**6)
    try:
        assert against(capsys, "should_retry=own:reordered") == (0, "confirmed", None)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(timing)
    assert gc.isenabled()
