"""What the worlds around a call have in common."""

from harness_spec._internal.dispatch import CallState, Effect, Effects, Event, Phase
from harnesscheck._core.theorem import member, no


def is_fresh(call: CallState) -> bool:
    untouched = (call.attempts == 0) & (call.strays == 0) & (call.sharers == 0)
    return untouched & no(call.unknown | call.succeeded) & (call.max_attempts >= 1)


def exact(call: CallState) -> CallState:
    """An `Unsplit` call, made fit for the step."""
    return call._replace(phase=member(Phase, call.phase))


def commits_after(commits: int, call: CallState, event: Event, effects: Effects) -> int:
    """The attempts that may have committed: all, but those that ended in the transient error."""
    if Effect.ENTER_HANDLER in effects:
        return commits + effects.count(Effect.ENTER_HANDLER)
    if event is Event.RAISED_TRANSIENT and call.phase is Phase.RUNNING:
        return commits - 1
    return commits
