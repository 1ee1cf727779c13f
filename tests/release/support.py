"""Runs the current code as a user does: only public names and the command line."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASE = "62699da3f449a8f67e5826b6a3886a04679e0952"  # 1.0.0
SPECS = {"spec-1.0": ("--spec", "1.0"), "default-spec": ()}


def python(*words, **options):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def cli(*words):
    return python("-m", "harnesscheck", *words)


def verify(*words):
    """The exit status of `verify`, and its report."""
    done = cli("verify", *words, "--effort", "quick", "--json", "-")
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.returncode, json.loads(done.stdout)


def verdicts(report):
    return {rule["id"]: rule["verdict"] for rule in report["rules"]}
