"""Takes the type of a theorem's world apart: enums to go through, and variables for the solver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass
from enum import Enum, IntEnum
from itertools import product
from typing import Annotated, Generic, TypeVar, cast, get_args, get_origin, get_type_hints

from harnesscheck._core.claim import Excluded

_T = TypeVar("_T", covariant=True)
_Maker = Callable[[Iterator[Enum], Iterator[object]], object]


class Shape(Generic[_T]):
    """The types are read here, once, and not under the solver's tracer."""

    def __init__(self, kind: type[_T]) -> None:
        self.enums: list[type[Enum]] = []
        self.variables: list[type] = []  # `int`, `bool`, or an IntEnum that is `Unsplit`
        self._make = self._maker(kind, unsplit=False)

    def cases(self) -> Iterator[tuple[Enum, ...]]:
        return product(*self.enums)

    def build(self, case: Sequence[Enum], values: Iterator[object]) -> _T:
        return cast(_T, self._make(iter(case), values))

    def _maker(self, kind: object, unsplit: bool) -> _Maker:
        if get_origin(kind) is Annotated:
            return self._maker(get_args(kind)[0], unsplit=True)
        if isinstance(kind, type):
            if kind in (int, bool) or (unsplit and issubclass(kind, IntEnum)):
                self.variables.append(kind)
                return lambda members, values: next(values)
            if issubclass(kind, Enum):
                self.enums.append(kind)
                return lambda members, values: next(members)
            if _fields(kind):
                hints = get_type_hints(kind, include_extras=True)
                return _record(kind, [self._maker(hints[name], unsplit) for name in _fields(kind)])
        raise TypeError(f"a theorem cannot range over {kind!r}: use integers, booleans and enums")


def _record(kind: type, makers: Sequence[_Maker]) -> _Maker:
    def make(members: Iterator[Enum], values: Iterator[object]) -> object:
        try:
            return kind(*[field(members, values) for field in makers])
        except ValueError:  # what a class refuses to construct is no value of it
            raise Excluded from None

    return make


def _fields(kind: type) -> tuple[str, ...]:
    is_record = is_dataclass(kind) or issubclass(kind, tuple)
    return getattr(kind, "__match_args__", ()) if is_record else ()


def spell_value(value: object) -> str:
    kind = type(value)
    if isinstance(value, Enum):
        return f"{kind.__name__}.{value.name}"
    fields = [f"{name}={spell_value(getattr(value, name))}" for name in _fields(kind)]
    return f"{kind.__name__}({', '.join(fields)})" if fields else repr(value)
