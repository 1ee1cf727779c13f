"""A log's verdicts, attempts and rows, as facts for the gate judge."""

from collections.abc import Collection
from dataclasses import replace

from harness_impl._log import MARKER, records
from harness_impl.gate._gates import finder
from harness_spec import Json
from harness_spec._internal import canonical
from harness_spec._internal.gate import Judge, first_denial, rules, trace
from harness_spec.gate import ORDER
from harnesscheck._audit.log.values import AuditedCall, Breaches, shows_a_run

_FEATURES = frozenset({"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"})


class Gates:
    def __init__(self, header: records.Header, breaches: Breaches) -> None:
        setup = _setup(header.policy)
        self._names = [gate.name for gate in header.policy.gates]
        if len(set(self._names)) < len(self._names):
            raise ValueError("the policy has two gates of one name")
        self._redacted = header.redacted
        self._blind = self._is_redacted(setup.patterns)
        self._finders = {p: finder(p) for p in setup.patterns if not self._is_redacted(p)}
        self._match_on_trust = False
        self.judge = Judge(setup, _FEATURES, self._search)
        self._breaches = breaches
        self._asked: set[int] = set()
        self._last_turn = -1
        self.turn = 0

    def decided(self, entry: AuditedCall, record: records.GateOutcome) -> None:
        decisions = record.decisions
        denial = first_denial(decisions)
        message = f"call #{entry.line} ran before it had a verdict"
        self._breaches.demand(rules.REFUSAL_NEVER_RUNS, not entry.attempts, message)
        if denial is None:
            asked = {decision.gate for decision in decisions}
            skipped = ", ".join(name for name in self._names if name not in asked)
            message = f"call #{entry.line} was allowed, and these gates were not asked: {skipped}"
            self._breaches.demand(rules.EVERY_CALL_AUDITED, not skipped, message)
        entry.verdict = "allowed" if denial is None else "refused"
        entry.reason = "" if denial is None else f"{denial.gate}: {denial.reason}"
        self._ask(entry, matched=denial is not None and denial.gate == "regex")
        self._see(trace.Decided(entry.line, record.turn, entry.tool, denial is None, decisions))

    def dispatched(self, entry: AuditedCall) -> None:
        self._ask(entry)
        self._see(trace.Dispatched(entry.line))

    def ended(self, entry: AuditedCall, record: records.Answer) -> None:
        self._ask(entry)
        if entry.ending != "refused" or shows_a_run(record):
            self.dispatched(entry)
        rows, tokens = ((record.row,), record.row.tokens) if record.row else ((), None)
        output = trace.Output(None, tokens, tokens) if entry.ending == "ok" else None
        self._see(trace.Ended(entry.line, output, rows))
        self._asked.discard(entry.line)

    def add_tools(self, names: Collection[str], policy: records.Policy) -> None:
        """Take from a later `policy` what it says of these new tools, and nothing else."""
        old, new = self.judge.setup, _setup(policy)
        listed = tuple(name for name in new.allowed or () if name in names)
        shares = {name: share for name, share in new.shares.items() if name in names}
        allowed = None if old.allowed is None else (*old.allowed, *listed)
        self.judge.setup = replace(old, allowed=allowed, shares={**old.shares, **shares})

    def next_batch(self) -> None:
        """The rest of a split step is gated after the first part's rows are booked."""
        self._last_turn = -1

    def _ask(self, entry: AuditedCall, matched: bool = False) -> None:
        if entry.line in self._asked:
            return
        self._asked.add(entry.line)
        # What was redacted cannot be searched again, so there the log's word stands.
        hidden = self._blind or self._is_redacted(entry.arguments)
        self._match_on_trust = matched and hidden
        arguments = entry.arguments if isinstance(entry.arguments, dict) else {"": entry.arguments}
        batched, self._last_turn = self.turn == self._last_turn, self.turn
        self._see(trace.Asked(entry.line, self.turn, entry.tool, arguments, batched))

    def _search(self, pattern: str, text: str) -> bool:
        if self._match_on_trust:
            return True
        found_in = self._finders.get(pattern)
        return found_in is not None and not self._is_redacted(text) and found_in(text)

    def _is_redacted(self, value: Json) -> bool:
        return self._redacted and MARKER in canonical(value)

    def _see(self, fact: trace.Fact) -> None:
        self.judge.see(fact, self._breaches.line)


def _setup(policy: records.Policy) -> trace.Setup:
    gates = {str(name): records.Gate(name) for name in ORDER} | {g.name: g for g in policy.gates}
    return trace.Setup(
        allowed=gates["whitelist"].tools,
        patterns=gates["regex"].patterns,
        window=gates["recency"].window,
        refreshers=gates["recency"].refreshers,
        budget=gates["budget"].tokens,
        shares=gates["per-tool"].shares or {},
        cap=policy.output_cap,
        custom=tuple(trace.UserGate(name) for name in gates if name not in ORDER),
    )
