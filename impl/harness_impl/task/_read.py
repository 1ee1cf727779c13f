"""Reading task files and generation files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from harness_impl.task._lines import LegacyLines, Problem, Readable, numbered_lines
from harness_spec import Json, JsonObject
from harness_spec.task import Fault, Task, faults
from harness_spec.task._line import parse, unique_keys
from harness_spec.task._record import quote, repeated
from harness_spec.task._rules import FIELD_VALUES, REQUIRED_FIELDS

_GENERATION_FIELDS = ("task_id", "generation")


@dataclass(frozen=True, slots=True)
class Generation:
    task_id: str
    text: str
    line: int = 0


def read_tasks(stream: Readable) -> Iterator[Task | Problem]:
    """Each valid task of a binary stream, and every fault of its other lines. Only ids are kept.

    The stream may be UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, with any line
    ends, blank lines and no final newline. A JSON array, pretty-printed JSON, CSV, gzip, zip,
    Parquet or an empty file gives one problem, which names the form. So do all the lines in a
    legacy encoding together. A line over 16,000,000 characters, or nested over 100 deep, is
    refused.

    Where the rules leave a choice, it accepts blank targets and examples. It rejects an empty id,
    null for an optional field, and an extra field in an example. A rejected line does not use up
    its id.
    """
    first_lines: dict[str, int] = {}
    legacy = LegacyLines()
    for number, line in numbered_lines(stream):
        record = parse(line) if isinstance(line, str) else line
        if isinstance(record, Fault):
            if not legacy.claims(number, line, record):
                yield Problem(number, record)
            continue
        found = faults(record)
        task_id = record.get("task_id")
        if type(task_id) is str:
            # A rejected line takes no id, or it would cost the later line that has the same.
            first = first_lines.get(task_id) if found else first_lines.setdefault(task_id, number)
            if first and first != number:
                found.append(repeated(task_id, first))
        if found:
            yield from (Problem(number, fault) for fault in found)
        else:
            yield cast(Task, record)
    yield from legacy.problems()


def read_generations(stream: Readable) -> Iterator[Generation | Problem]:
    """Each line's `task_id` and `generation`. Other fields may hold anything, NaN included."""
    decoder = json.JSONDecoder(object_pairs_hook=_generation_fields)
    legacy = LegacyLines()
    for number, line in numbered_lines(stream):
        record = parse(line, decoder) if isinstance(line, str) else line
        if isinstance(record, Fault):
            if not legacy.claims(number, line, record):
                yield Problem(number, record)
            continue
        task_id, text = record.get("task_id"), record.get("generation")
        if isinstance(task_id, str) and isinstance(text, str):
            yield Generation(task_id, text, number)
        else:
            yield from (Problem(number, fault) for fault in _generation_faults(record))
    yield from legacy.problems()


def _generation_fields(pairs: list[tuple[str, Json]]) -> JsonObject:
    return unique_keys([pair for pair in pairs if pair[0] in _GENERATION_FIELDS])


def _generation_faults(record: JsonObject) -> Iterator[Fault]:
    hint = 'write {"task_id": "...", "generation": "..."}'
    for name in _GENERATION_FIELDS:
        if name not in record:
            yield Fault(REQUIRED_FIELDS, name, "a required field is missing", hint)
        elif not isinstance(record[name], str):
            yield Fault(FIELD_VALUES, name, f"{quote(record[name])} is not a string", hint)
