"""Who answers for a fault in a scenario with a wall clock that steps, or a second instance.

Neither is part of what the other rules promise. A key's lifetime has no one meaning while two
clocks disagree, and a dispatcher may be made to be the only one in its process.
"""

from dataclasses import replace

from harness_spec._judges.blame import Finding
from harness_spec._rule import Rule


def put_down_to(rule: Rule, finding: Finding) -> Finding:
    """It stands only if the search, which tries the scenario without, never sees the same there."""
    unless = tuple(sorted({finding.rule, *finding.unless}))
    return replace(finding, rule=rule.id, unless=unless, fix="")
