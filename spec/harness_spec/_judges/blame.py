"""What a judge makes of one trace: which rules were put to the test, and which broke."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec._rule import Rule


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    fact: int  # index in the trace of the fact that shows it
    message: str
    # Rules whose own violation would explain this one. A single trace cannot tell whether a
    # fault shows only after a cancel, say; the search can, and drops the finding if it does not.
    unless: tuple[str, ...] = ()


@dataclass(slots=True)
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    exercised: Counter[str] = field(default_factory=Counter)

    def check(
        self,
        rule: Rule,
        holds: bool,
        fact: int,
        message: str,
        *,
        within: Sequence[Rule] = (),
        unless: Sequence[Rule] = (),
    ) -> bool:
        """Record that `rule`'s situation arose, and whether it held.

        `within` lists the special situations in force (a cancel, a crashing hook), each by the
        rule that describes it. A failure is then charged to the last of them, and a success
        counts for nothing: it is no evidence for the plain case.
        """
        situations = [situation for situation in within if situation is not rule]
        if not situations:
            self.exercised[rule.id] += 1
        if not holds:
            blamed = situations[-1] if situations else rule
            others = tuple(sorted({other.id for other in (*unless, rule, *within)} - {blamed.id}))
            self.findings.append(Finding(blamed.id, fact, message, others))
        return holds
