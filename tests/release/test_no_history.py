import os

import pytest

from tests.release.support import ROOT, python


@pytest.mark.release
def test_without_the_history_the_check_says_that_it_was_skipped(tmp_path):
    words = ["-m", "release", "-rs", "-p", "no:cacheprovider", "tests/release/test_old_names.py"]
    done = python("-m", "pytest", *words, cwd=ROOT, env={**os.environ, "GIT_DIR": str(tmp_path)})
    assert done.returncode == 0, done.stdout
    assert "release 1.0.0 was not checked" in done.stdout
    assert "passed" not in done.stdout
