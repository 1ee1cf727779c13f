"""Checks on what a chain is built from."""

from collections.abc import Iterable


def whole(what: str, value: int) -> int:
    if type(value) is not int and (not isinstance(value, int) or isinstance(value, bool)):
        raise TypeError(f"{what} must be a whole number, not {value!r:.60}")
    if value < 0:
        raise ValueError(f"{what} must be 0 or more, not {value}")
    return value


def texts(what: str, values: Iterable[str]) -> tuple[str, ...]:
    if isinstance(values, str):  # it would be taken letter by letter
        raise TypeError(f"{what} must be a collection of strings, such as [{values!r:.60}]")
    given = tuple(values)
    for value in given:
        if not isinstance(value, str):
            raise TypeError(f"{what} must be strings, not {value!r:.60}")
    return given
