import os
import shutil

import pytest

from tests.typescript.support import EXAMPLE, missing


@pytest.fixture
def dist():
    """The built example. In CI, where it must be there, its absence is a failure."""
    if reason := missing():
        (pytest.fail if os.environ.get("REQUIRE_TYPESCRIPT") else pytest.skip)(reason)
    return EXAMPLE / "dist"


@pytest.fixture
def edited(dist, tmp_path):
    """Gives a copy of the build with these (file, old, new) replacements made in it."""

    def edit(*replacements):
        copy = shutil.copytree(dist, tmp_path / "dist")
        shutil.copy(EXAMPLE / "package.json", tmp_path)
        (tmp_path / "node_modules").symlink_to(EXAMPLE / "node_modules", target_is_directory=True)
        for file, old, new in replacements:
            text = (copy / file).read_text(encoding="utf-8")
            assert text.count(old) == 1, f"{file} no longer holds {old!r} exactly once"
            (copy / file).write_text(text.replace(old, new), encoding="utf-8")
        return copy

    return edit
