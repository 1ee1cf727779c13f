"""Facts in words."""

from collections.abc import Iterator, Sequence

from harness_spec._internal.task import Fact, Setup, Step, trace
from harnesscheck._core.part import Line, Timeline
from harnesscheck._core.text import brief, plural

_WIDTH = 300  # a whole small record, but not a line nested thousands deep


def narrate(setup: Setup, facts: Sequence[Fact]) -> Timeline:
    return Timeline(
        "", tuple(Line(at, text) for at, fact in enumerate(facts) for text in _told(fact))
    )


def _told(fact: Fact) -> list[str]:
    match fact:
        case trace.WasRead(lines, accepted, bad_lines):
            reported = ", ".join(f"line {number}" for number in bad_lines) or "no line"
            outcome = f"accepts {plural(len(accepted), 'record')}, reports {reported}"
            return [*_asked(trace.Read(lines)), outcome]
        case trace.Rendered(record, prompt):
            return [*_asked(trace.Render(record)), f"gives {brief(prompt, _WIDTH)}"]
        case trace.Processed(rule, generation, answer):
            return [*_asked(trace.Process(rule, generation)), f"gives {brief(answer, _WIDTH)}"]
        case trace.Raised(step, error):
            return [*_asked(step), f"raises {error}"]


def _asked(step: Step) -> Iterator[str]:
    match step:
        case trace.Read(lines):
            for number, line in enumerate(lines, 1):
                text = trace.bytes_of(line).decode(errors="backslashreplace")
                shown = (
                    text if len(text) <= _WIDTH else f"{text[:20]}... ({len(text):,} characters)"
                )
                yield f"read line {number}: {shown}"
        case trace.Render(record):
            yield f"render {brief(record, _WIDTH)}"
        case trace.Process(rule, generation):
            yield f"{rule} of {brief(generation, _WIDTH)}"
