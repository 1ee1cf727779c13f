"""Files as people save them, pack them and damage them."""

import codecs
import gzip
import io
import json
import re
import sys
import tracemalloc
from pathlib import Path

import pytest

from benchmarks.spans import write_spans
from harnesscheck._audit import json_stream
from harnesscheck._cli import main
from tests.audit.spans import CLEAN, TWICE, otlp, run
from tests.audit.test_transcripts import chat, written

FORMATS = Path(__file__).parents[1] / "formats"
SPANS = [run(2, arguments='{"to": "né"}'), run(3, arguments='{"to": "né"}')]
SAMPLES = {
    "one document": [otlp(*SPANS)],
    "a document a line": [otlp(span) for span in SPANS],
    "a list of documents": [[otlp(span) for span in SPANS]],
    "conversations": [written(chat, s) for s in ("user call:a user", "user call:a result:a")],
    "messages": [{"id": 7, "messages": written(chat, "user call:a user")}],
    "a log": [json.loads(line) for line in (FORMATS / "log-1.jsonl").read_bytes().splitlines()],
}


def text_of(values, indent=None):
    return "".join(json.dumps(v, indent=indent, ensure_ascii=False) + "\n" for v in values)


SAVED = {
    "with a byte-order mark": lambda values: codecs.BOM_UTF8 + text_of(values).encode(),
    "with CRLF": lambda values: text_of(values).replace("\n", "\r\n"),
    "indented": lambda values: text_of(values, 2),
    "with all three": lambda values: "\ufeff" + text_of(values, "\t").replace("\n", "\r\n"),
    "with blank lines": lambda values: "\n \n" + text_of(values).replace("\n", "\n\n"),
    "with no last line end": lambda values: text_of(values).rstrip(),
    "gzipped": lambda values: gzip.compress(text_of(values).encode()),
    "gzipped piecemeal": lambda values: b"".join(
        gzip.compress(text_of([value]).encode()) for value in values
    ),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(audit, sample, saved):
    plain, other = audit(SAMPLES[sample]), audit(SAVED[saved](SAMPLES[sample]))
    assert plain.status == (sample != "a log")
    assert (other.verdict, other.report["read"]) == (plain.verdict, plain.report["read"])


@pytest.mark.parametrize("window", [2, 7, 50, 400])
@pytest.mark.parametrize("sample", [name for name in SAMPLES if name != "a log"])
def test_a_value_larger_than_the_window_reads_the_same(audit, monkeypatch, sample, window):
    plain = audit(SAMPLES[sample])
    monkeypatch.setattr(json_stream, "WINDOW", window)
    monkeypatch.setattr("harnesscheck._audit.files._CHUNK", 3)
    for indent in (None, 1):
        other = audit(text_of(SAMPLES[sample], indent))
        assert (other.verdict, other.report["read"]) == (plain.verdict, plain.report["read"])


def test_spans_that_powershell_wrote_as_utf_16_read_the_same(audit):
    assert audit(text_of([otlp(*SPANS)], 4).encode("utf-16")).verdict == TWICE


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize(
    "damage",
    ['{"resourceSpans": [', '{"a": "b', "Starting up", "7", '{"a": 1}', "[" * 10**5],
    ids=lambda text: text[:20],
)
def test_a_damaged_line_is_named_and_costs_no_other(audit, damage, at, indent):
    pieces = [text_of([otlp(span)], indent) for span in SPANS]
    line = "".join(pieces[:at]).count("\n") + 1
    found = audit("".join([*pieces[:at], damage + "\n", *pieces[at:]]))
    assert found.verdict == TWICE
    assert [unread["line"] for unread in found.report["unread"]] == [line]


def test_damage_without_a_violation_is_no_pass(audit):
    found = audit(text_of([otlp(run(2))]) + "{oops\n")
    assert (found.status, found.report["verdict"], "passed" in found.text) == (
        2,
        "incomplete",
        False,
    )


def test_a_gzip_file_that_is_cut_short_is_read_as_far_as_it_goes(audit):
    found = audit(gzip.compress(text_of([otlp(*SPANS), otlp(run(4, "c2"))]).encode())[:-12])
    assert (found.verdict, "cannot be read to its end" in found.text) == (TWICE, True)


def test_a_conversation_past_the_limit_is_refused_and_the_next_is_read(audit, monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", 1000)
    monkeypatch.setattr(json_stream, "MAX_VALUE", 4000)
    monkeypatch.setattr("harnesscheck._audit.files._CHUNK", 100)
    large = written(chat, "user " * 1000)
    for value in (large, {"messages": large}):
        found = audit([value, otlp(*SPANS)])
        assert (found.verdict, "line 1: too large" in found.text) == (TWICE, True)


@pytest.mark.parametrize(
    ("content", "seems"),
    [
        ("", "it is empty"),
        ("Dear all,\nthe refunds are done.\n", "plain text"),
        ("tool,amount\npay,5\npay,5\n", "a table, such as CSV"),
        ("<!doctype html>\n<p>Sign in</p>", "HTML or XML"),
        (b"PK\x03\x04\x14\0\0\0", "a zip archive"),
        (b"\n\xb1\x01\n\x1c\n\x1a\n\x0cservice.name\x12\n", "OTLP in protobuf"),
        ("[{'role': 'user'}]", "Python's repr"),
        ('{"data": [{"traceID": "1", "spans": []}]}', "Jaeger"),
        ('[{"traceId": "1", "id": "2"}]', "Zipkin"),
        ('{"resourceLogs": []}', "OpenTelemetry logs"),
        ('{"task_id": "a"}\n{"task_id": "b"}\n', "a task file"),
        ('{"name": "a", "version": 1}', "JSON with the keys name, version"),
        ('[{"type": "human", "content": "Pay."}]', "JSON with the keys type, content"),
        ('{\n "resourceSpans": [\n  {"a" 1}]}', "begins on line 1 is damaged"),
        ((FORMATS / "report-1.json").read_text("utf-8"), "a report or a baseline"),
        ((FORMATS / "scenario-gate-1.json").read_text("utf-8"), "a saved scenario"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_another_kind_of_file_gets_one_message_that_names_it(audit, content, seems):
    found = audit(content)
    assert (found.status, seems in found.text, found.text.count("\n")) == (2, True, 1), found.text


def test_a_folder_is_one_body_of_evidence(audit, tmp_path):
    (tmp_path / "traces/monday").mkdir(parents=True)
    (tmp_path / "traces/monday/a.json.gz").write_bytes(gzip.compress(json.dumps(SPANS[0]).encode()))
    (tmp_path / "traces/README.md").write_text("Our traces.")
    (tmp_path / "traces/.hidden.json").write_text("{")
    found = audit(None, path="traces")
    assert (found.verdict, "README.md: left out" in found.text) == (CLEAN, True)
    (tmp_path / "traces/b.pb").write_bytes(b"\0\1\2")
    assert audit(None, path="traces").status == 2
    (tmp_path / "traces/c").write_text(json.dumps(otlp(SPANS[1])))
    (tmp_path / "traces/log").write_text(text_of(SAMPLES["a log"]))
    found = audit(None, "traces/log", path="traces")
    assert (found.verdict, found.report["read"]["logs"]) == (TWICE, 1)
    assert found.report["violations"][0]["file"] == str(Path("traces/c"))


def test_an_empty_folder_does_not_pass(audit, tmp_path):
    (tmp_path / "traces").mkdir()
    assert audit(None, path="traces").status == 2


def test_standard_input_is_read_and_standard_output_holds_only_the_json(monkeypatch, capsys):
    packed = gzip.compress(text_of([otlp(*SPANS)]).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert main(["audit", "-", "--json", "-"]) == 1
    assert json.loads(capsys.readouterr().out)["totals"]["violations"] == 1


def test_progress_is_shown_on_a_terminal(audit, monkeypatch):
    monkeypatch.setattr("harnesscheck._reporting.terminal.is_terminal", lambda stream: True)
    assert "reading input: 0 MiB" in audit([otlp(*SPANS)]).text


def test_memory_does_not_grow_with_the_spans_of_one_document(audit, tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", 2**15)
    monkeypatch.setattr("harnesscheck._audit.traces.collector._BATCH", 50)
    peaks = []
    for count in (6, 600, 1800):
        write_spans(tmp_path / "input", count)
        lines = map(json.loads, (tmp_path / "input").read_text().splitlines())
        spans = [s for line in lines for s in line["resourceSpans"][0]["scopeSpans"][0]["spans"]]
        (tmp_path / "input").write_text(json.dumps(otlp(*spans)))
        tracemalloc.start()
        assert audit(None).report["read"]["spans"] == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] * 1.3


def test_the_manuals_example_runs_as_shown(monkeypatch, capsys):
    monkeypatch.chdir(root := Path(__file__).parents[2])
    block = (root / "docs/audit.md").read_text("utf-8").split("```")[1]
    _, command, *shown, _, status = block.splitlines()
    assert main(command.split()[2:]) == int(status)
    expected = re.escape("\n".join(shown) + "\n").replace(re.escape("...\n"), r"(?:.*\n)*")
    assert re.fullmatch(expected, capsys.readouterr().out)


def test_the_report_neither_overwrites_an_input_nor_spoils_its_folder(audit, tmp_path):
    (tmp_path / "a.json").write_text(spans := json.dumps(otlp(run(2))))
    assert main(["audit", "--json", "a.json", "b.json"]) == 2
    assert (tmp_path / "a.json").read_text() == spans
    assert [main(["audit", ".", "--json", "report.json"]) for _ in range(2)] == [0, 0]


def test_a_long_line_that_is_cut_anywhere_costs_no_other(audit, monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", 20)
    monkeypatch.setattr("harnesscheck._audit.files._CHUNK", 10)
    line = json.dumps(otlp(run(7, trace=2), run(8, "c2", trace=2)))
    for cut in (*range(13, 90), *range(90, len(line), 31)):
        found = audit(line[:cut] + "\n" + text_of([otlp(span) for span in SPANS]))
        assert (found.verdict, found.report["totals"]["unread"]) == (TWICE, 1), cut
