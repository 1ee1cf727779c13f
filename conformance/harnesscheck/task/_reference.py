"""The reference's adapter for the task part."""

import io

from harness_impl.task import Problem, post_process, read_tasks, render
from harnesscheck.task import Reading, Toolkit

FEATURES: frozenset[str] = frozenset()


def adapter() -> Toolkit:
    return Toolkit(read=read, render=render, post_process=post_process)


def read(data: bytes) -> Reading:
    found = list(read_tasks(io.BytesIO(data)))
    return Reading(
        accepted=[item for item in found if not isinstance(item, Problem)],
        bad_lines=[
            n for item in found if isinstance(item, Problem) for n in (item.line, *item.also)
        ],
    )
