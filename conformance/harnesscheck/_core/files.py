"""Reading and writing the suite's own JSON files."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from harness_spec import Json, JsonObject
from harnesscheck._core.errors import UsageError

FORMAT = 1
_MAX_BYTES = 64 * 2**20


def write_text(path: str | Path, text: str) -> None:
    write_pieces(path, [text])


def write_pieces(path: str | Path, pieces: Iterable[str]) -> None:
    """Write all of it or nothing, making folders as needed. `-` is standard output."""
    if path == "-":
        sys.stdout.writelines(pieces)
        return
    target = Path(path)
    data = (piece.encode("utf-8", "backslashreplace") for piece in pieces)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            with target.open("wb") as file:
                file.writelines(data)
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with draft.open("wb") as file:
                file.writelines(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: str | Path, body: JsonObject) -> None:
    plain = path == "-"  # standard output may be a terminal, or in any encoding
    write_text(path, json.dumps({"format": FORMAT, **body}, indent=2, ensure_ascii=plain) + "\n")


def read_json(path: str | Path, what: str) -> dict[str, Json]:
    """A file that `write_json` wrote, without its format number. UTF-16 and a BOM are fine."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{path} is too large to be a {what}: the limit is 64 MiB")
        if not data.strip():
            raise UsageError(f"{path} is empty")
        body = json.loads(data)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(body, dict) or type(number := body.pop("format", None)) is not int:
        raise UsageError(f'{path} is not a {what}: it has no "format" number')
    if number != FORMAT:
        advice = "; upgrade harnesscheck" if number > FORMAT else ""
        raise UsageError(f"{path} has format {number}, and this release reads {FORMAT}{advice}")
    return body
