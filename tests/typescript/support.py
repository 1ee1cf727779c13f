"""Runs the suite on the TypeScript example, as a user does."""

import json
import shlex
import shutil

from harness_spec import RULES
from tests.wire.support import ROOT, cli

EXAMPLE = ROOT / "examples/typescript"


def missing():
    """Why the example cannot be run, if it cannot."""
    if shutil.which("node") is None:
        return "the TypeScript example needs Node 20, and there is no `node` on the PATH"
    if not all((EXAMPLE / name).exists() for name in ("dist/adapter.js", "node_modules")):
        return "the TypeScript example is not built: run `make typescript`"
    return None


def node(*words):
    return shlex.join(["node", *map(str, words)])


def verify(command, part, out):
    """The report's entry for each rule of the part, by id."""
    flags = ("--part", part, "--effort", "quick", "--out", out, "--json", "-")
    done = cli("verify", "--cmd", command, *flags, cwd=out)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert not any(part["lost"] for part in report["parts"])
    return {rule["id"]: rule for rule in report["rules"]}


def not_holding(rules):
    """Of those that a program behind a pipe can show: it has no `environment` of ours."""
    return {
        name.partition(".")[2]: rule["verdict"]
        for name, rule in rules.items()
        if rule["verdict"] != "holds" and RULES[name].needs != ("environment",)
    }
