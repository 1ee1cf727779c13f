"""Names the place in a target's code at which it misbehaved."""

import os
import re
import sysconfig
from collections.abc import Sequence
from traceback import FrameSummary

from harnesscheck._core.errors import SUITE_FOLDER

_OUTERMOST = 'File "<string>", line 1, in <module>'  # of a worker, which is started with -c


def location_in(stack: Sequence[FrameSummary]) -> str:
    """The innermost frame that is neither the suite's nor the standard library's."""
    stdlib = sysconfig.get_path("stdlib")
    for frame in reversed(stack):
        file = frame.filename
        if not file.startswith((SUITE_FOLDER, "<")) and ("-packages" in file or stdlib not in file):
            return f", in {frame.name} ({os.path.basename(file)}, line {frame.lineno})"
    return ""


def location_in_output(output: str) -> str:
    """From a dead worker's output: faulthandler's stack, or an uncaught error's traceback."""
    _, found, stack = output.rpartition("Current thread")
    stack = stack if found else output.rpartition("most recent call first")[2]
    if frames := _frames(r'File "(.+)", line (\d+) in (\S+)', stack):
        return location_in(frames[::-1])
    if _OUTERMOST not in output:  # any other traceback is one that the target printed and survived
        return ""
    traceback = output.rpartition(_OUTERMOST)[2]
    frames = _frames(r'File "(.+)", line (\d+), in (\S+)', traceback)
    last_line = traceback.strip().rpartition("\n")[2]
    return f" after {last_line:.200}{location_in(frames)}"


def _frames(pattern: str, text: str) -> list[FrameSummary]:
    found = re.findall(pattern, text)
    return [FrameSummary(file, int(line), name, lookup_line=False) for file, line, name in found]
