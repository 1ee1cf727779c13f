"""What a task adapter returns."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from harness_spec.task import Task


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What your reader made of one file."""

    accepted: Sequence[
        Mapping[str, object]
    ]  # as your code holds them, turned back into JSON values
    bad_lines: Collection[int]  # the numbers that it reported, counted from 1


@dataclass(frozen=True, kw_only=True)
class Toolkit:
    """Your three functions, sync or async. The rules of one that you leave out are unsupported.

    `read` gets the bytes of a whole file, so that your code does the splitting and decoding.
    `render` gets a valid record. `post_process` gets a rule's name, then a generation.
    """

    read: Callable[[bytes], Reading | Awaitable[Reading]] | None = None
    render: Callable[[Task], str | Awaitable[str]] | None = None
    post_process: Callable[[str, str], str | Awaitable[str]] | None = None


# Called afresh for every scenario.
Adapter: TypeAlias = Callable[[], Toolkit | Awaitable[Toolkit]]
