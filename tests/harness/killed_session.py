"""Pays three times into a file. On the first run, the second payment then waits to be killed."""

import asyncio
import sys
from pathlib import Path

from harness_impl import Call, Harness, Step, Tool
from harness_impl.loop import ScriptedPlanner


async def main(log, payments):
    async def pay(arguments):
        with payments.open("a") as file:
            print(arguments["amount"], file=file)
        if arguments["amount"] == 2 and fresh:
            print("committed", flush=True)
            await asyncio.sleep(25)
        return "paid"

    one, two, three = (Call("pay", {"amount": amount}) for amount in (1, 2, 3))
    planner, tools = (
        ScriptedPlanner([Step([one]), Step([two])], [Step([three])]),
        [Tool("pay", pay)],
    )
    if fresh := not log.exists():
        await Harness(planner, tools, log=log).run("pay")
    else:
        await Harness.restore(planner, tools, log=log).resume()
    for past in planner.requests[-1].history:
        for outcome in past.outcomes:
            print(outcome.value or outcome.message)


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
