"""Readers that are right on tidy inputs: each needs an odd value or a large file."""

from dataclasses import replace

from harness_spec.task._values import OPTIONAL, REQUIRED
from harnesscheck.task import Reading
from harnesscheck.task._reference import read
from stateful_tests.mutant import Mutant
from stateful_tests.task.mutants import reader, target


def drop_empty_unknown_fields(record):
    return {k: v for k, v in record.items() if k in REQUIRED + OPTIONAL or v not in ("", [], {})}


def read_in_chunks(data):
    lines = data.split(b"\n")[:-1]
    accepted, bad_lines = [], []
    for start in range(0, len(lines), 1000):
        chunk = read(b"".join(line + b"\n" for line in lines[start : start + 1000]))
        accepted += chunk.accepted
        bad_lines += [start + number for number in chunk.bad_lines]
    return Reading(accepted=accepted, bad_lines=bad_lines)


def report_a_hundred_errors(data):
    reading = read(data)
    return replace(reading, bad_lines=sorted(reading.bad_lines)[:100])


MUTANTS = [
    Mutant(
        "drops_empty_unknown_fields",
        "task.unknown-field-rejected",
        reader(mend=drop_empty_unknown_fields),
    ),
    Mutant("forgets_ids_between_chunks", "task.unique-ids", target(read=read_in_chunks)),
    Mutant(
        "reports_a_hundred_errors", "task.bad-line-isolated", target(read=report_a_hundred_errors)
    ),
]
