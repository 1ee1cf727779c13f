"""The scripted model's side of HTTP: which dialect a request is in, and the ways to answer it."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from harness_spec import Json, JsonObject
from harnesscheck._dialects import chat, gemini, messages, responses
from harnesscheck._dialects.history import Malformed, Request, as_object
from harnesscheck._dialects.writer import ReplyWriter
from harnesscheck._targets.program.answers import plain_answer
from harnesscheck._targets.program.exchange import Exchange, json_response

_GEMINI = re.compile(r"/models/([^/]+):(generateContent|streamGenerateContent)$")
# Clients differ on whether a base URL ends in /v1, so only the end of a path is looked at.
_DIALECTS = {
    "/chat/completions": "OpenAI Chat Completions",
    "/responses": "OpenAI Responses",
    "/messages": "Anthropic Messages",
    "enerateContent": "Gemini",
}
_FIXED_ANSWERS: dict[str, Json] = {
    "/models": {"object": "list", "data": [], "models": [], "has_more": False},
    "/count_tokens": {"input_tokens": 10},
    "/input_tokens": {"object": "response.input_tokens", "input_tokens": 10},
    ":countTokens": {"totalTokens": 10},
}


@dataclass(eq=False)
class ModelRequest:
    """A request that waits for its reply. Where it does not stream, only `finish` sends any."""

    dialect: str
    writer: ReplyWriter
    exchange: Exchange

    @property
    def request(self) -> Request:
        return self.writer.request

    def write(self, piece: Callable[[ReplyWriter], bytes]) -> None:
        opening = b"" if self.exchange.began or not self.request.stream else self.writer.start()
        events = piece(self.writer)
        if self.request.stream:
            self.exchange.send(opening + events)

    def finish(self, token_limit: bool = False) -> None:
        self.write(lambda writer: writer.finish(token_limit))
        if self.request.stream:
            self.exchange.end()
        else:
            self.exchange.respond(self.writer.whole(token_limit))

    def answer(self) -> None:
        """With words, and no call."""
        self.write(lambda writer: writer.text(plain_answer(self.request.answer_schema)))
        self.finish()

    def fail(self, status: int) -> None:
        """With this status; or, once a stream has begun, with the provider's error event."""
        if self.exchange.began:
            self.exchange.send(self.writer.stream_error())
            self.exchange.end()
        else:
            why = "Rate limit reached." if status == 429 else "The server had an error."
            self.exchange.respond(self.writer.error(status, why), status)


class ModelServer:
    def __init__(self, on_request: Callable[[ModelRequest], object]) -> None:
        self._on_request = on_request
        self._store = responses.Store()
        self._numbers = itertools.count(1)
        self.refused: list[str] = []  # why each malformed request was

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse | None:
        """None if no provider has such a path."""
        for ending, answer in _FIXED_ANSWERS.items():
            if request.path.endswith(ending):
                return json_response(answer)
        dialect = next((d for end, d in _DIALECTS.items() if request.path.endswith(end)), None)
        if dialect is None or request.method != "POST":
            return None
        try:
            body = as_object(json.loads(await request.read()), "the body")
            writer = self._writer(request.path, body)
        except (ValueError, RecursionError) as error:
            self.refused.append(f"{dialect}: {error}")
            return json_response(chat.Writer.error(400, str(error)), 400)
        exchange = Exchange(request)
        self._on_request(ModelRequest(dialect, writer, exchange))
        return await exchange.serve()

    def _writer(self, path: str, body: JsonObject) -> ReplyWriter:
        number = next(self._numbers)
        if path.endswith("/completions"):
            return chat.Writer(chat.request(body), number)
        if path.endswith("/messages"):
            return messages.Writer(messages.request(body), number)
        if path.endswith("/responses"):
            body = self._store.expanded(body)
            writer = responses.Writer(responses.request(body), number)
            self._store.keep(body, writer)
            return writer
        if (found := _GEMINI.search(path)) is None:
            raise Malformed("the path names no model")
        return gemini.Writer(gemini.request(body, found[1], found[2] != "generateContent"), number)
