"""examples/programs/chat_agent.py, on the real SDKs."""

import json
import os
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harnesscheck._cli import main

FOLDER = Path(__file__).parents[2] / "examples/programs"

pytest.importorskip("openai")
mcp = pytest.importorskip("mcp")


class Model(BaseHTTPRequestHandler):
    """It asks for a refund of whatever the user last said, and then repeats the tool's result."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.seen = [(message["role"], message["content"]) for message in messages]
        role, said = self.server.seen[-1]
        function = {"name": "refund", "arguments": json.dumps({"order": said})}
        call = {"tool_calls": [{"index": 0, "id": "c1", "function": function}]}
        delta, reason = (call, "tool_calls") if role == "user" else ({"content": said}, "stop")
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *words):
        pass


@pytest.fixture
def model(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_a_conversation_with_an_approval_and_a_rejection(model, monkeypatch, tmp_path, capsys):
    bank, refunds, connect = mcp.server.MCPServer("bank", log_level="CRITICAL"), [], mcp.Client

    @bank.tool()
    async def refund(order: str) -> str:
        refunds.append(order)
        return f"refunded {order}"

    def chat(*words):
        monkeypatch.setattr(sys, "argv", ["chat_agent.py", *words])
        runpy.run_path(str(FOLDER / "chat_agent.py"), run_name="__main__")
        return capsys.readouterr().out.strip()

    monkeypatch.setattr(mcp, "Client", lambda url: connect(bank))
    for name, value in {
        "CHAT_MCP_URL": "",
        "CHAT_LOG": tmp_path / "log",
        "LOGNAME": "desk",
    }.items():
        monkeypatch.setenv(name, str(value))
    waiting = '1.1.1 awaits approval: refund {"order": "A-17"}'
    assert [chat("A-17"), chat("--pending"), chat("--resume")] == [waiting] * 3
    with pytest.raises(SystemExit, match="is under review"):
        chat("--approve", "9.9.9")
    assert refunds == []
    assert chat("--approve", "1.1.1") == "refunded A-17"
    assert chat("B-2").startswith("3.1.1 awaits")
    assert chat("--reject", "3.1.1") == "rejected: rejected in review"
    assert refunds == ["A-17"]
    assert model.seen[2:5] == [
        ("tool", "refunded A-17"),
        ("assistant", "refunded A-17"),
        ("user", "B-2"),
    ]
    assert main(["audit", str(tmp_path / "log")]) == 0
    assert "by desk" in capsys.readouterr().out


@pytest.mark.slow
def test_it_holds_every_rule_that_a_program_can_show(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    verify = ["harnesscheck", "verify", str(FOLDER / "chat_agent.toml"), "--effort", "quick"]
    command = [sys.executable, "-m", *verify, "--part-timeout", "1800", "--json", "report.json"]
    ran = subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path}, check=False)
    rules = json.loads((tmp_path / "report.json").read_text())["rules"]
    assert ran.returncode == 0
    assert {rule["verdict"] for rule in rules} == {"holds", "unsupported"}
    assert sum(rule["verdict"] == "holds" for rule in rules) >= 22
