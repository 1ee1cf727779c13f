"""An async chain whose gates are queries on a ledger in SQLite.

Its counter charges three tokens for any message, an empty one too. Every output is shown inside a
wrapper, which is booked. A long one is halved until it fits, so less is kept than might be.
"""

import json
import re
import sqlite3

from harnesscheck import Target, gate
from stateful_tests.variants.variant import Variant

DENIALS = {
    "whitelist": "SELECT :tool NOT IN (SELECT value FROM json_each(:allowed))",
    "regex": "SELECT count(*) FROM json_tree(:args) AS a, json_each(:patterns) AS p"
    " WHERE a.type = 'text' AND a.atom REGEXP p.value",
    "recency": "SELECT :turn - max(turn) > :window FROM ledger",
    "budget": "SELECT total(tokens) >= :budget FROM ledger",
}


def count(text):
    return 3 + len(text) // 3


def wrapped(text, cap):
    cut = ""
    while text and count(text) > cap:
        text, cut = text[: len(text) // 2], ' cut="yes"'
    return f"<output{cut}>{text}</output>"


def adapter(setup):
    db, outcomes, shown, refused = sqlite3.connect(":memory:"), [], [], []
    db.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text)))
    db.execute("CREATE TABLE ledger (turn, tool, tokens)")
    settings = {"window": setup.window, "budget": setup.budget}
    settings |= {"allowed": json.dumps([*setup.allowed]), "patterns": json.dumps(setup.patterns)}

    def decisions(call):
        values = settings | {
            "tool": call.tool,
            "turn": call.turn,
            "args": json.dumps(call.arguments),
        }
        for name, query in DENIALS.items():
            if db.execute(query, values).fetchone()[0]:
                yield gate.GateDecision(name, False, query)
                return
            yield gate.GateDecision(name, True, "")

    async def submit(call):
        made = list(decisions(call))
        outcomes.append(gate.Outcome(call.turn, call.tool, made[-1].allowed, made))
        if not made[-1].allowed:
            refused.append(call)
            shown.append("<refused/>")
            return
        result = setup.run(call.tool, call.arguments)
        shown.append(wrapped(result.text, setup.cap))
        if result.ok:
            row = (call.turn, call.tool, count(shown[-1]))
            db.execute("INSERT INTO ledger VALUES (?, ?, ?)", row)

    async def report():
        rows = [gate.Row(*row) for row in db.execute("SELECT * FROM ledger")]
        return gate.Report(outcomes=outcomes, rows=rows, refusals=len(refused), shown=shown)

    return gate.EachCall(submit=submit, report=report, count=count)


VARIANT = Variant(
    Target(gate=adapter, features={"regex", "output-cap"}), unmet={"gate.budget-never-overshot"}
)
