"""An MCP server over stdio, which passes each message on to the suite's HTTP one: `relay URL`.

When the suite drops a connection, the relay exits, which is how a stdio server is lost.
"""

import http.client
import os
import signal
import sys
import threading
from urllib.parse import urlsplit

_output = threading.Lock()


def forward(url: str, message: bytes) -> None:
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    headers = {"Accept": "application/json", "Mcp-Session-Id": f"stdio-{os.getpid()}"}
    try:
        connection.request("POST", address.path, message, headers)
        answer = connection.getresponse().read()
        if answer:
            with _output:
                sys.stdout.buffer.write(answer + b"\n")
                sys.stdout.buffer.flush()
    except (OSError, http.client.HTTPException):
        os._exit(1)
    connection.close()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for line in filter(bytes.strip, sys.stdin.buffer):
        threading.Thread(target=forward, args=(sys.argv[1], line), daemon=True).start()
    os._exit(0)
