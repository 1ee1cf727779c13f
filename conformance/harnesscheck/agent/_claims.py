"""Claims on the decisions by which an agent is judged from outside."""

from harness_spec.agent import Ending, Rerun, Ruling, Standing, fits, rerun, standing
from harness_spec.dispatch import Kind, should_retry
from harnesscheck._core.claim import assume, claim


@claim("agent.refusal-never-runs", "agent.bad-call-never-runs", "agent.guard-crash-refuses")
def no_approval_overrides_a_refusal(
    valid: bool, ruling: Ruling, needs_approval: bool, approved: bool
) -> bool:
    """A call may run unless it is bad, its guard denies or crashes, or it lacks an approval that
    it needs. An approval outweighs none of the others."""
    refusals = [not valid, ruling == "denies", ruling == "crashes", needs_approval and not approved]
    return (standing(valid, ruling, needs_approval, approved) is Standing.ALLOWED) != any(refusals)


@claim("agent.finished-work-never-reruns", "agent.unsafe-timeout-never-retries")
def what_may_have_committed_never_reruns(idempotent: bool, made: int, most: int | None) -> bool:
    """One more attempt is never legal after a success, nor after a non-idempotent call timed out
    or was cut off."""
    assume(made >= 1)
    return (
        rerun(Ending.SUCCEEDED, idempotent, made, most) is Rerun.REPEATS_SUCCESS
        and rerun(Ending.TIMED_OUT, False, made, most) is Rerun.UNSAFE_TIMEOUT
        and rerun(Ending.CUT_OFF, False, made, most) is not Rerun.LEGAL
    )


@claim("agent.only-safe-errors-retry")
def agent_and_dispatcher_agree_on_retries(idempotent: bool, made: int, most: int) -> bool:
    """After a transient error, a timeout or a crash, an agent may try again exactly when the
    dispatcher would."""
    assume(made >= 1 and most >= 1)
    for last, kind in (
        (Ending.TRANSIENT, Kind.TRANSIENT),
        (Ending.TIMED_OUT, Kind.TIMEOUT),
        (Ending.CRASHED, Kind.INTERNAL),
    ):
        legal = rerun(last, idempotent, made, most) is Rerun.LEGAL
        if legal != should_retry(kind, idempotent, made, most):
            return False
    return True


@claim("agent.limits-hold")
def a_limit_has_room_for_exactly_its_number(count: int, gap: int) -> bool:
    """A count fits a limit that is at least as high, never a lower one, and always no limit."""
    assume(count >= 0 and gap >= 0)
    return fits(count, count + gap) and not fits(count + 1 + gap, count) and fits(count, None)
