"""What the suite uses of the loop part: trace types, judge and decisions."""

from harness_spec._judges.loop.environment import environment_rule
from harness_spec._judges.loop.judge import LONG_PLAN, Judge, judge
from harness_spec._judges.loop.rerun import judge_rerun
from harness_spec.loop import _events as events
from harness_spec.loop import _rules as rules
from harness_spec.loop import _step as steps
from harness_spec.loop import _trace as trace
from harness_spec.loop._decisions import (
    ending,
    extended,
    leave_executing,
    pull_state,
    raised,
    too_many_refusals,
)
from harness_spec.loop._invariants import AtMostOnce, RunsOnlyIfAllowed, monitors
from harness_spec.loop._trace import *
