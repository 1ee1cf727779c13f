"""An MCP server over stdio, written without the SDK, that answers as its command line says.

The first argument maps each cursor to a page of tools. A call's arguments are its result.
"""

import json
import sys

pages = json.loads(sys.argv[1])
for request in map(json.loads, sys.stdin):
    params = request.get("params") or {}
    answer = {"error": {"code": -32602, "message": "not known here"}}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
        answer = {"result": {"protocolVersion": params["protocolVersion"], **about}}
    elif request["method"] == "tools/list" and params.get("cursor", "first") in pages:
        answer = {"result": pages[params.get("cursor", "first")]}
    elif request["method"] == "tools/call":
        answer = {"result": {"content": [], **params["arguments"]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
