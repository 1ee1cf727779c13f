import shutil
import subprocess

import pytest

from tests.release.support import RELEASE, ROOT


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A folder with the release's examples, pinned surface and samples, and none of its code."""
    git = ["git", "-C", ROOT]
    find = [*git, "cat-file", "-e", f"{RELEASE}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(find, capture_output=True).returncode:
        pytest.skip(f"release 1.0.0 was not checked: the git history lacks commit {RELEASE[:7]}")
    folder = tmp_path_factory.mktemp("release")
    paths = ["examples", "tests/formats", "tests/surface/pinned.txt"]
    archive = subprocess.check_output([*git, "archive", RELEASE, *paths])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
