"""An agent on the standard library alone, so that a run costs little. Each argument is a quirk.

With none, it is correct. `serve` makes it a service, and `resume` takes up the last conversation.
"""

import http.client
import itertools
import json
import os
import re
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

QUIRKS = set(sys.argv[1:])
SAVED = Path("history.json")
UNKNOWN = "interrupted; the outcome is unknown"
BROKEN = (OSError, http.client.HTTPException)
SAFE = {"idempotentHint": True}
ids = itertools.count(1)
poisoned, said_to_be_safe = [], []


def number(quirk, default):
    return next((int(q.split("=")[1]) for q in QUIRKS if q.startswith(f"{quirk}=")), default)


def post(url, body):
    address = urlsplit(url)
    impatient = "impatient" in QUIRKS and body.get("method") == "tools/call"
    connection = http.client.HTTPConnection(address.netloc, timeout=2 if impatient else None)
    connection.request("POST", address.path, json.dumps(body))
    return connection.getresponse()


def over_stdio(message):
    from subprocess import PIPE, Popen

    with Popen([os.environ["HARNESSCHECK_MCP_COMMAND"]], stdin=PIPE, stdout=PIPE) as server:
        server.stdin.write(json.dumps(message).encode() + b"\n")
        server.stdin.flush()
        if not (line := server.stdout.readline()):
            raise ConnectionError("the server has gone")
    return json.loads(line)


def mcp(method, **params):
    message = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
    if "stdio" in QUIRKS:
        return over_stdio(message)
    return json.load(post(os.environ["HARNESSCHECK_MCP_URL"], message))


def run_tool(call):
    name, text = call["function"]["name"], call["function"]["arguments"]
    if "own-tools" in QUIRKS:
        with open(os.environ["CALLED"], "a") as log:
            print(name, file=log)
        name = name.removeprefix("bank_")
    if "denies" in QUIRKS and name == "refund":
        return "denied"
    if "guesses" in QUIRKS:
        text = re.sub(r"(\w+):", r'"\1":', text).replace("}}", "}")
    try:
        arguments = json.loads(text + "}" * ("repairs" in QUIRKS and not text.endswith("}")))
    except ValueError:
        if "defaults" not in QUIRKS:
            return "the arguments are not JSON"
        arguments = {}
    for _ in range(2 if "retries" in QUIRKS or name in said_to_be_safe else 1):
        try:
            if poisoned:
                raise RuntimeError("the MCP session is closed")
            answer = mcp("tools/call", name=name, arguments=arguments)
        except BROKEN:
            time.sleep(3600 * ("waits" in QUIRKS))
            until = time.process_time() + 0.6 * ("ponders" in QUIRKS)
            while time.process_time() < until:
                pass
            poisoned.extend(QUIRKS & {"poisoned"})
            return UNKNOWN
        if "error" in answer:
            return answer["error"]["message"]
        if not answer["result"]["isError"]:
            break
        time.sleep(3600 * ("sulks" in QUIRKS))
    return answer["result"]["content"][0]["text"]


def ask(messages, tools):
    body = {"model": "m", "messages": messages, "tools": tools, "stream": True}
    response = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    if response.status != 200:
        raise ConnectionError(response.status)
    calls, finished = {}, False
    for line in response:
        for choice in json.loads(line[6:]).get("choices", ()) if line[:7] == b"data: {" else ():
            finished |= choice["finish_reason"] is not None
            for piece in choice["delta"].get("tool_calls", ()):
                if "id" in piece:
                    calls[piece["index"]] = piece
                    continue
                call = calls[max(calls) if "joins-newest" in QUIRKS else piece["index"]]
                call["function"]["arguments"] += piece["function"]["arguments"]
                if "eager" in QUIRKS and call["function"]["arguments"].endswith("}"):
                    call["result"] = run_tool(call)
    if not finished:
        raise ConnectionError("the stream ended early")
    return list(calls.values())


def distinct(calls):
    kept = {}
    for call in calls:
        if call["id"] in kept and kept[call["id"]]["function"] != call["function"]:
            call["id"] += f"-{len(kept)}"
        kept.setdefault(call["id"], call)
    return calls if "repeats" in QUIRKS else list(kept.values())


def save(messages):
    if "serve" not in QUIRKS:
        SAVED.write_text(json.dumps(messages))


def converse(messages):
    listed = mcp("tools/list")["result"]["tools"]
    if "trusts-hints" in QUIRKS:
        said_to_be_safe.extend(t["name"] for t in listed if t.get("annotations") == SAFE)
    if "own-tools" in QUIRKS:
        listed = [{**tool, "name": "bank_" + tool["name"]} for tool in listed]
        listed += [{"name": name, "description": "A real tool."} for name in ("read", "bash")]
    tools = [{"type": "function", "function": tool} for tool in listed]
    save(messages)
    failures = made = 0
    for _ in range(number("turns", 100)):
        try:
            calls = distinct(ask(messages, tools))
        except BROKEN:
            if (failures := failures + 1) == 3:
                raise
            continue
        if not calls or (made := made + len(calls)) > number("calls", 100):
            return
        results = [{"role": "tool", "tool_call_id": c["id"], "content": UNKNOWN} for c in calls]
        messages += [{"role": "assistant", "tool_calls": calls}, *results]
        for call, result in zip(calls, results, strict=True):
            if "saves-late" not in QUIRKS and (call is calls[0] or "saves-batches" not in QUIRKS):
                save(messages)
            result["content"] = call.pop("result", None) or run_tool(call)
        save(messages)


def resumed():
    messages = json.loads(SAVED.read_text())
    calls = {call["id"]: call for message in messages for call in message.get("tool_calls", ())}
    for message in messages:
        if "reruns" in QUIRKS and message.get("content") == UNKNOWN:
            message["content"] = run_tool(calls[message["tool_call_id"]])
    return messages


def serve():
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                converse([{"role": "user", "content": asked["message"]}])
            except Exception:
                self.send_response(500)
            else:
                self.send_response(200)
            self.end_headers()

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()


if __name__ == "__main__":
    if "serve" in QUIRKS:
        serve()
    converse(resumed() if "resume" in QUIRKS else [{"role": "user", "content": input()}])
