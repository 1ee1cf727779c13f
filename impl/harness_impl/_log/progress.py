"""How far a call has got: the one fold over its lines, for restore and for audit."""

from dataclasses import dataclass

from harness_impl._log.records import AttemptError, AttemptStart, GateOutcome, Record
from harness_impl.dispatch._decisions import may_have_committed
from harness_spec.dispatch import Kind
from harness_spec.gate import GateDecision

# How an attempt's error counts when a restored session asks whether to try again. One that a
# crash interrupted is like one that timed out: nobody knows what it did. A cancel is final.
_AS_KIND = {"interrupted": Kind.TIMEOUT, "cancelled": Kind.INTERNAL}


@dataclass(slots=True, kw_only=True)
class CallProgress:
    decisions: tuple[GateDecision, ...] | None = None
    attempts: int = 0
    live: bool = False  # the last attempt has no end on record
    failure: tuple[str, str] | None = None  # the last attempt's error and message
    unknown: bool = False  # some attempt, not only the last, may have taken effect

    def apply(self, record: Record) -> None:
        """It takes any line. Restore refuses one that is out of place, and audit reports it."""
        if isinstance(record, GateOutcome):
            self.decisions = record.decisions
        elif isinstance(record, AttemptStart):
            self.attempts, self.live = self.attempts + 1, True
        elif isinstance(record, AttemptError):
            self.fail(record.error, record.message)

    def fail(self, error: str, message: str) -> None:
        self.live, self.failure = False, (error, message)
        self.unknown |= may_have_committed(kind_of(error))


def kind_of(error: str) -> Kind:
    return _AS_KIND.get(error) or Kind(error)
