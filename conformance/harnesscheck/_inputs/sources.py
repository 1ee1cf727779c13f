"""One scenario's awkward inputs, and which kinds of them are switched on."""

from collections.abc import Sequence
from enum import Enum
from typing import TypeVar

from harness_spec import Json
from harness_spec._internal import ENVIRONMENT, FAULTS, Chain, Environment, Failure
from harnesscheck._core.part import Offer, Pick
from harnesscheck._inputs import errors, every, values

_T = TypeVar("_T")

_CHAINS = (Chain.ALONE, Chain.ALONE, Chain.ALONE, *Chain)


class Kind(Enum):
    VALUES = "values"
    ERRORS = "errors"
    ORDER = "order"
    TIME = "time"


class Sources:
    """Make one for each scenario. A kind that is switched off gives the plain choice.

    Each kind is on in about half of the scenarios, for the whole scenario (swarm testing). With
    all of them on everywhere, few scenarios would get past their first oddity to a deep state.
    """

    def __init__(self, offer: Offer) -> None:
        self._offer, self._dictionary = offer, offer.dictionary
        self._switches: dict[Kind, bool] = {}

    def on(self, kind: Kind, pick: Pick) -> bool:
        if kind not in self._switches:
            self._switches[kind] = pick((False, True))
        return self._switches[kind]

    def text(self, pick: Pick, plain: str) -> str:
        return self.odd_text(pick) if self._now(Kind.VALUES, pick) else plain

    def odd_text(self, pick: Pick) -> str:
        return pick(_some_of(pick, values.TEXTS, values.TEXTS, self._dictionary.words))

    def name(self, pick: Pick, *usual: str) -> str:
        """One that any target takes for a tool or a field: of these, or from its source."""
        own = [word for word in self._dictionary.words if word.isascii() and word.isidentifier()]
        return pick(_some_of(pick, usual, own))

    def near(self, pick: Pick, text: str) -> str:
        """Another text that is nearly the same."""
        return pick(values.near(text))

    def value(self, pick: Pick, plain: Json) -> Json:
        """Never null, unless `plain` is. Copy it before a target gets it."""
        return self.odd_value(pick) if self._now(Kind.VALUES, pick) else plain

    def odd_value(self, pick: Pick) -> Json:
        words = self._dictionary.words
        fields: list[Json] = [{pick(words): pick((True, False, pick(words)))}] if words else []
        pools = (values.FALSY, values.LIKE_ERRORS, values.OTHERS, values.TEXTS, words, fields)
        return pick(_some_of(pick, *pools))

    def lookalikes(self, pick: Pick) -> tuple[Json, Json]:
        """Two values that differ as JSON, and that a sloppy comparison takes for one."""
        if pick((False, False, True)):
            text = self.odd_text(pick)
            return text, self.near(pick, text)
        return pick(values.LOOKALIKES)

    def number(self, pick: Pick, plain: int, most: int) -> int:
        """From 0 to `most`: often one at or beside a number in the target's source."""
        if not self._now(Kind.VALUES, pick):
            return plain
        own = [n for n in self._dictionary.numbers if n < most]
        return min(pick(_some_of(pick, (0, most), own, own)) + pick((0, 1)), most)

    def failure(self, pick: Pick) -> Failure | None:
        """An error after which the work may have been done. None stands for the part's usual."""
        if FAULTS not in self._offer.features or not self.on(Kind.ERRORS, pick):
            return None
        name = pick(_some_of(pick, errors.STANDARD, self._dictionary.errors))
        return Failure(name, self._message(pick), pick(_CHAINS))

    def transient(self, pick: Pick) -> Failure | None:
        """The target's transient error, in disguise."""
        if FAULTS not in self._offer.features or not self._now(Kind.ERRORS, pick):
            return None
        chain = pick((Chain.ALONE, Chain.CAUSE, Chain.CONTEXT))
        return Failure(pick(("", "Overloaded")), self._message(pick), chain)

    def one_of(self, pick: Pick, items: Sequence[_T]) -> _T:
        """The first, or any of them where order is switched on."""
        return pick(items) if self.on(Kind.ORDER, pick) else items[0]

    def silence(self, pick: Pick) -> int:
        """Milliseconds for which nothing happens: past a usual time-out, or one of the target's."""
        return pick(every.silences(self._offer))

    def environment(self, pick: Pick) -> Environment:
        """One oddity at most, so that a failure can be put down to it."""
        if ENVIRONMENT not in self._offer.features or pick(range(8)) < 7:
            return Environment()
        return pick((Environment(neighbour=True), Environment(pick(every.CLOCK_STEPS))))

    def _now(self, kind: Kind, pick: Pick) -> bool:
        return self.on(kind, pick) and pick((False, True))

    def _message(self, pick: Pick) -> str | None:
        return pick(_some_of(pick, errors.MESSAGES, errors.MESSAGES, self._dictionary.words))


def _some_of(pick: Pick, *pools: Sequence[_T]) -> Sequence[_T]:
    """One of the pools that are not empty, so that a large pool does not drown a small one."""
    return pick([pool for pool in pools if pool])
