"""Who answers for a fault in a scenario with a wall clock that steps, or a second instance.

Neither is part of what the other rules promise. A key's lifetime has no one meaning while two
clocks disagree, and a dispatcher may be made to be the only one in its process.
"""

from collections.abc import Sequence
from dataclasses import replace

from harness_spec._judges.blame import Finding
from harness_spec._rule import Rule


def put_down_to(rule: Rule, findings: Sequence[Finding], plain: Sequence[Finding]) -> list[Finding]:
    """`plain` are the findings of the same steps in an ordinary environment.

    If there are any, they are the result: the environment was not needed, and what else failed may
    follow from them. Otherwise `rule` is charged, unless the search sees that fault elsewhere.
    """
    if broken := {finding.rule for finding in plain}:
        return [finding for finding in findings if finding.rule in broken]
    return [
        replace(f, rule=rule.id, unless=tuple(sorted({f.rule, *f.unless})), fix="")
        for f in findings
    ]
