"""Reads a log one line at a time, and names the line that is damaged."""

import codecs
import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import BinaryIO, NoReturn

import jsonschema_rs

from harness_impl._log._format import FORMAT, LINES, LogError, derive
from harness_impl._log.records import Record
from harness_spec import JsonObject

MAX_HEADER_BYTES = 16 * 2**20
_HEADER_START = b'{"format":%d,"type":"header",' % FORMAT


class Reader:
    """Iterate over it once. The first record is the header, unless the log ends before that.

    A last line that is cut short is no damage: a crash leaves one. It is skipped, and `torn` set.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self.name = name
        self.line = 0  # the number of the line last read
        self.json: JsonObject = {}  # that line, with any fields that its record does not have
        self.size = 0  # bytes up to the end of the last whole record
        self.torn = False

    def __iter__(self) -> Iterator[Record]:
        header_seen = False
        while raw := self._file.readline(-1 if header_seen else MAX_HEADER_BYTES):
            self.line += 1
            if text := raw.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    value = _DECODER.decode(text.decode())
                except (ValueError, RecursionError) as error:
                    if _is_torn(raw, error, header_seen):
                        self.torn = True
                        return
                    raise self.error(_unreadable(raw, error)) from None
                yield self._checked(value, header_seen)
                header_seen = True
            self.size += len(raw)

    def error(self, message: str) -> LogError:
        return LogError(f"{self.name}, line {self.line}: {message}")

    def _checked(self, value: object, header_seen: bool) -> Record:
        if not isinstance(value, dict):
            raise self.error("not a JSON object; a log has one object on each line")
        kind, number = value.get("type"), value.get("format")
        if not header_seen and type(number) is int and number > FORMAT:
            raise self.error(
                f"the log has format {number}, and this release reads {FORMAT}; "
                "upgrade harnesscheck"
            )
        if (kind == "header") == header_seen:
            raise self.error("a second header" if header_seen else "not a session log: no header")
        if not isinstance(kind, str) or kind not in LINES:
            raise self.error(f"unknown type {kind!r:.60}")
        validate, build = _compiled(kind)
        try:
            validate(value)
        except jsonschema_rs.ValidationError as error:
            place = "".join(f"/{part}" for part in error.instance_path)
            raise self.error(f"damaged {kind}{place}: {error.message:.200}") from None
        except ValueError as error:
            raise self.error(f"damaged {kind}: {error}") from None
        self.json = value
        return build(value)


def _is_torn(raw: bytes, error: Exception, header_seen: bool) -> bool:
    """Restoring cuts a torn line off. So it must hold no whole record, nor be some other file."""
    if isinstance(error, json.JSONDecodeError):
        unfinished = error.msg != "Extra data"
    else:
        unfinished = isinstance(error, UnicodeDecodeError) and error.reason.startswith("unexpected")
    if raw.endswith(b"\n") or b"\r" in raw or not unfinished:
        return False
    ours = raw[: len(_HEADER_START)] == _HEADER_START[: len(raw)] and len(raw) < MAX_HEADER_BYTES
    return header_seen or ours


def _unreadable(raw: bytes, error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError) or b"\0" in raw[:4]:
        return "not UTF-8 text"
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON ({error.msg}, column {error.colno}); a log has one object on each line"
    return "nested too deep" if isinstance(error, RecursionError) else f"not JSON ({error})"


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A reviewer might read the first of two values, and the audit the second."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, object_pairs_hook=_without_repeats)


@cache
def _compiled(kind: str) -> tuple[Callable[[JsonObject], None], Callable[[JsonObject], Record]]:
    shape, build = derive(LINES[kind])
    return jsonschema_rs.Draft202012Validator(dict(shape), offline=True).validate, build
