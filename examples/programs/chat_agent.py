"""A chat agent on the official OpenAI SDK and the reference harness: streaming, approval, restore.

    export OPENAI_API_KEY=... CHAT_MCP_URL=http://127.0.0.1:8000/mcp
    python chat_agent.py "Refund order A-17."    # a first message, or the conversation's next
    python chat_agent.py --pending               # what awaits approval; it only reads the log
    python chat_agent.py --approve 1.1.1         # or --reject
    python chat_agent.py --resume                # after a crash, a Ctrl-C or a failed request
    harnesscheck verify chat_agent.toml

Each command is a process of its own. All that it knows of the conversation is in the log.
"""

import argparse
import asyncio
import getpass
import json
import os
import sys
from functools import partial
from pathlib import Path

from mcp import Client
from openai import AsyncOpenAI

from harness_impl import (
    Allow,
    Call,
    FinalResult,
    Harness,
    HookAbort,
    HookReview,
    IllegalInput,
    Limits,
    LogError,
    Plan,
    PlanRequest,
    Policy,
    Reject,
    Step,
    Tool,
    pending_review,
)
from harness_impl.loop import Occasion, Round
from harness_impl.mcp import mcp_tools

LOG = Path(os.environ.get("CHAT_LOG", "~/.chat-agent.jsonl")).expanduser()
NEED_APPROVAL = os.environ.get("CHAT_NEED_APPROVAL", "refund").split(",")
DENIED = os.environ.get("CHAT_DENIED", "").split(",")
TIMEOUT = float(os.environ.get("CHAT_TOOL_TIMEOUT", 30))
LIMITS = Limits(
    tool_calls=int(os.environ.get("CHAT_MAX_CALLS", 100)),
    model_requests=int(os.environ.get("CHAT_MAX_REQUESTS", 100)),
)


def messages_of(past: Round) -> list[dict]:
    """One reply of the model's, the results of its calls, and what the user said next."""
    calls, results = [], []
    for outcome in past.outcomes:
        call = outcome.call
        # A model may give two calls one id, which the API would refuse in a history.
        ref = f"{call.ref}_{len(calls)}" if any(c["id"] == call.ref for c in calls) else call.ref
        text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        function = {"name": call.tool, "arguments": text}
        calls.append({"id": ref, "type": "function", "function": function})
        content = f"{outcome.error}: {outcome.message}" if outcome.error else outcome.value
        results.append({"role": "tool", "tool_call_id": ref, "content": content})
    reply = {"role": "assistant", "content": past.plan.answer or ""}
    said = [{"role": "user", "content": past.follow_up}] if past.follow_up is not None else []
    return [reply | ({"tool_calls": calls} if calls else {}), *results, *said]


async def plan(model: AsyncOpenAI, tools: list[Tool], request: PlanRequest) -> Plan:
    history = [message for past in request.history for message in messages_of(past)]
    offered = [
        {"name": t.name, "description": t.description, "parameters": t.schema} for t in tools
    ]
    text, pieces, finish = "", {}, None
    async with await model.chat.completions.create(
        model=os.environ.get("CHAT_MODEL", "gpt-5"),
        messages=[{"role": "user", "content": request.goal}, *history],
        tools=[{"type": "function", "function": function} for function in offered],
        stream=True,
    ) as stream:
        async for chunk in stream:
            for choice in chunk.choices:
                finish = choice.finish_reason or finish
                text += choice.delta.content or ""
                print(choice.delta.content or "", end="", flush=True)
                for piece in choice.delta.tool_calls or ():
                    call = pieces.setdefault(piece.index, {"ref": "", "tool": "", "text": ""})
                    call["ref"] = piece.id or call["ref"]
                    if piece.function is not None:
                        call["tool"] = piece.function.name or call["tool"]
                        call["text"] += piece.function.arguments or ""
    if finish not in ("stop", "tool_calls"):  # so nothing of a reply that was cut short runs
        raise RuntimeError(f"the model's reply was cut short ({finish or 'no finish reason'})")
    calls = [Call(c["tool"], parsed(c["text"]), c["ref"]) for _, c in sorted(pieces.items())]
    return Plan([Step(calls)] if calls else [], answer=text)


def parsed(text: str) -> object:
    """Text that is not JSON stays text. The tool's schema refuses it, and the model is told."""
    try:
        return json.loads(text, parse_constant=int)  # `int` refuses NaN and Infinity
    except ValueError:
        return text


def check_call(occasion: Occasion) -> None:
    if occasion.call.tool in DENIED:
        raise HookAbort("this tool is switched off")
    if occasion.call.tool in NEED_APPROVAL:
        raise HookReview("this tool moves money")


async def go_on(harness: Harness, args: argparse.Namespace):
    if args.message is not None:
        return await (harness.follow_up if harness.started else harness.run)(args.message)
    if args.approve:
        return await harness.resume(decision=Allow(args.approve, by=getpass.getuser()))
    if args.reject:
        return await harness.resume(decision=Reject(args.reject, by=getpass.getuser()))
    stop = harness.pending
    if isinstance(stop, FinalResult) or (stop is not None and stop.reason == "review"):
        return stop
    return await harness.resume()


async def chat(args: argparse.Namespace):
    async with AsyncOpenAI() as model, Client(os.environ["CHAT_MCP_URL"]) as server:
        tools = await mcp_tools(server, trusted=True, timeout=TIMEOUT)
        make = Harness.restore if LOG.exists() else Harness
        harness = make(partial(plan, model, tools), tools, Policy(limits=LIMITS), log=LOG)
        harness.on("before_tool_call", check_call)
        try:
            return await go_on(harness, args)
        except (IllegalInput, LogError) as error:
            return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("message", nargs="?")
    what.add_argument("--pending", action="store_true")
    what.add_argument("--approve", metavar="CALL")
    what.add_argument("--reject", metavar="CALL")
    what.add_argument("--resume", action="store_true")
    args = parser.parse_args()
    stop = pending_review(LOG) if args.pending else asyncio.run(chat(args))
    if isinstance(stop, Exception):
        sys.exit(str(stop))
    if stop is None or isinstance(stop, FinalResult):
        print()
    elif stop.reason == "review":
        (call,) = stop.calls
        print(f"\n{call.id} awaits approval: {call.tool} {json.dumps(call.arguments)}")
    else:
        sys.exit(f"\npaused: {stop.message}")


if __name__ == "__main__":
    main()
