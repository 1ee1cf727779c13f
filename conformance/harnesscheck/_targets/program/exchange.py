"""An HTTP request that waits until a step says how it is answered."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from aiohttp import web

from harness_spec import Json

# Most clients then cut their back-off from half a second or more to almost nothing.
_RETRY_SOON = {"retry-after-ms": "10"}


@dataclass(frozen=True)
class _Whole:
    status: int
    body: Json


class _Ending(Enum):
    CLEAN = auto()
    CUT = auto()


class Exchange:
    """The methods queue what to do, and `serve` does it when the event loop next runs."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self._orders: asyncio.Queue[bytes | _Whole | _Ending] = asyncio.Queue()
        self.waiting = True  # for more from us
        self.began = False  # the headers of an event stream have been sent
        self.on_hang_up: Callable[[], object] = lambda: None

    def send(self, events: bytes) -> None:
        self.began = True
        self._orders.put_nowait(events)

    def end(self) -> None:
        """End the event stream as HTTP prescribes, whatever has been said in it."""
        self._last(_Ending.CLEAN)

    def cut(self) -> None:
        """Drop the connection."""
        self._last(_Ending.CUT)

    def respond(self, body: Json, status: int = 200) -> None:
        """In place of an event stream."""
        self._last(_Whole(status, body))

    def _last(self, order: _Whole | _Ending) -> None:
        self.waiting = False
        self._orders.put_nowait(order)

    async def serve(self) -> web.StreamResponse:
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            while isinstance(order := await self._orders.get(), bytes):
                await stream.prepare(self._request)
                await stream.write(order)
        except (asyncio.CancelledError, ConnectionError):
            if self.waiting:
                self.waiting = False
                self.on_hang_up()
            raise asyncio.CancelledError from None
        if isinstance(order, _Whole):
            return json_response(order.body, order.status)
        if order is _Ending.CUT and self._request.transport is not None:
            self._request.transport.abort()
        return stream


def json_response(body: Json, status: int = 200) -> web.Response:
    headers = _RETRY_SOON if status >= 429 else {}
    data = json.dumps(body).encode()
    return web.Response(body=data, status=status, content_type="application/json", headers=headers)
