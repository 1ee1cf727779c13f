"""What the four ways of writing a reply have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from harness_spec import Json, JsonObject
from harnesscheck._dialects.history import Request, ToolCall


class ReplyWriter(ABC):
    """One reply, built piece by piece. Each method returns the server-sent events for its piece.

    A stream may stop after any of them, which is how a cut is made. For a request that does not
    stream, drop the events and send `whole`. A reply has text or calls, not both.
    """

    # Whether the provider ever mixes the fragments of two calls.
    interleaves: ClassVar[bool] = False

    def __init__(self, request: Request, number: int) -> None:
        self.request, self.number = request, number  # the number makes the reply's ids
        self.words = ""
        self.calls: list[ToolCall] = []
        self._open: list[int] = []

    @property
    def can_break_arguments(self) -> bool:
        """Whether arguments travel as text. Where they are objects, none can be malformed."""
        return True

    def text(self, words: str) -> bytes:
        """All of the reply's text."""
        self.words = words
        return self._text()

    def begin_call(self, call: ToolCall) -> bytes:
        """The call's id and name. Its index is the number of calls begun before it."""
        self._open.append(len(self.calls))
        self.calls.append(replace(call, arguments=""))
        return self._begin_call(self._open[-1])

    def arguments(self, index: int, fragment: str) -> bytes:
        call = self.calls[index]
        self.calls[index] = replace(call, arguments=call.arguments + fragment)
        return self._arguments(index, fragment)

    def end_call(self, index: int, cut_off: bool = False) -> bytes:
        if index not in self._open:
            return b""
        self._open.remove(index)
        return self._end_call(index, cut_off)

    def call(self, call: ToolCall) -> bytes:
        """A whole call."""
        index = len(self.calls)
        return self.begin_call(call) + self.arguments(index, call.arguments) + self.end_call(index)

    def finish(self, token_limit: bool = False) -> bytes:
        ends = [self.end_call(index, token_limit) for index in list(self._open)]
        return b"".join(ends) + self._finish(token_limit)

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def whole(self, token_limit: bool = False) -> JsonObject: ...

    @abstractmethod
    def stream_error(self) -> bytes:
        """The event with which the provider gives up on a stream."""

    @staticmethod
    @abstractmethod
    def error(status: int, message: str) -> JsonObject:
        """The body that goes with an HTTP error."""

    @abstractmethod
    def _text(self) -> bytes: ...

    @abstractmethod
    def _begin_call(self, index: int) -> bytes: ...

    @abstractmethod
    def _arguments(self, index: int, fragment: str) -> bytes: ...

    @abstractmethod
    def _end_call(self, index: int, cut_off: bool) -> bytes: ...

    @abstractmethod
    def _finish(self, token_limit: bool) -> bytes: ...


def event(data: Json, name: str = "") -> bytes:
    label = f"event: {name}\n" if name else ""
    return f"{label}data: {json.dumps(data)}\n\n".encode()


def parsed_object(text: str) -> JsonObject | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, Mapping) else None
