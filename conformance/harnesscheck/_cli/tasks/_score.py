"""`harnesscheck tasks score`."""

import sys
from argparse import Namespace
from collections.abc import Mapping

from harness_impl.task import CannotScore, Problem, Task, read_generations, score
from harness_impl.task._lines import EMPTY
from harness_impl.task._score import require_means
from harness_spec.task import Metric
from harnesscheck._cli.tasks._input import TaskFile, keep_inputs_safe
from harnesscheck._cli.tasks._sheet import Sheet
from harnesscheck._cli.tasks._warnings import Warnings, answers_given_away, checks_that_cannot_fail
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import write_json
from harnesscheck._core.text import plural
from harnesscheck._reporting.terminal import ProgressLine


def score_files(args: Namespace) -> int:
    if args.tasks == args.generations == "-":
        raise UsageError("TASKS and GENERATIONS cannot both be standard input")
    keep_inputs_safe(args.json, args.tasks, args.generations)
    with ProgressLine() as progress:
        source = TaskFile(args.tasks, progress)
        tasks = {task["task_id"]: task for task in source.valid_tasks()}
        if source.is_refused(len(tasks), args.allow_bad_tasks):
            return 1
        sheet = Sheet(task_faults=source.faults)
        try:
            _check_means(tasks, args.allow_code_exec)
            texts = _match(TaskFile(args.generations, progress), tasks, sheet)
            if sheet.errors and not (texts or sheet.unknown):
                return 1  # not a file of generations, and a table of zeros would only mislead
            _score_all(tasks, texts, sheet, args, progress)
        except CannotScore as error:
            raise UsageError(str(error)) from None
    print(*sheet.as_lines(), sep="\n", file=sys.stderr if args.json == "-" else sys.stdout)
    if args.json:
        write_json(args.json, sheet.as_json())
    return 1 if sheet.errors else 0


def _check_means(tasks: Mapping[str, Task], allow_code_exec: bool) -> None:
    metrics = [task["metric_name"] for task in tasks.values()]
    if (count := metrics.count(Metric.CODE_EXEC)) and not allow_code_exec:
        raise UsageError(
            f"scoring {plural(count, 'code_exec task')} means running generated code with your "
            "rights, and there is no sandbox; pass --allow-code-exec to do so"
        )
    require_means(map(Metric, sorted(set(metrics))), allow_code_exec)


def _match(source: TaskFile, tasks: Mapping[str, Task], sheet: Sheet) -> dict[str, str]:
    """Each task's first generation. What else the file holds goes on the sheet."""
    texts: dict[str, str] = {}
    for item in source.through(read_generations):
        if isinstance(item, Problem):
            source.warn(item)
            if item.fault is not EMPTY:  # then every generation is missing, and counted so
                sheet.errors.append(item)
        elif item.task_id not in tasks:
            sheet.unknown[item.task_id] = None
        elif item.task_id in texts:
            sheet.repeated[item.task_id] = None
        else:
            texts[item.task_id] = item.text
    return texts


def _score_all(
    tasks: Mapping[str, Task],
    texts: Mapping[str, str],
    sheet: Sheet,
    args: Namespace,
    progress: ProgressLine,
) -> None:
    warnings = Warnings(progress, bool(args.json))
    sheet.warnings = warnings.kept
    for done, (task_id, task) in enumerate(tasks.items()):
        progress.show(f"{done:,} of {len(tasks):,} tasks scored")
        warnings.add(task, answers_given_away(task))
        text = texts.get(task_id)
        if text is None:
            sheet.add_missing(task)
        else:
            result = score(
                task, text, allow_code_exec=args.allow_code_exec, code_timeout=args.code_timeout
            )
            sheet.add(task, text, result)
            warnings.add(task, checks_that_cannot_fail(task, args.code_timeout))
