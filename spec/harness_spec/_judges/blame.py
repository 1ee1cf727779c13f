"""Records the checks that a judge makes, and decides which rule a failed one is charged to.

A judge knows what should have happened. It also names the special `Situation`s of its part, such as
a cancel, and tells its `Checker` when one begins. What follows from that is decided here alone.

A check that fails after a cancel gives two findings. One is against the check's own rule, with the
cancel as context: the cancel is no excuse. The other is against the rule about cancels, and stands
only if the search never sees the first fault without a cancel. The exceptions are in `EXEMPT`.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harness_spec._rule import MUST, Level, Rule


def _exempt(situation: str, rules: str) -> tuple[str, frozenset[str]]:
    part = situation.partition(".")[0]
    return situation, frozenset(f"{part}.{rule}" for rule in rules.split())


# A SHOULD asks that work goes on as usual in some hard situation. If the MUSTs that it extends
# bound there too, it would be a MUST itself. So there, and only there, they are not judged.
EXEMPT: Mapping[str, frozenset[str]] = dict(
    [
        _exempt("dispatch.cancel-isolated", "always-answers timeout-enforced"),
        _exempt("dispatch.key-binds-call", "timeout-enforced"),
        _exempt("loop.crash-contained", "pull-points-return pause-closes"),
        _exempt("loop.review-pauses", "follows-plan budget-pauses"),
        _exempt("loop.long-plans", "pull-points-return deterministic"),
        _exempt(
            "task.bad-line-isolated",
            "valid-accepted required-fields unknown-field-rejected metric-vocabulary "
            "category-metric field-values unique-ids strict-json",
        ),
        _exempt("agent.bad-call-survived", "allowed-call-runs"),
        _exempt("agent.reused-id-still-runs", "allowed-call-runs"),
        _exempt("agent.limit-resumes", "allowed-call-runs"),
    ]
)
# A check made in these situations assumes that their rule holds. If it does not, the check is moot.
_ASSUMED = frozenset({"dispatch.key-collapses"})


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    fact: int  # index in the trace of the fact that shows it
    message: str
    # Rules whose violation would look the same. One trace cannot tell them apart; a search can.
    unless: tuple[str, ...] = ()
    context: tuple[str, ...] = ()  # the situations in force, each by the rule that describes it
    fix: str = ""  # advice for this very case, in place of the rule's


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
        fix: str = "",
    ) -> bool:
        """Record that `rule`'s situation arose, and whether it held.

        `within` lists the special situations in force (a cancel, a crashing hook), each by the
        rule that describes it. A success then counts for nothing: it is no evidence for the
        plain case.
        """
        situations = [situation for situation in within if situation is not rule]
        if not situations:
            self.exercised[rule.id] += 1
        if holds:
            return True
        context = tuple(dict.fromkeys(situation.id for situation in situations))
        alternatives = {other.id for other in unless} - {rule.id, *context}
        binds = not any(is_exempt(rule.id, situation) for situation in context)
        if binds:
            doubts = sorted(alternatives | _ASSUMED.intersection(context))
            self.findings.append(Finding(rule.id, fact, message, tuple(doubts), context, fix))
        if context:
            *earlier, last = context
            doubts = sorted(alternatives | {rule.id, *earlier})
            # The fault shown is the inner rule's, unless that check only assumed the situation's.
            cure = "" if last in _ASSUMED else (fix or rule.fix) if binds else fix
            self.findings.append(Finding(last, fact, message, tuple(doubts), tuple(earlier), cure))
        return False


def is_exempt(rule: str, situation: str) -> bool:
    return rule in EXEMPT.get(situation, ())


@dataclass(frozen=True, slots=True)
class Situation:
    """Something unusual that went on in a scenario, named by the rule that describes it."""

    rule: Rule
    covers: Collection[Level] = (MUST,)  # it is the context of a failed rule of such a level
    explains: bool = True  # where it does not cover a failure, it may still be its cause
    prefix: str = ""  # for the message of a failure that it covers


@dataclass(slots=True)
class Checker:
    """Makes checks at a place in a trace, in the light of the situations in force there."""

    judgement: Judgement
    situations: Sequence[Situation] = ()  # all that may arise; of several in force, the last wins
    features: Collection[str] | None = None  # if given, rules that do not apply are skipped
    subject: str = ""  # begins every message
    once: bool = False  # a rule that has failed is not checked again
    at: int = 0  # the fact that checks point at, unless they name another
    halted: bool = False  # after a fault that makes the rest of the trace meaningless
    _since: dict[str, int] = field(default_factory=dict)
    _failed: set[str] = field(default_factory=set)

    def enter(self, situation: Rule, since: int = -1) -> None:
        self._since.setdefault(situation.id, since)

    def in_force(self, situation: Rule, at: int | None = None) -> bool:
        since = self._since.get(situation.id)
        return since is not None and (at is None or since <= at)

    def check(
        self,
        rule: Rule,
        holds: bool,
        message: str = "",
        at: int | None = None,
        within: Sequence[Situation] = (),
        unless: Sequence[Rule] = (),
        symptom_of: Collection[Rule] = (),
        fix: str = "",
    ) -> bool:
        """Returns `holds`. `within` adds situations that concern this check alone.

        `symptom_of` names situations whose own sentences also forbid this fault: if in force, they
        cover it whatever its level.
        """
        applies = self.features is None or rule.applies_to(self.features)
        if self.halted or not applies or (self.once and rule.id in self._failed):
            return holds
        if holds and not within and not self._since:  # nearly every check, so it is kept short
            self.judgement.exercised[rule.id] += 1
            return True
        active = [*within, *(s for s in self.situations if self.in_force(s.rule, at))]
        covering = [s for s in active if rule.level in s.covers or s.rule in symptom_of]
        if not holds:
            self._failed.add(rule.id)
            prefixes = [s.prefix for s in covering if s.prefix and s.rule is not rule]
            message = "".join((*prefixes[-1:], self.subject, message))
            unless = (*unless, *(s.rule for s in active if s.explains))
        fact, rules = self.at if at is None else at, [s.rule for s in covering]
        return self.judgement.check(
            rule, holds, fact, message, within=rules, unless=unless, fix=fix
        )

    def fail(
        self,
        rule: Rule,
        message: str,
        at: int | None = None,
        within: Sequence[Situation] = (),
        unless: Sequence[Rule] = (),
        fix: str = "",
    ) -> bool:
        return self.check(rule, False, message, at, within, unless, fix=fix)
