"""Ways to reach a target over the wire."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.wire.messages import request, to_line
from harnesscheck._targets.wire.server import Server

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).parent


def command(*words):
    return shlex.join([sys.executable, *map(str, words)])


def serving(target):
    return command("-m", "harnesscheck.serve", target)


def cli(*words, cwd):
    return subprocess.run(
        [sys.executable, "-m", "harnesscheck", *map(str, words)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=900,
    )


class Client:
    """Talks to a server in this process."""

    def __init__(self, target):
        self.server = Server(InProcess(target, served=True))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.server.close()

    def send(self, message):
        return json.loads(self.server.answer(to_line(message)))

    def call(self, method, **params):
        return self.send(request(1, method, params))
