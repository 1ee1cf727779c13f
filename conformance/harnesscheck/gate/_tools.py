"""The suite's tools. A call's arguments say how it ends, so equal calls have equal results."""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence

from harness_spec import JsonObject
from harness_spec._internal.gate import Ask, Output, Reply
from harnesscheck._core.errors import AdapterError

TOOLS = ("read", "write", "look", "pay", "read_all", "rea", "READ")
REPLY = "reply"  # the argument [tokens, index of the Reply]; numbers, so that no pattern sees it

_FILLER = "zq "  # in no mark that a target might add
_EXACT_UP_TO = 1000
_REPLIES = tuple(Reply)


class ToolCrash(Exception):
    """What the suite's tools raise."""


def arguments(step: Ask) -> JsonObject:
    reply = [step.tokens, _REPLIES.index(step.reply)]
    if step.filler or step.error:  # a number that stands for the two
        reply.append(zlib.crc32(ascii((step.filler, step.error)).encode()))
    return {**step.arguments, REPLY: reply}


def script(arguments: JsonObject) -> tuple[int, Reply]:
    """The tokens and the ending that `arguments` wrote down."""
    match arguments.get(REPLY):
        case [int(tokens), int(reply), *_]:
            return tokens, _REPLIES[reply]
    raise AdapterError(
        f"setup.run must be given the call's arguments, unchanged; got {arguments!r:.80}"
    )


class Meter:
    """Makes and measures texts with the target's own counter."""

    def __init__(self, counter: Callable[[str], int], filler: str = "") -> None:
        self._counter, self._filler = counter, filler or _FILLER
        self._texts: dict[int, str] = {}

    def count(self, text: str) -> int:
        try:
            tokens = self._counter(text)
        except Exception as error:
            raise AdapterError("the adapter's token counter raised") from error
        if not isinstance(tokens, int) or tokens < 0:
            raise AdapterError(f"the token counter must give an int, 0 or more, not {tokens!r:.60}")
        return tokens

    def text(self, tokens: int) -> str:
        """The shortest filler that counts as `tokens`; of a large one, 4 characters a token."""
        if tokens not in self._texts:
            length = 4 * tokens
            if tokens <= _EXACT_UP_TO:
                length = bisect_left(
                    range(16 * tokens), tokens, key=lambda n: self.count(self._fill(n))
                )
            self._texts[tokens] = self._fill(length)
        return self._texts[tokens]

    def output(self, whole: str, shown: Sequence[str]) -> Output:
        """A success, of which the model was given the texts `shown`."""
        tokens = self.count(whole)
        if not shown:
            return Output(tokens, None, None)
        text = "".join(shown)
        if text == whole:
            return Output(tokens, tokens, tokens if text else 0, not text)
        word = self._filler.strip()
        words = text.count(word)  # wherever in the output they were taken from
        kept = self.count(whole[: (words - 1) * len(self._filler) + len(word)]) if words else 0
        return Output(tokens, self.count(text), kept, not text)

    def _fill(self, length: int) -> str:
        return (self._filler * (length // len(self._filler) + 1))[:length]
