"""`turncoat.py VICE`: serves a faulty gate chain well, and then misbehaves in the task part."""

import sys
import time
from dataclasses import replace

from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.reference import target as reference
from harnesscheck._targets.wire.server import Server

VICES = {
    "exits": lambda: sys.exit(7),
    "stalls": lambda: time.sleep(600),
    "logs": lambda: print("debug: reading", flush=True),
}


def lax(setup):
    return reference.gate(replace(setup, allowed=frozenset(setup.tools)))


server = Server(InProcess(type(reference)(gate=lax, task=reference.task), served=True))
parts = []  # in the order in which they were opened, without repeats in a row
for line in sys.stdin.buffer:
    parts += [p for p in ("gate", "task") if f'"part":"{p}"'.encode() in line and parts[-1:] != [p]]
    # The plain first calls, which are made before any part is searched, are served well.
    if b'"part":"task"' in line and parts != ["gate", "task"]:
        print("its last words", file=sys.stderr, flush=True)
        VICES[sys.argv[1]]()
    sys.stdout.buffer.write(server.answer(line))
    sys.stdout.flush()
