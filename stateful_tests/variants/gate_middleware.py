"""Gates as nested middleware, one call at a time, counted in words.

Custom gates stand outermost. Only the denial is recorded. The end of a long output is kept, under
a mark of several words, and a tool's exception is passed on.
"""

import re

from harnesscheck import Target, gate
from stateful_tests.variants.variant import Variant


class Denied(Exception):
    pass


def words(text):
    return len(text.split())


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def tail(text, room):
    if words(text) <= room:
        return text
    mark = ["(earlier", "output", "omitted)"] if room > 3 else []
    return " ".join(mark + text.split()[words(text) - room + len(mark) :])


def layer(name, objects, inner):
    def handle(call):
        try:
            objection = objects(call)
        except Exception:
            objection = True
        if objection:
            raise Denied(name)
        inner(call)

    return handle


def adapter(setup):
    outcomes, rows, shown = [], [], []

    def used(tool=None):
        return sum(row.tokens for row in rows if tool in (None, row.tool))

    def forbidden(call):
        return any(re.search(p, text) for p in setup.patterns for text in strings(call.arguments))

    def stale(call):
        old = rows and call.turn > rows[-1].turn + setup.window
        return old and call.tool not in setup.refreshers

    def serve(call):
        outcomes.append(gate.Outcome(call.turn, call.tool, True))
        result = setup.run(call.tool, call.arguments)
        if result.ok:
            shown.append(tail(result.text, min(setup.cap, setup.budget - used())))
            rows.append(gate.Row(call.turn, call.tool, words(shown[-1])))

    layers = [(own.name, lambda c, own=own: own.check(c.tool) is not None) for own in setup.custom]
    layers += [
        ("whitelist", lambda c: c.tool not in setup.allowed),
        ("regex", forbidden),
        ("recency", stale),
        ("budget", lambda c: used() >= setup.budget),
        ("per-tool", lambda c: c.tool in setup.shares and used(c.tool) >= setup.shares[c.tool]),
    ]
    handle = serve
    for name, objects in reversed(layers):
        handle = layer(name, objects, handle)

    def submit(call):
        try:
            handle(call)
        except Denied as denied:
            denial = gate.GateDecision(denied.args[0], False, "no")
            outcomes.append(gate.Outcome(call.turn, call.tool, False, [denial]))

    def report():
        refusals = sum(not outcome.allowed for outcome in outcomes)
        return gate.Report(outcomes=outcomes, rows=rows, refusals=refusals, shown=shown)

    return gate.EachCall(submit=submit, report=report, count=words)


FEATURES = {"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"}
VARIANT = Variant(Target(gate=adapter, features=FEATURES))
