"""A small bank, and a planner that keeps what it is told."""

import asyncio
import json

from harness_impl import Call, Harness, Policy, Step, Tool, TransientError, current_attempt
from harness_impl.loop import ScriptedPlanner

AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}}


class Bank:
    """A call takes `takes` seconds, is busy for its first `busy` attempts, and returns `reply`."""

    def __init__(self):
        self.entries, self.keys, self.running = [], [], 0
        self.tools = [Tool("pay", self.handle, AMOUNT), Tool("read", self.handle, idempotent=True)]

    async def handle(self, arguments):
        attempt = current_attempt()
        self.entries.append((attempt.tool, arguments.get("amount")))
        self.keys.append(attempt.key)
        self.running += 1
        try:
            await asyncio.sleep(arguments.get("takes", 0))
        finally:
            self.running -= 1
        if attempt.number <= arguments.get("busy", 0):
            raise TransientError("busy")
        return arguments.get("reply", "ok")


class Session:
    def __init__(self, *plans, log=None, redact=(), make=Harness, **policy):
        self.bank, self.planner = Bank(), ScriptedPlanner(*plans)
        self.harness = make(self.planner, self.bank.tools, Policy(**policy), log=log, redact=redact)

    @property
    def outcomes(self):
        return [outcome for past in self.planner.requests[-1].history for outcome in past.outcomes]

    @property
    def told(self):
        return [outcome.error or outcome.value for outcome in self.outcomes]


def pay(amount, **more):
    return Call("pay", {"amount": amount, **more})


def read(amount, **more):
    return Call("read", {"amount": amount, **more})


def step(*calls):
    return Step(calls)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
