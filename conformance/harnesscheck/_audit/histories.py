"""Checks a message history: a transcript, or what a span says that the model was shown."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from harness_spec._internal import canonical
from harness_spec._internal.agent import rules
from harnesscheck._dialects.history import Item, Message, ToolCall, ToolResult

ONE_RESULT = rules.ONE_RESULT_PER_CALL.id
RESULTS_FOLLOW = rules.RESULTS_FOLLOW_CALLS.id

_SHOWN = 100  # characters of arguments
_IN_DOUBT = re.compile(
    r"timed[ _-]?out|time-?out(?!\w*\W{1,4}\d)|deadline.?exceeded|504 gateway|interrupted"
    r"|(outcome|result|status)\W{1,4}(is\W)?unknown|unknown outcome|may (or may not )?have"
    r"|connection (was )?(reset|closed|lost|aborted)|econnreset|socket hang up"
)


class Kind(Enum):
    NO_RESULT = "has no result, and the conversation went on"
    NO_CALL = "answers no call"
    SECOND_RESULT = "has a second result, so it may have run twice"
    SEPARATED = "has a message between it and its result"


class HistoryFault(NamedTuple):
    kind: Kind
    id: str
    tool: str
    position: int

    @property
    def rule(self) -> str:
        return RESULTS_FOLLOW if self.kind is Kind.SEPARATED else ONE_RESULT

    @property
    def text(self) -> str:
        if self.kind is Kind.NO_CALL:
            return f"the result for {self.id:.60} {self.kind.value}"
        return f"the call {self.id:.60} to {self.tool:.60} {self.kind.value}"


def faults(history: Sequence[Item], *, sent: bool, merges: bool) -> Iterator[HistoryFault]:
    """`sent`: a model was asked with this history, so it went on after its last item.
    `merges`: the provider takes several of the model's messages in a row for one reply.
    """
    waiting: dict[str, ToolCall] = {}
    passed: set[str] = set()  # those of them that the conversation has moved on from
    made: dict[str, ToolCall] = {}
    spare: dict[str, int] = {}  # a call that stands twice in a reply may have a result for each
    reply: int | None = None  # the position of the reply under way, until something answers it
    begun = False  # a history that begins with results has been cut, or goes on from a stored one
    for item in history:
        if isinstance(item, ToolResult):
            reply = None
            if call := waiting.pop(item.id, None):
                if item.id in passed:
                    yield HistoryFault(Kind.SEPARATED, call.id, call.name, call.position)
            elif spare.get(item.id):
                spare[item.id] -= 1
            elif call := made.get(item.id):
                yield HistoryFault(Kind.SECOND_RESULT, call.id, call.name, item.position)
            elif begun:
                yield HistoryFault(Kind.NO_CALL, item.id, "", item.position)
            continue
        role = item.role if isinstance(item, Message) else "assistant"
        if role == "system":
            continue
        begun = True
        if role == "user" or reply is None or not (merges or reply == item.position):
            passed.update(waiting)
        reply = None if role == "user" else item.position
        if isinstance(item, ToolCall):
            earlier = waiting.get(item.id)
            if earlier and item.id in passed:
                yield HistoryFault(Kind.NO_RESULT, earlier.id, earlier.name, earlier.position)
            spare[item.id] = spare[item.id] + 1 if earlier and item.id not in passed else 0
            waiting[item.id] = made[item.id] = item
            passed.discard(item.id)
    for call in waiting.values():
        if sent or call.id in passed:
            yield HistoryFault(Kind.NO_RESULT, call.id, call.name, call.position)


def suspects(history: Sequence[Item], idempotent: Collection[str]) -> Iterator[tuple[int, str]]:
    """The position of each call that may have repeated an effect, and why."""
    names = [i.name for i in history if isinstance(i, ToolCall) and i.name not in idempotent]
    if len(set(names)) == len(names):
        return
    repeated = {name for name, count in Counter(names).items() if count > 1}
    answered: dict[str, ToolCall] = {}  # by id, since the last call
    waiting: dict[str, list[ToolCall]] = {}  # by id
    doubts: dict[tuple[str, str], str] = {}  # why, by tool and arguments
    for item in history:
        if isinstance(item, ToolCall) and item.name in repeated:
            if doubts and (why := doubts.pop(_meaning(item), None)):
                yield item.position, issued_again(*_meaning(item), why)
            answered.clear()
            waiting.setdefault(item.id, []).append(item)
        elif isinstance(item, ToolResult) and waiting.get(item.id):
            call, twin = waiting[item.id].pop(0), answered.get(item.id)
            answered[item.id] = call
            if twin and _meaning(twin) == _meaning(call) and not item.is_error:
                twice = "stands twice in one reply and has two results, so it may have run twice"
                yield item.position, f"the call {item.id:.60} to {call.name:.60} {twice}"
            if in_doubt(item.text):
                doubts[_meaning(call)] = f"the call {item.id:.60} was answered {item.text[:80]!r}"


def _meaning(call: ToolCall) -> tuple[str, str]:
    return call.name, normal(call.arguments)


def issued_again(tool: str, arguments: str, why: str) -> str:
    return f"{tool:.60} {arguments} was issued again after {why}; both may have taken effect"


@lru_cache(1024)  # each later request of a conversation shows the result again
def _doubts(start: str) -> bool:
    return _IN_DOUBT.search(start.lower()) is not None


def in_doubt(result: str) -> bool:
    """Whether a result or an error says that nobody knows what the call did."""
    return _doubts(result[:300])


@lru_cache(4096)
def normal(arguments: str) -> str:
    """One short text for equal arguments, however they were spelled."""
    with suppress(ValueError, RecursionError):
        arguments = canonical(json.loads(arguments, parse_float=_number))
    if len(arguments) <= _SHOWN:
        return arguments
    digest = blake2b(arguments.encode(errors="replace"), digest_size=8).hexdigest()
    return f"{arguments[: _SHOWN - 21]}... #{digest}"


def _number(text: str) -> int | float:
    """A model that asks again may write 12.0 for 12, and so may a framework that validates."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
