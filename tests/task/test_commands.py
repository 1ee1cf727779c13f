import io
import json
import re
from pathlib import Path

import pytest

from harness_spec.task import Category, Metric, PostProcess
from harnesscheck._cli import main
from harnesscheck.task._samples import kind, line, record

ROOT = Path(__file__).parents[2]
EXAMPLES = [str(ROOT / "examples" / name) for name in ("tasks.jsonl", "generations.jsonl")]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, *records):
    Path(name).write_text("".join(line(one) + "\n" for one in records), encoding="utf-8")
    return name


def written():
    return json.loads(Path("out.json").read_bytes())


def test_the_examples_have_every_category_metric_and_post_process_rule():
    tasks = [json.loads(one) for one in Path(EXAMPLES[0]).read_bytes().splitlines()]
    for field, names in (
        ("category", Category),
        ("metric_name", Metric),
        ("post_process", PostProcess),
    ):
        assert {task[field] for task in tasks} == set(names)


def test_the_examples_score_as_the_manual_shows(capsys):
    assert main(["tasks", "score", *EXAMPLES, "--allow-code-exec"]) == 0
    table = capsys.readouterr().out
    assert re.search(r"all +10 +0.722", table)
    assert table in (ROOT / "docs/tasks.md").read_text(encoding="utf-8")


def test_validate_reports_every_fault_and_exits_1(capsys):
    tasks = save("tasks.jsonl", record("a"), record("b", category="MCQ", metric="f1"))
    assert main(["tasks", "validate", tasks, "--json", "out.json"]) == 1
    assert capsys.readouterr().out in (ROOT / "docs/tasks.md").read_text(encoding="utf-8")
    assert (written()["format"], written()["valid"]) == (1, 1)
    assert [(e["line"], e["field"], e["rule"]) for e in written()["errors"]] == [
        (2, "category", "task.field-values"),
        (2, "metric", "task.unknown-field-rejected"),
    ]


def test_a_dash_is_standard_input_and_standard_output(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(line(record()).encode("utf-16"))))
    assert main(["tasks", "validate", "-", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out) == {"format": 1, "valid": 1, "errors": []}


def test_a_files_text_cannot_drive_the_terminal(capsys):
    main(["tasks", "validate", save("t", record(**{"\x1b[2J": 1}))])
    assert "\\x1b[2J" in capsys.readouterr().out


def test_render_prints_nothing_of_a_faulty_file_unless_allowed(capsys):
    tasks = save("t", record("a"), record("b", prompt=""))
    assert main(["tasks", "render", tasks]) == 1
    out, err = capsys.readouterr()
    assert (out, "--allow-bad-tasks" in err) == ("", True)
    assert main(["tasks", "render", tasks, "--allow-bad-tasks"]) == 0
    assert capsys.readouterr().out == '{"task_id": "a", "prompt": "2+2?"}\n'


def test_score_refuses_a_faulty_file_unless_allowed():
    files = save("t", record("a"), record("a")), save("g", {"task_id": "a", "generation": "4"})
    assert main(["tasks", "score", *files]) == 1
    assert main(["tasks", "score", *files, "--allow-bad-tasks"]) == 0


def test_score_accounts_for_every_id_and_doubtful_letter():
    quiz = {**kind(Category.MCQ, "accuracy"), "post_process": "extract_letter"}
    tasks = save("t", *(record(name, **quiz) for name in "abcd"))
    pairs = [("a", "A. So: A"), ("a", "B"), ("b", "Cannot tell"), ("c", "B or A"), ("z", "A")]
    texts = save("g", *({"task_id": i, "generation": text, "seed": 1} for i, text in pairs))
    assert main(["tasks", "score", tasks, texts, "--json", "out.json"]) == 0
    result = written()
    assert result["mean"] == 0.25
    assert [(t["answer"], t["score"]) for t in result["tasks"]] == [
        ("A", 1),
        ("", 0),
        ("B", 0),
        ("", 0),
    ]
    lists = ("missing", "unknown", "repeated", "no_letter", "several_letters")
    assert [result[name] for name in lists] == [["d"], ["z"], ["a"], ["b"], ["c"]]


def test_an_unreadable_generation_is_missing_and_exits_1():
    tasks = save("t", record("a"), record("b"))
    texts = save("g", {"task_id": "a", "generation": "4"}, {"task_id": "b", "generation": None})
    assert main(["tasks", "score", tasks, texts, "--json", "out.json"]) == 1
    assert (written()["mean"], written()["missing"]) == (0.5, ["b"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["validate", "absent"], "cannot read absent"),
        (["validate", "t", "--json", "./t"], "would overwrite"),
        (["score", "-", "-"], "both"),
        (["score", *EXAMPLES], "--allow-code-exec"),
    ],
)
def test_a_wrong_call_exits_2_and_names_the_cause(capsys, words, cause):
    save("t", record())
    assert main(["tasks", *words]) == 2
    assert cause in capsys.readouterr().err


def test_json_on_standard_output_is_ascii_whatever_the_answers_hold(capsys):
    text = "\x9b2J \u202e \U0001f600"
    tasks = save("tasks.jsonl", record("a", post_process="none"))
    generations = save("generations.jsonl", {"task_id": "a", "generation": text})
    assert main(["tasks", "score", tasks, generations, "--json", "-"]) == 0
    output = capsys.readouterr().out
    assert (output.isascii(), json.loads(output)["tasks"][0]["answer"]) == (True, text)


@pytest.mark.parametrize("again", ["What is 2+2?", " what is  2 + 2?", "What is ２+２?"])
def test_a_task_among_its_own_examples_is_valid_with_a_warning(capsys, again):
    shots = [{"prompt": prompt, "completion": "4"} for prompt in ("What is 1+3?", again)]
    given = record("given", prompt="What is 2+2?", few_shot_examples=shots)
    tasks = save("t", given, record("fair", prompt="What is 2+3?", few_shot_examples=shots))
    message = "few_shot_examples[1] is the task's own prompt, with an answer"
    for words in (["render"], ["validate", "--json=out.json"], ["score", save("g")]):
        assert main(["tasks", words[0], tasks, *words[1:]]) == 0
        assert f"warning: given: {message}\n" in (told := capsys.readouterr().err)
        assert "fair" not in told
    assert written()["warnings"] == [{"task_id": "given", "message": message}]


def test_score_warns_of_a_check_that_passes_on_empty_code(capsys):
    checks = ["f() == 1", "def test():\n    assert f() == 1"]
    task = record("code", category="code_exec", metric_name="code_exec", targets=checks)
    answers = save("g", {"task_id": "code", "generation": "def f(): return 2"})
    assert (
        main(["tasks", "score", save("t", task), answers, "--allow-code-exec", "--json=out.json"])
        == 0
    )
    assert "warning: code: targets[1] passes on empty code" in capsys.readouterr().err
    assert [warning["message"][:10] for warning in written()["warnings"]] == ["targets[1]"]


def test_many_warnings_are_cut_short_on_the_terminal_and_whole_in_the_json(capsys):
    shots = [{"prompt": "x", "completion": "y"}]
    tasks = save("t", *(record(f"t{n}", prompt="x", few_shot_examples=shots) for n in range(50)))
    assert main(["tasks", "validate", tasks, "--json=out.json"]) == 0
    assert (len(capsys.readouterr().err.splitlines()), len(written()["warnings"])) == (11, 50)
