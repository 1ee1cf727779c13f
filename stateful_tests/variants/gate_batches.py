"""An async chain that takes the whole list, counted in bytes.

A turn is a batch: decided in order, then run and booked last call first. Custom gates stand between
the built-in ones, in reverse. The middle of a long output is cut. Reasons carry a random number,
and settings that could allow nothing are rejected.
"""

import asyncio
import itertools
import json
import re
import uuid
from collections import Counter

from harnesscheck import Target, gate
from stateful_tests.variants.variant import Variant


def size(text):
    return len(text.encode(errors="replace"))


def ends(text, room):
    if size(text) <= room:
        return text
    data, half = text.encode(errors="replace"), (room - size("…")) // 2
    if half <= 0:
        return ""
    return data[:half].decode(errors="ignore") + "…" + data[-half:].decode(errors="ignore")


def texts(args):
    """Keys are searched too."""
    return [json.loads(text) for text in re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(args))]


class Session:
    def __init__(self, setup):
        if not (setup.allowed and setup.window and setup.budget and all(setup.shares.values())):
            raise ValueError("this chain would allow nothing")
        self.setup, self.spent, self.latest = setup, Counter(), None
        self.rows, self.shown, self.outcomes, self.refusals = [], [], [], 0
        self.gates = [
            ("whitelist", lambda c: c.tool in setup.allowed),
            ("regex", self.harmless),
            ("recency", self.fresh),
            ("budget", lambda c: self.spent.total() < setup.budget),
            ("per-tool", lambda c: self.spent[c.tool] < setup.shares.get(c.tool, float("inf"))),
        ]
        for own, place in zip(setup.custom, itertools.cycle((4, 2, 1))):
            self.gates.insert(place, (own.name, lambda c, own=own: own.check(c.tool) is None))

    def harmless(self, call):
        return not any(re.search(p, t) for t in texts(call.arguments) for p in self.setup.patterns)

    def fresh(self, call):
        exempt = self.latest is None or call.tool in self.setup.refreshers
        return exempt or call.turn - self.latest <= self.setup.window

    def admit(self, call):
        decisions = []
        for name, passes in self.gates:
            try:
                allowed = passes(call)
            except Exception:
                allowed = False
            decisions.append(gate.GateDecision(name, allowed, f"ticket {uuid.uuid4()}"))
            if not allowed:
                self.refusals += 1
                self.shown.append(f"The {name} gate has refused {call.tool}.")
                break
        self.outcomes.append(gate.Outcome(call.turn, call.tool, allowed, decisions))
        return allowed

    async def serve(self, call):
        await asyncio.sleep(0.25)
        result = self.setup.run(call.tool, call.arguments)
        if not result.ok:
            raise RuntimeError(result.text)
        text = ends(result.text, min(self.setup.cap, self.setup.budget - self.spent.total()))
        self.shown.append(text)
        self.rows.append(gate.Row(call.turn, call.tool, size(text)))
        self.spent[call.tool] += size(text)
        self.latest = call.turn

    async def run(self, calls):
        for _, batch in itertools.groupby(calls, lambda call: call.turn):
            for call in reversed([call for call in batch if self.admit(call)]):
                try:
                    await self.serve(call)
                except Exception:
                    self.shown.append(f"{call.tool} has failed.")
        return gate.Report(
            outcomes=self.outcomes, rows=self.rows, refusals=self.refusals, shown=self.shown
        )


async def adapter(setup):
    return gate.WholeList(run=Session(setup).run, count=size)


FEATURES = {"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"}
VARIANT = Variant(Target(gate=adapter, features=FEATURES))
