"""A harnesscheck adapter for a task-file reader, renderer and post-processor.

As it stands it adapts the reference's, so it passes. Put yours in at each YOUR CODE.
Only translate: an adapter that splits or validates for your reader hides its faults.

(how to run it)
"""

import io

from harness_impl import task as mine  # YOUR CODE: import your functions instead
from harness_spec.task import Task
from harnesscheck import Target
from harnesscheck.task import Reading, Toolkit


def read(data: bytes) -> Reading:
    # YOUR CODE: read a whole JSONL file. Give the accepted records, and the bad lines' numbers.
    found = list(mine.read_tasks(io.BytesIO(data)))
    return Reading(
        accepted=[item for item in found if not isinstance(item, mine.Problem)],
        bad_lines=[n for p in found if isinstance(p, mine.Problem) for n in (p.line, *p.also)],
    )


def render(record: Task) -> str:
    # YOUR CODE: the prompt that the model gets for one valid record.
    return mine.render(record)


def post_process(rule: str, generation: str) -> str:
    # YOUR CODE: the answer that the named rule takes from a model's output.
    return mine.post_process(rule, generation)


def adapter() -> Toolkit:
    """Called afresh for every scenario. Leave out a function that you lack."""
    return Toolkit(read=read, render=render, post_process=post_process)


target = Target(task=adapter)
