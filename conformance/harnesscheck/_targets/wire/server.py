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
        try:
            message = messages.from_line(line)
        except ValueError as error:
            return messages.to_line(
                messages.failure(None, messages.Code.NOT_JSON, f"not JSON: {error}")
            )
        match message:
            case {"jsonrpc": "2.0", "id": number, "method": str(method), "params": dict(params)}:
                return self._call(number, method, params)
        return messages.to_line(
            messages.failure(
                None, messages.Code.NO_REQUEST, "a request has jsonrpc, id, method, params"
            )
        )

    def close(self) -> JsonObject:
        current, self._current = self._current, None
        if current is not None:
            current[1].close()
        return {}

    def _call(self, number: Json, method: str, params: JsonObject) -> bytes:
        if method not in self._methods:
            return messages.to_line(
                messages.failure(
                    number, messages.Code.NO_METHOD, f"there is no method {method!r:.60}"
                )
            )
        try:
            return messages.to_line(messages.success(number, self._methods[method](params)))
        except Exception as error:
            return messages.to_line(messages.failure(number, *_blame(error)))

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
