"""Holds a session's log against the judges and the invariants, one line at a time.

If the log is a true and whole record, a pass shows that:

- no call that was refused, was stopped by a hook or a reviewer, or has no verdict had an attempt or
  a result;
- each built-in gate decided as the header's policy demands, worked out afresh from the arguments
  and the ledger's rows;
- only successes have rows, within the cap and the token budget;
- no attempt followed a success, a crash, or a non-idempotent timeout or interruption, and attempts
  and concurrency kept their limits;
- calls were planned, requested once, in order and within the session budget, and as their reviewer
  left them; and the session's ending fits its events.
"""
