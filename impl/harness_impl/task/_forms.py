"""What a file is, judged by its beginning: its encoding, and whether it is JSON Lines at all."""

import codecs
import csv
import json

from harness_spec.task import Fault
from harness_spec.task._line import unreadable

_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MAGIC = {
    b"\x1f\x8b\x08": ("gzip-compressed", "unpack it, or pipe it in: gunzip -c FILE"),
    b"\x28\xb5\x2f\xfd": ("zstd-compressed", "unpack it, or pipe it in: zstd -dc FILE"),
    b"PK\x03\x04": ("a zip archive or a spreadsheet", "export it with one JSON object a line"),
    b"PAR1": ("a Parquet table", "export it with one JSON object a line"),
    b"version https://git-lfs": ("a Git LFS pointer", "fetch its content: git lfs pull"),
}
_SAMPLE_LINES = 1000


def encoding_of(head: bytes) -> str:
    """UTF-16 or UTF-32 by a byte-order mark or a first brace; otherwise UTF-8."""
    if b'"task_id"' in head:  # a damaged first line must not cost the others
        return "utf-8"
    for encoding in _WIDE:
        mark = "\ufeff".encode(encoding)
        # Wide JSON has zero bytes. Without any, 0xFF 0xFE is only a damaged first line.
        marked = head.startswith(mark) and (b"\0" in head or head == mark)
        if marked or head.startswith(tuple(start.encode(encoding) for start in "{[")):
            return encoding
    return "utf-8"


def wrong_form(head: bytes, text: str, whole: bool) -> Fault | None:
    """Why a file that begins so is not JSON Lines. `whole` says that nothing follows `text`."""
    for magic, (form, hint) in _MAGIC.items():
        if head.startswith(magic):
            return _not_json_lines(form, hint)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = [line for line in (lines if whole else lines[:-1]) if line.strip()]
    if lines and lines[0].lstrip().startswith("[") and _one_value_spans(lines, whole):
        return _not_json_lines("a JSON array", "write one object a line: jq -c '.[]' FILE")
    if any(_is_record(line) for line in lines[:_SAMPLE_LINES]):
        return None  # whatever else is wrong must not cost this line
    if lines and lines[0].lstrip().startswith("{") and _one_value_spans(lines, whole):
        return _not_json_lines("pretty-printed JSON", "write one object a line: jq -c . FILE")
    if _is_table(lines[:20]):
        return _not_json_lines("a CSV or TSV table", "convert each row to a JSON object on a line")
    if text.count("\0") > len(text) // 10:
        return _not_json_lines("binary data", "give a text file with one JSON object a line")
    return None


def _not_json_lines(form: str, hint: str) -> Fault:
    return unreadable(f"the file is {form}, not JSON Lines", hint)


def _is_record(line: str) -> bool:
    """Whether the line is an object by itself, rather than an indented piece of a larger one."""
    try:
        return line.lstrip(" \t").startswith("{") and (
            "task_id" in json.loads(line) or line.startswith("{")
        )
    except (ValueError, RecursionError):
        return False


def _one_value_spans(lines: list[str], whole: bool) -> bool:
    """Whether the first JSON value runs on, well formed, past the first line."""
    text = "\n".join(lines).strip()
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError as error:
        # It ran out with the sample, or has a slip further down, such as a trailing comma.
        return (not whole and error.pos >= len(text) and len(lines) > 1) or error.lineno > 3
    except (ValueError, RecursionError):
        return False
    return "\n" in text[:end]


def _is_table(lines: list[str]) -> bool:
    if not lines or any(line.lstrip().startswith(("{", "[")) for line in lines[:1]):
        return False
    for delimiter in ",;\t|":
        try:
            rows = list(csv.reader((line[:10_000] for line in lines), delimiter=delimiter))
        except csv.Error:
            continue
        header = any(len(row) > 1 and "task_id" in map(str.strip, row) for row in rows)
        even = len(rows) > 1 and len(rows[0]) > 1 and all(len(r) == len(rows[0]) for r in rows[:-1])
        if header or even:
            return True
    return False


def _escape(error: UnicodeError) -> tuple[str, int]:
    """Like `surrogateescape`, which gives up on the low bytes of broken UTF-16."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


ESCAPE_WIDE = "harness_impl.escape"
codecs.register_error(ESCAPE_WIDE, _escape)
