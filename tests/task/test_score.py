import os
import select

import pytest

from harness_impl.task import CannotScore, score
from harnesscheck.task._samples import record

posix = pytest.mark.skipif(os.name != "posix", reason="code_exec needs process groups")


def value(metric, answer, *targets):
    return score(record(metric_name=metric, targets=list(targets)), answer).value


def run(answer, *checks, seconds=60):
    task = record(category="code_exec", metric_name="code_exec", targets=list(checks))
    return score(task, answer, allow_code_exec=True, code_timeout=seconds)


@pytest.mark.parametrize(
    ("metric", "answer", "targets", "expected"),
    [
        ("exact_match", " Paris\n", ["Rome", "Paris "], 1),
        ("exact_match", "paris", ["Paris"], 0),
        ("accuracy", "b", ["B"], 0),
        ("f1", "The cat sat.", ["a dog", "the cat"], 0.8),
        ("f1", "a a a", ["a b"], 0.4),
        ("f1", "-5", ["5"], 0),
        ("f1", "14.3", ["3.14"], 0),
        ("f1", "", ["a"], 0),
        ("rouge_l", "a b c d", ["a c b d"], 0.75),
        ("rouge_l", "包裹因大雪迟到", ["大雪使包裹迟到"], 4 / 7),
        ("bleu_4", "a b c d e", ["a b c d f"], (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25),
        ("bleu_4", "一二三四五", ["一二三四六"], (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25),
        ("bleu_4", "a  b", ["a b"], 1),
    ],
)
def test_a_metric_gives_the_score_worked_out_by_hand(metric, answer, targets, expected):
    assert value(metric, answer, *targets) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["f1", "rouge_l", "bleu_4"])
@pytest.mark.parametrize(
    ("text", "similar"),
    [
        ("今天天气很好。", "今天下雨。"),
        ("ねこがすきです", "いぬがすきです"),
        ("кошка сидит дома", "кошка спит дома"),
        ("แมวกินปลา", "แมวกินข้าว"),
        ("बिल्ली घर में है।", "कुत्ता घर में है।"),
    ],
)
def test_text_in_any_script_earns_partial_credit(metric, text, similar):
    assert value(metric, text, text) == 1
    assert 0 < value(metric, similar, text) < 1
    assert value(metric, "其他", text) == 0


def test_code_is_not_run_unless_allowed():
    with pytest.raises(CannotScore, match="allow_code_exec"):
        value("code_exec", "x = 1", "x == 1")


@posix
def test_code_scores_the_share_of_checks_that_pass_each_in_a_fresh_process():
    checks = ("x.pop() == 1", "assert x == [1]", "x == []", "if __name__ == '__main__': 1 / 0")
    result = run("x = [1]\nprint('hi')\nif __name__ == '__main__': input()", *checks)
    assert result.value == 0.5
    assert result.failures == (
        "targets[2]: the check is false",
        "targets[3]: ZeroDivisionError: division by zero",
    )


@posix
@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("import sys; sys.exit(0)", "exited"),
        ("import os; os._exit(0)", "exited"),
        ("def f(): raise SystemExit", "exited"),
        ("def f(:", "SyntaxError"),
        ("while True: print('x' * 2**20)", "OSError"),
    ],
)
def test_code_that_does_not_reach_the_end_of_its_check_has_not_passed(answer, why):
    result = run(answer, "f() is None")
    assert result.value == 0
    assert why in result.failures[0]


RIGHT, WRONG = (
    f'''def double(n):
    """
    >>> double(3)
    6
    """
    return {body}
'''
    for body in ("n + n", "n * n")
)
UNITTEST = """import sys, unittest
class Test(unittest.TestCase):
    def test(self): self.assertEqual(double(3), 6)
"""


@posix
@pytest.mark.parametrize(
    "check",
    [
        UNITTEST + "unittest.main()",
        UNITTEST + "if __name__ == '__main__': unittest.main(verbosity=2)",
        UNITTEST + "unittest.main(exit=False)",
        UNITTEST + "assert unittest.main(exit=False).result.wasSuccessful()",
        UNITTEST + "unittest.TextTestRunner().run(Test('test'))",
        "import doctest; doctest.testmod()",
        "import doctest; assert doctest.testmod().failed == 0",
        "__import__('doctest').testmod()",
        "import sys; sys.exit(double(3) != 6)",
        "from __main__ import double as twice; assert twice(3) == 6",
        "import inspect; assert 'n + n' in inspect.getsource(double)",
        "import multiprocessing as m; assert m.get_context('spawn').Pool(1).apply(double,[3]) == 6",
        pytest.param(
            "def test(): assert double(3) == 6\nif __name__ == '__main__':\n"
            "    import os, pytest; os.environ['PYTEST_DISABLE_PLUGIN_AUTOLOAD'] = '1'\n"
            "    pytest.main([__file__])",
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda check: check[-45:],
)
def test_code_runs_as_a_real_main_module_where_test_runners_find_it(check):
    assert run(RIGHT, check).failures == ()
    assert run(WRONG, check).value == 0


@posix
@pytest.mark.parametrize(
    "check", ["import unittest; unittest.main()", "import doctest; doctest.testmod()"]
)
def test_a_test_runner_that_finds_no_test_has_not_passed(check):
    assert run("x = 1", check).failures == ("targets[0]: no test was run",)


@posix
@pytest.mark.parametrize("answer", ["def double(n): exit(0)", "import sys; double = sys.exit"])
def test_an_exit_that_is_the_answers_does_not_pass_for_the_checks(answer):
    assert run(answer, "assert double(0) == 0", UNITTEST + "unittest.main()").value == 0


@posix
def test_an_answers_classes_belong_to_main_and_its_demo_does_not_run():
    answer = "class Box: pass\nif '__main__' == __name__: input()"
    assert run(answer, "Box.__module__ == '__main__'").value == 1


@posix
@pytest.mark.parametrize("count", [16, 300])
def test_threads_do_not_use_up_the_memory_limit(count):
    answer = f"""import threading
together = threading.Barrier({count} + 1)
for _ in range({count}): threading.Thread(target=lambda: ([0] * 999, together.wait())).start()
together.wait()"""
    assert run(answer, "True").failures == ()


@posix
def test_deeply_nested_folders_are_removed_and_cost_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    answer = (
        "import os\nfor _ in range(1500): os.mkdir('folder'); os.chdir('folder')\nos.chmod('.', 0)"
    )
    assert run(answer, "True").value == 1
    assert list(tmp_path.iterdir()) == []


@posix
def test_code_that_never_ends_times_out():
    result = run("import time; time.sleep(60)", "True", seconds=0.3)
    assert result.failures == ("targets[0]: timed out after 0.3 s",)


@pytest.mark.skipif(not os.path.exists("/proc"), reason="macOS does not enforce the memory limit")
def test_code_cannot_take_more_memory_than_the_limit():
    assert "MemoryError" in run("x = bytes(2**31)", "True").failures[0]


@posix
def test_code_runs_in_an_empty_folder_without_the_callers_environment(monkeypatch):
    monkeypatch.setenv("API_KEY", "made-up")
    assert run("import os", "not os.listdir() and 'API_KEY' not in os.environ").value == 1


@posix
def test_processes_that_the_code_started_are_killed(tmp_path):
    os.mkfifo(fifo := tmp_path / "alive")
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    answer = f"import os, time\nheld = open({str(fifo)!r}, 'w')\nif not os.fork(): time.sleep(60)"
    try:
        assert run(answer, "True").value == 1
        select.select([reader], [], [], 20)
        assert os.read(reader, 1) == b""  # it would raise while a writer lived
    finally:
        os.close(reader)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "5"])
def test_a_wrong_time_limit_is_refused_and_not_scored_as_a_timeout(seconds):
    with pytest.raises((TypeError, ValueError), match="code_timeout must be"):
        run("x = 1", "x == 1", seconds=seconds)


def test_only_true_allows_code_to_run():
    task = record(category="code_exec", metric_name="code_exec", targets=["True"])
    with pytest.raises(CannotScore, match="needs allow_code_exec=True"):
        score(task, "", allow_code_exec="false")
