"""What the suite uses of the dispatch part: trace types, judge and decisions."""

from harness_spec._judges.dispatch.environment import environment_rule
from harness_spec._judges.dispatch.history import Execution, Pace, read_history
from harness_spec._judges.dispatch.judge import judge
from harness_spec._judges.dispatch.limits import LONG_REST
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch import _trace as trace
from harness_spec.dispatch._admission import Admission, admit, within_budget
from harness_spec.dispatch._invariants import AtMostOnce, UnsafeTimeoutNeverRetries, monitors
from harness_spec.dispatch._keys import (
    KeyEvent,
    KeyState,
    keeps_outcome,
    may_have_committed,
    next_key_state,
)
from harness_spec.dispatch._retry import is_retryable
from harness_spec.dispatch._slots import busy_after_release, busy_after_request, slots_are_sound
from harness_spec.dispatch._step import (
    CallState,
    Effect,
    Effects,
    Event,
    Line,
    Phase,
    Stored,
    found,
    is_sound,
    replay,
    step,
)
from harness_spec.dispatch._trace import *
