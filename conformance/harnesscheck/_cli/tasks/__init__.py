"""`harnesscheck tasks validate`, `render` and `score`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter

from harness_impl.task._score import CODE_TIMEOUT
from harnesscheck._cli.tasks._render import render_file
from harnesscheck._cli.tasks._score import score_files
from harnesscheck._cli.tasks._validate import validate_file

_MAX_CODE_TIMEOUT = 86_400
_VALIDATE = """\
A task whose own prompt is among its examples is valid, and gets a warning.

the JSON:
  valid      how many tasks are
  errors     each with line, field, rule, message and hint; `also` lists later
             lines that share its cause
  warnings   if there are any: each with task_id and message
"""
_SCORE = """\
the JSON:
  mean, groups  the mean over all tasks, and for each category and metric
  tasks         each one's task_id, category, metric, answer and score, with
                missing and failures where they apply
  missing       ids with no generation, which score 0
  unknown       ids that no valid task has, which are ignored
  repeated      ids with several generations, of which the first is scored
  no_letter, several_letters
                extract_letter tasks with no letter, or with different ones
  errors        faults of the generations file; those lines are skipped, and
                the exit status is 1
  warnings      if there are any: tasks among their own examples, and targets
                that pass on empty code
  task_faults   how many faults --allow-bad-tasks let pass
"""


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, purpose: str, epilog: str | None = None) -> ArgumentParser:
        one = actions.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        one.epilog, one.formatter_class = epilog, RawDescriptionHelpFormatter
        one.add_argument("tasks", metavar="TASKS", help="a task file; - is standard input")
        return one

    validate = action("validate", "report every fault of a task file", _VALIDATE)
    validate.set_defaults(action=validate_file)
    render = action("render", 'print a line {"task_id", "prompt"} for each task')
    render.set_defaults(action=render_file)
    score = action("score", "score generations from 0 to 1", _SCORE)
    score.set_defaults(action=score_files)
    score.add_argument(
        "generations",
        metavar="GENERATIONS",
        help='a file of lines {"task_id", "generation"}; - is standard input',
    )
    for one in (validate, score):
        one.add_argument("--json", metavar="FILE", help="write the result as JSON")
    for one in (render, score):
        one.add_argument(
            "--allow-bad-tasks", action="store_true", help="skip faulty tasks instead of refusing"
        )
    score.add_argument(
        "--allow-code-exec",
        action="store_true",
        help="run the generated code of code_exec tasks, with your rights: there is no sandbox",
    )
    score.add_argument(
        "--code-timeout",
        type=_seconds,
        default=CODE_TIMEOUT,
        metavar="SECONDS",
        help="the time limit for each code_exec check (default: %(default)g)",
    )


def run(args: Namespace) -> int:
    status: int = args.action(args)
    return status


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= _MAX_CODE_TIMEOUT:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"give a number above 0 and up to {_MAX_CODE_TIMEOUT}, not {text!r}")
