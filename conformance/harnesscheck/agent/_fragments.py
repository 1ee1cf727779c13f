"""Ways to cut a reply into fragments."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest

from harness_spec._internal.agent import Call, Fragment
from harnesscheck._core.part import Pick


def pieces(index: int, call: Call, cuts: Sequence[int] = ()) -> list[Fragment]:
    """A cut at 0 gives a first fragment with no text, as most providers send."""
    bounds = pairwise((0, *sorted(cuts), len(call.arguments)))
    first, *rest = (call.arguments[start:end] for start, end in bounds)
    return [Fragment(index, first, call.id, call.tool), *(Fragment(index, text) for text in rest)]


def in_turns(each: Sequence[Sequence[Fragment]]) -> tuple[Fragment, ...]:
    return tuple(piece for row in zip_longest(*each) for piece in row if piece is not None)


def any_way(pick: Pick, calls: Sequence[Call]) -> tuple[Fragment, ...]:
    each = [pieces(index, call, _cuts(pick, call.arguments)) for index, call in enumerate(calls)]
    if pick((True, False, False)):
        return tuple(piece for own in each for piece in own)
    # Calls begin in the order of their indexes. After that any of them may come next.
    return (*(own.pop(0) for own in each), *_shuffled(pick, each))


def _cuts(pick: Pick, text: str) -> Sequence[int]:
    anywhere = range(max(len(text), 1))
    if pick((False, False, False, True)):
        return anywhere
    return [pick(anywhere) for _ in range(pick((0, 1, 2, 3)))]


def _shuffled(pick: Pick, each: Sequence[list[Fragment]]) -> Iterator[Fragment]:
    while left := [own for own in each if own]:
        yield pick(left).pop(0)


def whole(fragments: Sequence[Fragment]) -> tuple[Call, ...]:
    """The calls that these fragments make up."""
    calls: dict[int, Call] = {}
    for piece in fragments:
        old = calls.get(piece.index, Call(piece.id, piece.tool, ""))
        calls[piece.index] = Call(old.id, old.tool, old.arguments + piece.text)
    return tuple(calls.values())
