"""The reference implementation as a target."""

import importlib
import importlib.util

from harness_spec import PARTS
from harnesscheck._target import Target

_MODULES = {
    part: importlib.import_module(f"{__name__}.{part}")
    for part in PARTS
    if importlib.util.find_spec(f"{__name__}.{part}")
}

target = Target(
    **{part: module.adapter for part, module in _MODULES.items()},
    features={f"{part}.{name}" for part, module in _MODULES.items() for name in module.FEATURES},
)
