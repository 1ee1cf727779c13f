"""What the suite uses of the task part: trace types, judge and decisions."""

from harness_spec._judges.task.judge import judge, judge_rerun
from harness_spec.task import _rules as rules
from harness_spec.task import _trace as trace
from harness_spec.task._line import parse
from harness_spec.task._text import standalone_letters
from harness_spec.task._trace import *
from harness_spec.task._values import LETTERS, MAX_EXAMPLES, METRICS, OPTIONAL, REQUIRED
