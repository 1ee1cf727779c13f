"""Whether a unit of work costs more when there is much of it."""

import asyncio
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.commands import EXAMPLES, write_copies
from benchmarks.dispatch import ARGUMENTS, SCHEMA, refund
from benchmarks.measure import Figures, cpu, medians
from harness_impl import Call, FinalResult, Harness, Limits, PlanRequest, Policy, Step, Tool, gate
from harness_impl.loop import Loop, Outcome
from harness_spec.loop import Choice
from harnesscheck._cli import main

_TOOLS = [Tool("refund", refund, SCHEMA)]
_GATES = [
    gate.Whitelist(["refund"]),
    gate.Regex([r"\.env$"]),
    gate.Recency(3),
    gate.Budget(10**9),
    gate.PerToolBudget({"refund": 10**9}),
]
_POLICY = Policy(gates=_GATES, limits=Limits())


def gate_growth(
    few: int = 100, many: int = 100_000, decisions: int = 3000, repeats: int = 11
) -> Figures:
    def side(rows: int) -> Callable[[int], float]:
        chain = gate.GateChain(_GATES, rows=[gate.Row(turn, "refund", 5) for turn in range(rows)])

        def decide() -> None:
            for _ in range(decisions):
                assert chain.decide(gate.Call(rows, "refund", ARGUMENTS)).allowed

        return lambda _: cpu(decide) / decisions

    return Figures(*medians(repeats, side(many), side(few)))


def loop_growth(few: int = 1000, many: int = 100_000, repeats: int = 3) -> Figures:
    """The planner is asked before every step, as a model is, so its history grows too."""

    def sessions(count: int, steps: int) -> None:
        for _ in range(count):
            loop = Loop(_planner(steps), reflect=lambda outcomes: Choice.REPLAN)
            reply = loop.run("Refund the orders.")
            while not isinstance(reply, FinalResult):
                reply = loop.resume(Outcome(reply.calls[0], "refunded"))
            assert reply.used.tool_calls == steps

    def side(count: int, steps: int) -> Callable[[int], float]:
        return lambda _: cpu(sessions, count, steps) / (count * steps)

    return Figures(*medians(repeats, side(1, many), side(20, few)))


def audit_growth(usual: int = 300) -> Figures:
    return _tenfold(usual, _write_log, lambda log, calls: _command("audit", log))


def restore_growth(usual: int = 300) -> Figures:
    def restore(log: str, calls: int) -> None:
        assert len(Harness.restore(_planner(calls), _TOOLS, _POLICY, log=log).ledger) == calls

    return _tenfold(usual, _write_log, restore)


def score_growth(usual: int = 1000) -> Figures:
    """The examples, but for those that run code: their time is that of starting a process."""
    tasks, generations = (
        [json.loads(line) for line in (EXAMPLES / name).read_text("utf-8").splitlines()]
        for name in ("tasks.jsonl", "generations.jsonl")
    )
    tasks = [task for task in tasks if task["metric_name"] != "code_exec"]
    by_id = {generation["task_id"]: generation for generation in generations}

    def write(path: str, count: int) -> None:
        write_copies(path, tasks, count)
        write_copies(f"{path}.out", [by_id[task["task_id"]] for task in tasks], count)

    return _tenfold(usual, write, lambda path, _: _command("tasks", "score", path, f"{path}.out"))


def _tenfold(
    usual: int,
    write: Callable[[str, int], None],
    read: Callable[[str, int], None],
    repeats: int = 5,
) -> Figures:
    """In this process, since the interpreter's start-up would flatter the larger input."""

    def side(size: int) -> Callable[[int], float]:
        path = str(Path(folder, str(size)))
        write(path, size)
        return lambda _: cpu(read, path, size) / size

    with tempfile.TemporaryDirectory() as folder:
        return Figures(*medians(repeats, side(10 * usual), side(usual)))


def _planner(steps: int) -> Callable[[PlanRequest], list[Step]]:
    return lambda request: [Step([Call("refund", ARGUMENTS)])] * (len(request.history) < steps)


def _write_log(path: str, calls: int) -> None:
    asyncio.run(Harness(_planner(calls), _TOOLS, _POLICY, log=path).run("Refund the orders."))


def _command(*words: str) -> None:
    with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(nowhere):
        assert main(words) == 0
