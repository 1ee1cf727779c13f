"""Tells a target's own source files from Python's, its libraries' and the suite's."""

import os
import sys
import sysconfig
from dataclasses import dataclass
from functools import partial
from typing import Self

import harness_spec
from harnesscheck._core.errors import SUITE_FOLDER

_SPEC_FOLDER = os.path.dirname(harness_spec.__file__) + os.sep
_IMPL = f"{os.sep}harness_impl{os.sep}"
_INSTALLED = ("*/site-packages/*", "*/dist-packages/*")
_STDLIB = sysconfig.get_path("stdlib") + os.sep


@dataclass(frozen=True, slots=True)
class OwnCode:
    """Every file that is not installed, and the adapter's own package even if it is."""

    package: str  # its folder or file
    reference: bool  # the adapter is the reference's
    folders: tuple[str, ...] = ()  # those in which the adapter's names lead to such files

    @classmethod
    def of(cls, adapter: object) -> Self:
        while isinstance(adapter, partial):
            adapter = adapter.func
        name = str(getattr(adapter, "__module__", ""))
        file = getattr(sys.modules.get(name.partition(".")[0]), "__file__", None) or ""
        package = file.removesuffix("__init__.py")
        return cls(package, name.startswith("harnesscheck.") and name.endswith("._reference"))

    def includes(self, file: str) -> bool:
        if file.startswith(SUITE_FOLDER):
            return self.reference and file.endswith("_reference.py")
        if _IMPL in file:
            return self.reference
        if not file.endswith(".py") or file.startswith(_SPEC_FOLDER):
            return False
        if f"-packages{os.sep}" in file:
            return bool(self.package) and file.startswith(self.package)
        return not file.startswith(_STDLIB)

    def omitted(self) -> list[str]:
        """Patterns for most of the other files, which the folders may hold as well."""
        installed = any(f"-packages{os.sep}" in folder + os.sep for folder in self.folders)
        return [f"{SUITE_FOLDER}*", f"{_SPEC_FOLDER}*", *(() if installed else _INSTALLED)]
