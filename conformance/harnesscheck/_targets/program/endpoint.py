"""The one HTTP server: on 127.0.0.1, the model and MCP under a path that cannot be guessed."""

import asyncio
import logging
import secrets
import socket
from dataclasses import dataclass, field

from aiohttp import web

from harnesscheck._targets.program.backend import Backend
from harnesscheck._targets.program.mcp import McpServer
from harnesscheck._targets.program.model import ModelServer

_MAX_BODY = 64 * 2**20
_SILENT = logging.Logger(__name__, logging.CRITICAL)  # clients here are cut off all the time


@dataclass
class Site:
    """What is served during one scenario."""

    model: ModelServer
    mcp: McpServer
    backend: Backend
    unknown: list[str] = field(default_factory=list)  # requests that nothing here answers
    elsewhere: list[str] = field(default_factory=list)  # hosts that it was kept from


class Endpoint:
    """Its URLs stay the same from scenario to scenario, since a library may read them just once."""

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._secret = "/" + secrets.token_hex(16)
        self.port: int = self._socket.getsockname()[1]
        # Named to the program as its proxy, which passes nothing on: a client that ignores the
        # base URL then reaches no real provider, and the user can be told which it tried.
        self.proxy_url = f"http://127.0.0.1:{self.port}"
        self.model_url = f"{self.proxy_url}{self._secret}/v1"
        self.mcp_url = f"{self.proxy_url}{self._secret}/mcp"
        self.http_url = f"{self.proxy_url}{self._secret}/http"
        self.site: Site | None = None
        self.requests = 0

    async def start(self) -> None:
        self._server = web.Server(
            self._handle, handler_cancellation=True, access_log=None, logger=_SILENT
        )
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._server, sock=self._socket)

    async def hang_up(self) -> None:
        """On every client, with what a dead one had already sent."""
        self.site = None
        for _ in range(2):  # the second time for those that were only just accepted
            await asyncio.sleep(0.001)
            for connection in self._server.connections:
                if connection.transport is not None:
                    connection.transport.abort()
        await asyncio.sleep(0)

    async def stop(self) -> None:
        self._listener.close()
        await self.hang_up()
        await self._server.shutdown(0)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        site = self.site
        if site is None:
            return web.Response(status=503)
        if request.method == "CONNECT":
            site.elsewhere.append(request.raw_path)
            refusal = web.Response(status=403)
            refusal.force_close()
            return refusal
        given = request.path[: len(self._secret)].encode(errors="replace")
        if secrets.compare_digest(given, self._secret.encode()):
            path = request.path[len(given) :]
        # `urljoin` and its like drop the path of a base URL. The backend tells no secret.
        elif request.raw_path[:1] == "/" and site.backend.names(f"{request.method} {request.path}"):
            path = f"/http{request.path}"
        else:
            site.unknown.append(f"{request.method} {request.raw_path}, outside its given URL")
            return web.Response(status=404)
        self.requests += 1
        request = request.clone(client_max_size=_MAX_BODY)
        if path.rstrip("/") == "/mcp":
            return await site.mcp.handle(request)
        if path.startswith("/http/"):
            path = "/" + path.removeprefix("/http/").lstrip("/")
            response = await site.backend.handle(request, path)
        else:
            response = await site.model.handle(request)
        if response is None:
            site.unknown.append(f"{request.method} {path}")
            return web.Response(status=404)
        return response
