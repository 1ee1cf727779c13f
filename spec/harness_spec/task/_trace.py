"""What the suite asks of a task reader, renderer and post-processor, and what they answer.

Each step gives one fact, or none if the target lacks that function. Time plays no part.
"""

from dataclasses import dataclass
from typing import TypeAlias

from harness_spec._codec import Tagged
from harness_spec._json import JsonObject
from harness_spec.task._values import PostProcess


@dataclass(frozen=True, slots=True)
class Setup:
    """The task part has no settings."""


@dataclass(frozen=True, slots=True)
class Bytes:
    """A line that is not text: its bytes in hexadecimal."""

    hex: str

    def __post_init__(self) -> None:
        if b"\n" in bytes.fromhex(self.hex):
            raise ValueError("a line cannot hold a line feed")


@dataclass(frozen=True, slots=True)
class Read(Tagged):
    """Give the reader one file: these lines in UTF-8, each followed by a line feed."""

    lines: tuple[str | Bytes, ...]

    def __post_init__(self) -> None:
        if any(isinstance(line, str) and b"\n" in line.encode() for line in self.lines):
            raise ValueError("a line cannot hold a line feed")


@dataclass(frozen=True, slots=True)
class Render(Tagged):
    """Give the renderer a valid record."""

    record: JsonObject


@dataclass(frozen=True, slots=True)
class Process(Tagged):
    """Give the post-processor a rule's name and a generation."""

    rule: PostProcess
    generation: str


@dataclass(frozen=True, slots=True)
class WasRead(Tagged):
    """The records that the reader accepted from these lines, and the line numbers it reported."""

    lines: tuple[str | Bytes, ...]
    accepted: tuple[JsonObject, ...]
    bad_lines: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Rendered(Tagged):
    """The prompt that the renderer made of this record."""

    record: JsonObject
    prompt: str


@dataclass(frozen=True, slots=True)
class Processed(Tagged):
    """The answer that the post-processor took from this generation."""

    rule: PostProcess
    generation: str
    answer: str


@dataclass(frozen=True, slots=True)
class Raised(Tagged):
    """The function that this step called raised an error instead of returning."""

    step: Read | Render | Process
    error: str


Step: TypeAlias = Read | Render | Process
Fact: TypeAlias = WasRead | Rendered | Processed | Raised


def bytes_of(line: str | Bytes) -> bytes:
    return line.encode() if isinstance(line, str) else bytes.fromhex(line.hex)


def text_of(line: str | Bytes) -> str:
    return line if isinstance(line, str) else bytes_of(line).decode(errors="surrogateescape")
