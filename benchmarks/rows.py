"""What is measured, against what, and the target."""

from typing import NamedTuple


class Row(NamedTuple):
    name: str
    module: str  # its function there has the row's name
    ours: str
    against: str
    target: float
    unit: str = "µs"


ROWS = (
    Row(
        "dispatch",
        "dispatch",
        "a no-op async call with a schema, a timeout, retry and slots",
        "`asyncio.timeout`, a compiled jsonschema validator and stamina",
        0.5,
    ),
    Row(
        "harness",
        "sessions",
        "each further call in a session's batch, gates included",
        "the fastest of three frameworks",
        0.5,
    ),
    Row(
        "durable",
        "durable",
        "one keyed call on the SQLite store",
        "two bare synced SQLite commits",
        1.5,
        "ms",
    ),
    Row(
        "durable-batch",
        "durable",
        "each of 64 concurrent keyed calls",
        "the same two commits",
        0.5,
        "ms",
    ),
    Row("gate-growth", "growth", "a gate decision with 100,000 ledger rows", "with 100", 1.2),
    Row("loop-growth", "growth", "a step in a session of 100,000 steps", "of 1,000", 1.2),
    Row("key-memory", "dispatch", "memory after a million keyed calls", "after 100,000", 1.2, "MB"),
    Row(
        "search",
        "search",
        "each judged step of `verify --part dispatch`, one job",
        "each step of a plain Hypothesis machine",
        0.4,
    ),
    Row(
        "first-bug",
        "search",
        "from the start of the search to the shrunk duplicate-key race",
        "the same machine",
        0.1,
        "s",
    ),
    Row(
        "all-bugs",
        "all_bugs",
        "from the start of the search to a shrunk counterexample, over all dispatch mutants",
        "the public Hypothesis machine alone",
        0.1,
        "s",
    ),
    Row("program", "program", "a LangChain scenario under `--run`", "a cold start", 0.2, "s"),
    Row("trace-audit", "commands", "`audit` of 200,000 spans", "`json.loads`", 5, "s"),
    Row("validate", "commands", "`tasks validate` on 200,000 records", "`json.loads`", 3, "s"),
    Row("start-up", "commands", "`harnesscheck --help`", "`import hypothesis`", 0.5, "ms"),
)

FURTHER_ROWS = (
    Row(
        "harness-turn",
        "sessions",
        "each further call with a model request of its own",
        "the fastest of three frameworks",
        0.5,
    ),
    Row("audit-growth", "growth", "auditing a call in a log of 3,000", "of 300", 1.2),
    Row("restore-growth", "growth", "restoring a call in a log of 3,000", "of 300", 1.2),
    Row("score-growth", "growth", "scoring a task in a file of 10,000", "of 1,000", 1.2),
)
