"""`harnesscheck tasks render`."""

import json
import shutil
import sys
import tempfile
from argparse import Namespace

from harness_impl.task import render
from harnesscheck._cli.tasks._input import TaskFile
from harnesscheck._cli.tasks._warnings import Warnings, answers_given_away
from harnesscheck._reporting.terminal import ProgressLine


def render_file(args: Namespace) -> int:
    # Nothing is printed before the last line has been checked: a model may be reading the pipe.
    with tempfile.SpooledTemporaryFile(2**20, "w+", encoding="ascii") as waiting:
        with ProgressLine() as progress:
            source, valid = TaskFile(args.tasks, progress), 0
            warnings = Warnings(progress, keep=False)
            for task in source.valid_tasks():
                warnings.add(task, answers_given_away(task))
                waiting.write(
                    json.dumps({"task_id": task["task_id"], "prompt": render(task)}) + "\n"
                )
                valid += 1
            if source.is_refused(valid, args.allow_bad_tasks):
                return 1
        waiting.seek(0)
        shutil.copyfileobj(waiting, sys.stdout)
    return 0
