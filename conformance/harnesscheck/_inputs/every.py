"""All that `Sources` draws from, as lists. A walk may miss the one word that matters."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from harness_spec import Json
from harness_spec._internal import ENVIRONMENT, FAULTS, Chain, Environment, Failure
from harnesscheck._core.part import Offer
from harnesscheck._inputs import errors, values

_T = TypeVar("_T")

_MOST_WORDS = 150
_MINUTE, _HOUR = 60_000, 3_600_000
_SILENCES = (5 * _MINUTE + 1000, _HOUR + 1000, 25 * _HOUR)
CLOCK_STEPS = (_HOUR, -_HOUR, 25 * _HOUR, -5000)


def words(offer: Offer) -> Sequence[str]:
    """Of a large source, an even sample. The walks draw from all."""
    own = offer.dictionary.words
    return own[:: len(own) // _MOST_WORDS + 1]


def names(offer: Offer) -> list[str]:
    return [word for word in words(offer) if word.isascii() and word.isidentifier()]


def texts(offer: Offer) -> list[str]:
    return list(dict.fromkeys((*values.TEXTS, *words(offer))))


def odd_values() -> list[Json]:
    return [*values.FALSY, *values.LIKE_ERRORS, *values.OTHERS, *values.TEXTS]


def falsy() -> Sequence[Json]:
    return values.FALSY


def near_texts() -> list[tuple[str, str]]:
    bases = ("order-7:Café", "k" * 300)
    return [(text, other) for text in bases for other in values.near(text)]


def lookalikes(offer: Offer) -> list[tuple[Json, Json]]:
    # One double stands for both, so only an imported target is sure to get them as they are.
    wide: list[tuple[Json, Json]] = [(2**63, 2**63 + 1)] if FAULTS in offer.features else []
    return [*values.LOOKALIKES, *wide, *near_texts()]


def classes(offer: Offer) -> list[Failure]:
    kinds = dict.fromkeys((*errors.STANDARD, *offer.dictionary.errors))
    return [Failure(name, errors.MESSAGES[0]) for name in kinds]


def failures(offer: Offer) -> list[Failure]:
    """Each class, each message and each chain. The target's words share a few messages."""
    plain, said = errors.STANDARD[0], [" ".join(some) for some in batches(words(offer), 40)]
    return [
        *classes(offer),
        *(Failure(plain, message) for message in (*errors.MESSAGES[1:], *said)),
        *(Failure(plain, errors.MESSAGES[0], chain) for chain in list(Chain)[1:]),
    ]


def transients() -> list[Failure]:
    return [
        Failure("Overloaded", ""),
        *(Failure("", "", chain) for chain in (Chain.CAUSE, Chain.CONTEXT)),
        *(Failure("", message) for message in errors.MESSAGES),
    ]


def silences(offer: Offer) -> Sequence[int]:
    """In milliseconds, the shortest first: past each usual time-out, and each of the target's."""
    if ENVIRONMENT not in offer.features:
        return _SILENCES[:1]  # a world of another's making may run every tick of one that polls
    own = (n * 1000 + 1000 for n in offer.dictionary.numbers if 30 <= n <= 31 * 86_400)
    return sorted({*_SILENCES, *own})


def environments() -> list[Environment]:
    return [Environment(neighbour=True), *map(Environment, CLOCK_STEPS[:2])]


def batches(items: Sequence[_T], size: int) -> Iterator[Sequence[_T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
