"""`harnesscheck tasks validate`."""

import json
import sys
import tempfile
from argparse import Namespace
from itertools import chain

from harness_impl.task import Problem, read_tasks
from harness_spec import JsonObject
from harnesscheck._cli.tasks._input import TaskFile, keep_inputs_safe
from harnesscheck._cli.tasks._warnings import Warnings, answers_given_away
from harnesscheck._core.files import FORMAT, write_pieces
from harnesscheck._core.text import plural
from harnesscheck._reporting.terminal import ProgressLine


def validate_file(args: Namespace) -> int:
    keep_inputs_safe(args.json, args.tasks)
    out = sys.stderr if args.json == "-" else sys.stdout
    valid = errors = 0
    # The errors wait on disk, since a file may have millions.
    with tempfile.SpooledTemporaryFile(2**20, "w+", encoding="ascii") as waiting:
        with ProgressLine() as progress:
            source, warnings = TaskFile(args.tasks, progress), Warnings(progress, bool(args.json))
            for item in source.through(read_tasks):
                if not isinstance(item, Problem):
                    valid += 1
                    warnings.add(item, answers_given_away(item))
                    continue
                source.tell(item, out)
                if args.json:
                    waiting.write(f"{',' if errors else ''}\n  {json.dumps(as_json(item))}")
                errors += 1
        print(f"{plural(valid, 'valid task')}, {plural(errors, 'error')}", file=out)
        if args.json:
            waiting.seek(0)
            warned = f'"warnings": {json.dumps(warnings.kept)}, ' if warnings.kept else ""
            opening = f'{{"format": {FORMAT}, "valid": {valid}, {warned}"errors": ['
            write_pieces(args.json, chain([opening], waiting, ["\n]}\n" if errors else "]}\n"]))
    return 1 if errors else 0


def as_json(problem: Problem) -> JsonObject:
    fault = problem.fault
    return {
        "line": problem.line,
        "field": fault.field,
        "rule": fault.rule.id,
        "message": fault.message,
        "hint": fault.hint,
        **({"also": problem.also} if problem.also else {}),
    }
