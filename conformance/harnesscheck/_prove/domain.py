"""The types that the solver covers whole, and how their values are made from its variables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import get_args

from harnesscheck._core.claim import Excluded, parameters_of


def is_provable(kind: object) -> bool:
    """Integers, booleans, enums, any of those or None, and dataclasses of such."""
    return all(map(_is_scalar, leaves([kind])))


def _is_scalar(kind: object) -> bool:
    if isinstance(kind, UnionType):
        return all(map(_is_scalar, get_args(kind)))
    return kind in (int, bool, NoneType) or (isinstance(kind, type) and issubclass(kind, Enum))


def leaves(kinds: Iterable[object], within: tuple[object, ...] = ()) -> Iterator[object]:
    """One type for each variable. A dataclass stands for its fields."""
    for kind in kinds:
        if isinstance(kind, type) and is_dataclass(kind) and kind not in within:
            yield from leaves(parameters_of(kind).values(), (*within, kind))
        else:
            yield kind


def assembler(kinds: Iterable[object]) -> Callable[[Iterator[object]], list[object]]:
    """The inverse of `leaves`. The types are read here, once, and not under the solver's tracer."""
    makers = [_maker(kind) for kind in kinds]
    return lambda values: [make(values) for make in makers]


def _maker(kind: object) -> Callable[[Iterator[object]], object]:
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return next
    fields, construct = assembler(parameters_of(kind).values()), kind

    def make(values: Iterator[object]) -> object:
        try:
            return construct(*fields(values))
        except ValueError:  # what a class refuses to construct is no value of it
            raise Excluded from None

    return make


def spell(value: object) -> str:
    return f"{type(value).__name__}.{value.name}" if isinstance(value, Enum) else repr(value)


def spell_arguments(parameters: Mapping[str, object], values: Sequence[object]) -> str:
    return ", ".join(f"{name}={spell(v)}" for name, v in zip(parameters, values, strict=True))
