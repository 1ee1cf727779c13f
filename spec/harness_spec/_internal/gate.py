"""What the suite uses of the gate part: trace types, judge and decisions."""

from harness_spec._judges.gate.environment import environment_rule
from harness_spec._judges.gate.judge import Judge, judge, judge_rerun
from harness_spec.gate import _rules as rules
from harness_spec.gate import _trace as trace
from harness_spec.gate._invariants import RefusalNeverInLedger, RunsOnlyIfAllowed, monitors
from harness_spec.gate._trace import *
from harness_spec.gate._values import first_denial
