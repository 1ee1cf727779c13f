"""The adapter's side of the protocol, for a Python target."""

import traceback
from collections.abc import Callable, Mapping

from harness_spec import Json, JsonObject
from harness_spec._internal import ShapeError, decode, encode
from harnesscheck._core.errors import AbortedRun, AdapterError, Stalled, UsageError, explain
from harnesscheck._core.part import SomePart, World, load_part
from harnesscheck._search.run import Subject
from harnesscheck._targets.wire import messages


class Server:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._current: tuple[SomePart, World[object, object]] | None = None
        self._methods: Mapping[str, Callable[[JsonObject], JsonObject]] = {
            "hello": self._hello,
            "open": self._open,
            "step": self._step,
            "close": lambda params: self.close(),
        }

    def answer(self, line: bytes) -> bytes:
        """The line to write back. It is empty for a notification, or a batch of them."""
        try:
            message = messages.from_line(line)
        except ValueError as error:
            return _error(None, messages.Code.NOT_JSON, f"not JSON: {error}")
        if not isinstance(message, list) or not message:
            return self._answer_one(message)
        answers = [answer.rstrip() for answer in map(self._answer_one, message) if answer]
        return b"[" + b",".join(answers) + b"]\n" if answers else b""

    def close(self) -> JsonObject:
        current, self._current = self._current, None
        if current is not None:
            current[1].close()
        return {}

    def _answer_one(self, message: Json) -> bytes:
        request = message if isinstance(message, dict) else {}
        number, method, params = request.get("id"), request.get("method"), request.get("params", {})
        if isinstance(number, bool | list | dict):
            return _error(None, messages.Code.NO_REQUEST, "an id is a string, a number or null")
        structured = isinstance(params, dict | list)
        if not (request.get("jsonrpc") == "2.0" and isinstance(method, str) and structured):
            shape = 'a request has "jsonrpc": "2.0", a method, and an object as params if any'
            return _error(number, messages.Code.NO_REQUEST, shape)
        answer = self._call(number, method, params or {})
        return answer if "id" in request else b""

    def _call(self, number: Json, method: str, params: Json) -> bytes:
        if method not in self._methods:
            return _error(number, messages.Code.NO_METHOD, f"there is no method {method!r:.60}")
        if not isinstance(params, dict):
            return _error(number, messages.Code.BAD_PARAMS, "give the params by name")
        try:
            return messages.to_line(messages.success(number, self._methods[method](params)))
        except Exception as error:
            return _error(number, *_blame(error))

    def _hello(self, params: JsonObject) -> JsonObject:
        offers = self._subject.offers
        parts = {part: tuple(sorted(offer.features)) for part, offer in offers.items()}
        real = any(offer.real_clock for offer in offers.values())
        greeting = encode(
            messages.Greeting(
                messages.PROTOCOL,
                parts,
                messages.ClockKind.REAL if real else messages.ClockKind.VIRTUAL,
            )
        )
        assert isinstance(greeting, dict)
        return greeting

    def _open(self, params: JsonObject) -> JsonObject:
        name, seed = params.get("part"), params.get("seed")
        if not isinstance(name, str) or name not in self._subject.offers:
            raise ShapeError(f"part: expected one of {', '.join(self._subject.offers)}")
        if type(seed) is not int:
            raise ShapeError("seed: expected integer")
        part = load_part(name)
        setup = decode(part.setup_shape, params.get("setup"), "setup")
        self.close()
        self._current = part, self._subject.world(part, setup, seed)
        return {}

    def _step(self, params: JsonObject) -> JsonObject:
        if self._current is None:
            raise ShapeError("no scenario is open")
        part, world = self._current
        step = decode(part.step_shape, params.get("step"), "step")
        return {"facts": encode(list(world.step(step)))}


def _error(number: Json, code: messages.Code, message: str) -> bytes:
    return messages.to_line(messages.failure(number, code, message))


def _blame(error: Exception) -> tuple[messages.Code, str]:
    if isinstance(error, AbortedRun):
        return messages.Code.STALLED if isinstance(error, Stalled) else messages.Code.LOST, str(
            error
        )
    if isinstance(error, ShapeError | UsageError):
        return messages.Code.BAD_PARAMS, str(error)
    if isinstance(error, AdapterError):
        return messages.Code.FAULT, explain(error).removeprefix("the adapter is at fault: ")
    return messages.Code.FAULT, "".join(traceback.format_exception(error)).rstrip()
