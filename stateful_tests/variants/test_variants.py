"""No correct variant is accused of a rule that it meets."""

import ast
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness_spec import RULES, Level
from stateful_tests.suite import check, violated
from stateful_tests.variants.catalogue import NAMES, complaints, load, part_of

HERE = Path(__file__).parent
CHEAP = [name for name in NAMES if name.endswith("must_only") or name == "loop_generator"]


@pytest.mark.parametrize("name", CHEAP)
def test_a_variant_is_accused_of_nothing_that_it_meets(name):
    variant = load(name)
    report = check(variant.target, part_of(name))
    assert complaints(variant, report) == []
    assert bool(violated(report)) == bool(variant.unmet)


@pytest.mark.slow
def test_no_variant_is_accused_in_three_more_seeds():
    options = ["--first-seed", "1", "--seeds", "3", "--depth", "quick", "--jobs", "1"]
    command = [sys.executable, HERE.parents[1] / "scripts" / "variants.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(NAMES)} of {len(NAMES)} variants" in done.stdout


def test_a_violation_that_a_variant_does_not_list_is_a_complaint():
    variant = replace(load("loop_must_only"), unmet=())
    found = complaints(variant, check(variant.target, "loop", rules=("loop.replans",)))
    assert any(complaint.startswith("loop.replans is violated") for complaint in found)


@pytest.mark.parametrize("name", NAMES)
def test_a_variant_lists_only_shoulds_and_imports_neither_spec_nor_reference(name):
    assert all(RULES[rule].level is Level.SHOULD for rule in load(name).unmet)
    nodes = list(ast.walk(ast.parse((HERE / f"{name}.py").read_text(encoding="utf-8"))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    ours = {module for module in modules if module.startswith(("harness", "stateful_tests"))}
    port = f"harnesscheck.{part_of(name)}"
    helpers = {"stateful_tests.variants.variant", "stateful_tests.dispatch.sound"}
    assert ours <= {"harnesscheck", port, *helpers}
