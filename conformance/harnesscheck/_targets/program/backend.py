"""The stand-in for the effects of the user's own tools: an HTTP API that honours idempotency keys.

A patched function reports here too, as `standalone/hook/sitecustomize.py` shows.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl

from aiohttp import web

from harness_spec import Json
from harness_spec._internal.agent import parse
from harnesscheck._targets.program.exchange import Exchange, json_response
from harnesscheck._targets.program.own_tools import OwnTool

REFUSED = 503  # the one status that says that nothing was committed
_KEY = re.compile(r"(x-)?idempotency[-_]?key", re.IGNORECASE)


@dataclass(eq=False)
class EffectRequest:
    """A request that would have had an effect, and waits for its answer."""

    tools: Sequence[OwnTool]  # those whose effect it may be
    arguments: Json  # all that it said
    _exchange: Exchange
    on_abandon: Callable[[], object] = lambda: None
    refused: bool = False

    @property
    def waiting(self) -> bool:
        return self._exchange.waiting

    def succeed(self, result: Json) -> None:
        self._exchange.respond(result)

    def fail(self, status: int, text: str) -> None:
        self.refused = status == REFUSED
        self._exchange.respond({"error": {"message": text}}, status)

    def drop(self) -> None:
        self._exchange.cut()


class Backend:
    def __init__(
        self,
        tools: Sequence[OwnTool],
        fixed_replies: Mapping[str, Json],
        on_effect: Callable[[EffectRequest], object],
    ) -> None:
        self._tools, self._fixed, self._on_effect = tools, fixed_replies, on_effect
        self._by_key: dict[tuple[str, str], EffectRequest] = {}
        self.unanswered: list[str] = []  # the routes of which the user has said nothing

    def names(self, route: str) -> bool:
        """Whether the user has, as a tool's `http` or under `backend`."""
        globs = (*self._fixed, *(tool.http for tool in self._tools))
        return any(fnmatchcase(route, glob) for glob in globs)

    async def handle(self, request: web.BaseRequest, path: str) -> web.StreamResponse | None:
        """None if the user has said nothing of this route."""
        route = f"{request.method} {path}"
        tools = [tool for tool in self._tools if fnmatchcase(route, _route(tool))]
        if not tools:
            replies = [reply for glob, reply in self._fixed.items() if fnmatchcase(route, glob)]
            self.unanswered += [route] * (not replies)
            return json_response(replies[0]) if replies else None
        text = (await request.read()).decode(errors="replace")
        body = parse(text) or dict(parse_qsl(text)) or text
        key = (route, _key(request.headers) or _key(body))
        earlier = self._by_key.get(key) if key[1] else None
        if earlier is not None and earlier.waiting:
            return json_response({"error": {"message": "That key is in use. Try again."}}, 409)
        if earlier is not None and not earlier.refused:
            return json_response(earlier.tools[0].reply)  # it has committed, and does so only once
        said: Json = body if tools[0].patch else {"path": path, **request.query, "body": body}
        exchange = Exchange(request)
        effect = self._by_key[key] = EffectRequest(tools, said, exchange)
        exchange.on_hang_up = lambda: effect.on_abandon()
        self._on_effect(effect)
        return await exchange.serve()


def _key(fields: object) -> str:
    """The idempotency key among a request's headers, or among the fields of its body."""
    named = fields.items() if isinstance(fields, Mapping) else ()
    return next((str(value) for name, value in named if value and _KEY.fullmatch(name)), "")


def _route(tool: OwnTool) -> str:
    return f"POST /patched/{tool.patch}" if tool.patch else tool.http
