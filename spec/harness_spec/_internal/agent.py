"""What the suite uses of the agent part: trace types, judge, monitors and decisions."""

from harness_spec._judges.agent.conversation import CALL_LIMIT, HORIZON, REQUEST_LIMIT, declared
from harness_spec._judges.agent.judge import judge
from harness_spec._judges.agent.requests import PATIENCE
from harness_spec.agent import _rules as rules
from harness_spec.agent import _trace as trace
from harness_spec.agent._invariants import AtMostOnce, monitors
from harness_spec.agent._reading import Replies, amount_of, parse, ruling
from harness_spec.agent._trace import *
