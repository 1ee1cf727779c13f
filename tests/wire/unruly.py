"""`unruly.py VICE METHOD PIDS`: an adapter with no function, and one vice when METHOD is called.

It starts a process of its own, and adds both ids to the file PIDS.
"""

import json
import os
import signal
import subprocess
import sys
import time

vice, when, pids = sys.argv[1:]
GREETING = {"protocol": 1, "parts": {"task": []}}


def say(text):
    sys.stdout.buffer.write(text if isinstance(text, bytes) else text.encode() + b"\n")
    sys.stdout.flush()


def answer(number, **body):
    say(json.dumps({"jsonrpc": "2.0", "id": number, **body}))


def forever(action):
    while True:
        action()


def flood():
    for _ in range(100):
        sys.stderr.write("noise\n" * 20_000)


def mute():
    os.close(1)
    time.sleep(600)


def ignore_signals():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    time.sleep(600)


VICES = {
    "exits": lambda n: sys.exit(7),
    "exits-in-mid-line": lambda n: (say(b'{"jsonrpc"'), sys.exit(0)),
    "is-killed": lambda n: os.kill(os.getpid(), signal.SIGKILL),
    "stalls": lambda n: ignore_signals(),
    "closes-its-output": lambda n: mute(),
    "stops-reading": lambda n: (answer(n, result={}), time.sleep(600)),
    "drips": lambda n: forever(lambda: (say(b"."), time.sleep(0.01))),
    "sends-blank-lines": lambda n: forever(lambda: (say(b"\n"), time.sleep(0.001))),
    "floods-and-stalls": lambda n: forever(flood),
    "logs": lambda n: say("Server listening \x1b[2J"),
    "logs-json": lambda n: say('{"level": "info"}'),
    "echoes": lambda n: answer(n, method="step"),
    "wrong-id": lambda n: answer(n + 40, result={}),
    "id-as-text": lambda n: answer(str(n), result={}),
    "broken-json": lambda n: say('{"jsonrpc": "2.0", "id": '),
    "pretty-json": lambda n: say(json.dumps({"jsonrpc": "2.0", "id": n, "result": {}}, indent=2)),
    "nan": lambda n: answer(n, result={"facts": [float("nan")]}),
    "deep-json": lambda n: say('{"a":' + "[" * 500_000),
    "latin-1": lambda n: say(b'{"jsonrpc": "\xe9"}\n'),
    "endless-line": lambda n: forever(lambda: say(b"x" * 2**20)),
    "no-result": lambda n: answer(n),
    "no-facts": lambda n: answer(n, result={"facts": None}),
    "unknown-fact": lambda n: answer(n, result={"facts": [{"type": "guessed"}]}),
    "odd-error": lambda n: answer(n, error="oops"),
    "reports-a-fault": lambda n: answer(n, error={"code": -32603, "message": "x is undefined"}),
    "gives-up": lambda n: answer(n, error={"code": 1, "message": "it never returned"}),
    "was-stalled": lambda n: answer(n, error={"code": 2, "message": "a hiccup"}),
    "other-version": lambda n: answer(n, result={"protocol": 2, "offers": []}),
    "unknown-part": lambda n: answer(n, result={**GREETING, "parts": {"gates": []}}),
    "unknown-feature": lambda n: answer(n, result={**GREETING, "parts": {"dispatch": ["key"]}}),
    "no-part": lambda n: answer(n, result={**GREETING, "parts": {}}),
}
# After these it answers as it should.
FOIBLES = {"floods": flood, "pads": lambda: say(b"\r\n\n\xef\xbb\xbf")}

helper = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL if "closes" in vice else None)
with open(pids, "a") as file:
    print(os.getpid(), helper.pid, file=file)
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == when:
        print("its last words", file=sys.stderr, flush=True)
        if vice in VICES:
            VICES[vice](message["id"])
            continue
        FOIBLES[vice]()
    answer(
        message["id"], result={"hello": GREETING, "step": {"facts": []}}.get(message["method"], {})
    )
