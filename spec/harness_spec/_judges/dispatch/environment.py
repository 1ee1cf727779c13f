"""Which rule an unusual environment puts to the test."""

from harness_spec._rule import Rule
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import Setup


def environment_rule(setup: Setup) -> Rule | None:
    """The rule that answers for every fault that shows only in this set-up's environment."""
    if setup.environment.neighbour:
        return rules.INSTANCES_ISOLATED
    return rules.STEADY_CLOCK if setup.environment.clock_step_ms else None
