"""The reference implementation as a target."""

import importlib

from harness_spec import PARTS
from harnesscheck._targets.target import Target

_MODULES = {part: importlib.import_module(f"harnesscheck.{part}._reference") for part in PARTS}

target = Target(
    **{part: module.adapter for part, module in _MODULES.items()},
    features={f"{part}.{name}" for part, module in _MODULES.items() for name in module.FEATURES},
)
