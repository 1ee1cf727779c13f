"""A scratch folder for each conversation, which outlasts a restart as a disk would."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory


class Folder:
    """It is made only if it is asked for."""

    def __init__(self) -> None:
        self._made: TemporaryDirectory[str] | None = None

    def path(self) -> Path:
        if self._made is None:
            self._made = TemporaryDirectory(prefix="harnesscheck-", ignore_cleanup_errors=True)
        return Path(self._made.name)

    def after_a_power_cut(self) -> "Folder":
        """A copy as it stands, since the old agent may still write while it is torn down."""
        copy = Folder()
        if self._made is not None:
            index = shutil.ignore_patterns("*-shm")  # SQLite rebuilds it; it is no part of the data
            shutil.copytree(self.path(), copy.path(), ignore=index, dirs_exist_ok=True)
        return copy

    def remove(self) -> None:
        if self._made is not None:
            self._made.cleanup()
