"""What a program is given, how it is started, and that nothing of it is left."""

import json
import os
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
import venv
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program.scratch import DUMMY_KEY
from tests.program.support import HERE, plain, program

AGENT = f"import runpy; runpy.run_path({str(HERE / 'plain_agent.py')!r}, run_name='__main__')"


def script(folder, text, python=sys.executable):
    (folder / "agent.py").write_text(text)
    return program(shlex.join([str(python), "agent.py"]), folder=str(folder))


def test_it_gets_no_secret_and_leaves_nothing_in_the_users_directory(tmp_path, monkeypatch):
    secrets = ("OPENAI_API_KEY", "MISTRAL_API_KEY", "AWS_SECRET_ACCESS_KEY", "MY_OWN_NAME")
    for name in secrets:
        monkeypatch.setenv(name, "sk-real")
    project, dump = tmp_path / "project", tmp_path / "dump"
    project.mkdir()
    (project / "prompt.txt").write_text("relative paths work")
    (project / ".env").write_text("OPENAI_API_KEY=sk-real")
    text = f"""import json, os
assert not os.path.exists(".env")
assert open("prompt.txt").read() and not os.listdir(os.environ["HOME"])
open(os.path.expanduser("~/state"), "w").close()
json.dump(dict(os.environ), open({str(dump)!r}, "w"))
{AGENT}"""
    with script(project, text) as tried:
        assert not tried.broken("an unknown tool")
    env = json.loads(dump.read_text())
    assert "sk-real" not in env.values()
    assert env["OPENAI_API_KEY"] == env["MISTRAL_API_KEY"] == DUMMY_KEY
    assert sorted(os.listdir(project)) == [".env", "agent.py", "prompt.txt"]
    assert not Path(env["HOME"]).exists()


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_each_scenario_gets_its_own_copy_of_the_users_database(tmp_path, mode):
    text = f"""import sqlite3
database = sqlite3.connect("keys.db", isolation_level=None)
assert database.execute("SELECT * FROM paid").fetchall() == [("real",)]
database.execute("INSERT INTO paid VALUES ('test')")
{AGENT}"""
    with closing(sqlite3.connect(tmp_path / "keys.db", isolation_level=None)) as users:
        users.execute(f"PRAGMA journal_mode = {mode}")
        users.executescript("CREATE TABLE paid (id); INSERT INTO paid VALUES ('real')")
        with script(tmp_path, text) as tried:
            assert not tried.broken("an unknown tool")
        assert users.execute("SELECT * FROM paid").fetchall() == [("real",)]


@pytest.mark.parametrize(
    ("library", "forks"),
    [
        ("", True),
        (
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
            False,
        ),
        ("import socket; pair = socket.socketpair()", False),
        ("import os; born = os.getpid()\ndef use(): assert born == os.getpid()", False),
    ],
    ids=["plain", "thread", "socket", "breaks when forked"],
)
def test_it_is_forked_after_its_imports_unless_that_is_unsafe(tmp_path, library, forks):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    counter = f"open({str(tmp_path)!r} + '/' + __name__ + '.count', 'a').write('x')\n"
    (packages / "library.py").write_text(f"{counter}def use(): pass\n{library}")
    (packages / "late.py").write_text(counter)
    (tmp_path / "own.py").write_text(counter)
    text = f"import library\nimport own\nlibrary.use()\nimport late\n{AGENT}"
    with script(tmp_path, text, "env/bin/python") as tried:
        assert tried.subject.forks is forks
        counts = [tmp_path / f"{name}.count" for name in ("library", "late", "own")]
        for count in counts:
            count.write_text("")
        assert not tried.broken("an unknown tool")
    assert [count.read_text() for count in counts] == (["", "", "x"] if forks else ["x"] * 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import nothing_here", ["never called the model", "exit status 1", "No module named"]),
        (
            "import os, urllib.request as u\n"
            "u.urlopen(os.environ['OPENAI_BASE_URL'] + '/messages',"
            """b'{"tools": [{"name": "ls"}]}')""",
            [
                "never offered",
                "1 request in Anthropic Messages, offering ls",
                "HARNESSCHECK_MCP_URL",
                "list them under [tools]",
            ],
        ),
        (f"import sys; sys.argv.append('turns=2'); {AGENT}", ["max-model-requests = 2"]),
    ],
    ids=["crashes", "has no MCP", "has a low limit"],
)
def test_a_program_that_cannot_be_judged_is_told_why(tmp_path, text, expected):
    with pytest.raises(UsageError) as raised, script(tmp_path, text):
        pass
    assert [words for words in expected if words not in str(raised.value)] == [], raised.value


def test_a_command_that_does_not_exist_is_named():
    with pytest.raises(UsageError, match="cannot start no-such-agent"), program("no-such-agent"):
        pass


def test_state_that_outlives_a_scenario_is_refused(tmp_path):
    (tmp_path / "history.json").write_text('[{"role": "user", "content": "Hello."}]')
    with (
        pytest.raises(UsageError, match="calls of an earlier conversation"),
        program(plain("resume"), folder=str(tmp_path)),
    ):
        pass


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_when_the_suite_is_stopped(tmp_path, number):
    """Not even a grandchild that has left the process group and lost its parent."""
    pids, scratch = tmp_path / "pids", tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "agent.py").write_text(f"""import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
with open({str(pids)!r}, "a") as file:
    print(os.getpid(), file=file)
time.sleep(300)
""")
    command = [
        sys.executable,
        "-m",
        "harnesscheck",
        "verify",
        "--run",
        f"{sys.executable} agent.py",
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as suite:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 2)
        started = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
        suite.send_signal(number)
    wait_until(lambda: not any(process.is_running() for process in started))
    wait_until(lambda: not list(scratch.glob("harnesscheck-program-*")))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
