import gzip
import io
import json
import tracemalloc

import pytest

from harness_impl.task import Generation, Problem, _lines, read_generations, read_tasks
from harnesscheck.task._samples import line, record

TASKS = [record(f"t{n}", prompt="Café\u2028 2+2?") for n in range(4)]
TEXT = "".join(line(task) + "\n" for task in TASKS)
GOOD, OTHER = (line(record(name)).encode() for name in ("a", "b"))


def read(data):
    return list(read_tasks(io.BytesIO(data)))


def outline(data):
    return [item.line if isinstance(item, Problem) else item["task_id"] for item in read(data)]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        *(TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16-be"),
        *(TEXT.replace("\n", end).encode() for end in ("\r\n", "\r", "\n \n\n", "\n\ufeff")),
        TEXT.rstrip().encode(),
    ],
    ids=lambda data: f"{len(data)}-{data[:4].hex()}",
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert read(data) == TASKS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (json.dumps(TASKS).encode(), "JSON array"),
        (json.dumps(TASKS, indent=2).encode("utf-16"), "JSON array"),
        (json.dumps(TASKS * 2000, indent=2).encode(), "JSON array"),
        (b"[\n" + GOOD + b",\n" + OTHER + b"\n]", "JSON array"),
        ("\n".join(json.dumps(task, indent=2) for task in TASKS).encode(), "pretty-printed"),
        (b'task_id;prompt\na;"x\ny"\nb;z\n', "CSV"),
        (TEXT.replace("\u2028", "").encode("cp1252"), "legacy encoding"),
        (TEXT.replace("é\u2028", "表示").encode("shift_jis"), "legacy encoding"),
        (gzip.compress(GOOD, mtime=0), "gzip"),
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n\r\n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_file_in_another_form_gets_one_message_that_names_it(data, cause):
    [problem] = read(data)
    assert cause in f"{problem.fault.message} {problem.fault.hint}"


BAD_LINES = [
    *(b"\xff", b"\xff\xfe", b"[", b"{", b"[1]", b"a,b", b"\0\0", b"null", b'{"a": "\r"}'),
    *(b"[" * 100_000, b'{"a": ' + b"9" * 5000 + b"}", b'{"a": 1e999}', b'{"a": NaN}'),
    *(b'{"a": 1, "a": 1}', b"{} {}"),
    *(b"\0{", b"{\0", b"\xff\xfe\0", b"\x1f\x8b"),  # found by fuzzing: they look like other forms
]


@pytest.mark.parametrize("bad", BAD_LINES, ids=lambda bad: repr(bad[:12]))
def test_a_bad_line_is_reported_by_number_and_costs_no_other(bad):
    assert outline(b"\n".join([GOOD, b"", bad, OTHER])) == ["a", 3, "b"]
    assert outline(b"\n".join([bad, GOOD, OTHER])) == [1, "a", "b"]


def test_utf16_that_is_cut_in_mid_character_loses_only_its_last_line():
    assert outline(TEXT.encode("utf-16")[:-3]) == ["t0", "t1", "t2", 4]


def test_a_repeated_id_is_reported_but_a_rejected_line_takes_no_id():
    flawed = line(record("b", prompt="")).encode()
    assert outline(b"\n".join([GOOD, flawed, OTHER, GOOD])) == ["a", 2, "b", 4]


@pytest.mark.parametrize(("depth", "expected"), [(100, ["a"]), (101, [1])])
def test_nesting_is_refused_past_100_levels(depth, expected):
    lists = b"[" * (depth - 2) + b"]" * (depth - 2)
    assert outline(GOOD[:-1] + b', "metadata": {"y": [], "x": ' + lists + b"}}") == expected


@pytest.mark.parametrize("extra", [1, 2, 3, 1000])
def test_a_line_past_the_limit_costs_no_other(monkeypatch, extra):
    monkeypatch.setattr(_lines, "MAX_LINE", len(GOOD))
    data = b"\r\n".join([GOOD, OTHER[:-1] + b" " * extra + b"}", OTHER, b"x"])
    assert outline(data) == ["a", 2, "b", 4]


def test_reading_keeps_the_ids_and_not_the_records():
    lines = (line(record(f"t{n}", prompt="x" * 20_000)) for n in range(1000))
    stream = io.BytesIO("\n".join(lines).encode())
    tracemalloc.start()
    try:
        assert sum(isinstance(item, dict) for item in read_tasks(stream)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 8_000_000  # of 20 MB read
    finally:
        tracemalloc.stop()


def test_a_generations_other_fields_are_ignored_whatever_they_hold():
    data = b'{"task_id": "a", "generation": "x", "p": -Infinity, "p": 1}\n{"task_id": "b"}'
    first, second = read_generations(io.BytesIO(data))
    assert first == Generation("a", "x", 1)
    assert (second.line, second.fault.field) == (2, "generation")
