"""One session with a refusal, a retry and a budget pause, written to a log.

python examples/agent_session.py session.jsonl
harnesscheck audit session.jsonl
"""

import argparse
import asyncio
from collections.abc import Mapping
from pathlib import Path

from harness_impl import (
    Call,
    Harness,
    Limits,
    LogError,
    Plan,
    PlanRequest,
    Policy,
    PullRequest,
    Step,
    Tool,
    TransientError,
    current_attempt,
)
from harness_impl.gate import Budget, Regex, Whitelist
from harness_spec import JsonObject

REFUND: JsonObject = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "cents": {"type": "integer", "minimum": 1}},
    "required": ["order", "cents"],
}


async def read_file(arguments: Mapping[str, object]) -> dict[str, str | int]:
    return {"order": "A-17", "cents": 1250, "status": "damaged in transit"}


async def refund(arguments: Mapping[str, object]) -> str:
    if current_attempt().number == 1:
        raise TransientError("the bank is busy")  # nothing was committed, so a retry is safe
    return f"refunded {arguments['cents']} cents for {arguments['order']}"


async def send_email(arguments: Mapping[str, object]) -> str:
    return f"sent to {arguments['to']}"


async def planner(request: PlanRequest) -> list[Step] | Plan:
    """Stands in for a model. It is told what became of each call, and plans the next ones."""
    for outcome in request.history[-1].outcomes if request.history else ():
        print(f"  {outcome.call.tool}: {outcome.message or outcome.value}")
    match len(request.history):
        case 0:
            paths = ["orders/A-17.json", "config/.env"]
            return [Step([Call("read_file", {"path": path}) for path in paths])]
        case 1:
            return [
                Step([Call("refund", {"order": "A-17", "cents": 1250})]),
                Step([Call("send_email", {"to": "customer@example.com"})]),
            ]
    return Plan(answer="Order A-17 is refunded.")


TOOLS = [
    Tool("read_file", read_file, idempotent=True),
    Tool("refund", refund, REFUND, timeout=5),
    Tool("send_email", send_email),
]
POLICY = Policy(
    gates=[Whitelist(tool.name for tool in TOOLS), Regex([r"\.env$"]), Budget(2000)],
    limits=Limits(tool_calls=3),
)


async def main(log: Path) -> None:
    harness = Harness(planner, TOOLS, POLICY, log=log)
    stop = await harness.run("Refund order A-17 and tell the customer.")
    while isinstance(stop, PullRequest):
        print(f"paused: {stop.message}; allowing one more")
        stop = await harness.resume(extend=Limits(tool_calls=1))
    print(f"{stop.ending}: {stop.answer}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run one session, and write its log.")
    parser.add_argument("log", type=Path, help="the file to write; an old one is replaced")
    path = parser.parse_args().log
    if path.is_file():
        path.unlink()  # the harness itself never overwrites a log
    try:
        asyncio.run(main(path))
    except LogError as error:
        parser.exit(2, f"{error}\n")
