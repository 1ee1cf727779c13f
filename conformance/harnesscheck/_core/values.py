"""Values on their way across a port. Each side gets its own copy, so neither can alter a fact."""

import traceback
from functools import partial
from pathlib import Path

from harness_spec import Json, JsonObject
from harness_spec._internal import copy_json
from harnesscheck._core.errors import SUITE_FOLDER

as_json = partial(copy_json, lenient=True)


def copy_object(value: JsonObject) -> dict[str, Json]:
    return {key: as_json(item) for key, item in value.items()}


def describe(error: BaseException) -> str:
    """Its type, its message, and the last line outside the suite that it passed through."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:200]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not file.startswith(SUITE_FOLDER) and Path(file).parent.name != "asyncio":
            return f"{text} ({Path(file).name}, line {line})"
    return text
