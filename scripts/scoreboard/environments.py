"""Builds an environment for each program, from the pins beside it. They do not all fit into one."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "scripts/scoreboard/programs"
ENVIRONMENTS = ROOT / "build/scoreboard/envs"
NODE = ENVIRONMENTS / "node"


def search_path(program: str) -> str:
    """A PATH on which `python`, `node` and the CLIs are those of the program's environment."""
    own = ENVIRONMENTS / program
    folders = (own / "bin", own / "node_modules/.bin", NODE / "bin")
    return os.pathsep.join([*map(str, folders), os.defpath])


def versions(program: str, packages: Sequence[str]) -> dict[str, str]:
    source = PROGRAMS / program
    if (source / "package.json").exists():
        pinned = json.loads((source / "package.json").read_bytes())["dependencies"]
    else:
        pins = (source / "requirements.txt").read_text(encoding="utf-8").split()
        pinned = dict(pin.split("==") for pin in pins)
    return {package: pinned[package] for package in packages}


def build(program: str) -> Path:
    """The folder to run the program in. Packages are installed again only if a pin has changed."""
    source, folder = PROGRAMS / program, ENVIRONMENTS / program
    is_node = (source / "package.json").exists()
    pins = source / ("package-lock.json" if is_node else "requirements.txt")
    stamp = folder / f"installed-{hashlib.sha256(pins.read_bytes()).hexdigest()[:16]}"
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
    # Node looks for packages above the script, so the script has to be in the environment.
    shutil.copytree(source, folder if is_node else folder / "app", dirs_exist_ok=True)
    if not stamp.exists():
        (_install_node_packages if is_node else _install_python_packages)(folder)
        stamp.touch()
    return folder if is_node else folder / "app"


def _install_python_packages(folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]
    pins = folder / "app/requirements.txt"
    subprocess.run([*pip, "--no-deps", "--no-compile", "--requirement", pins], check=True)


def _install_node_packages(folder: Path) -> None:
    if not (NODE / "bin/node").exists():
        if shutil.which("micromamba") is None:
            sys.exit(f"Node 22 is needed: install micromamba, or put a Node 22 under {NODE}")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", NODE]
        subprocess.run([*create, "--channel", "conda-forge", "nodejs=22"], check=True)
    env = {**os.environ, "PATH": os.pathsep.join([str(NODE / "bin"), os.environ["PATH"]])}
    subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=folder, env=env, check=True)
