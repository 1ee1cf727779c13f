"""Holds the states that were seen against the table."""

from functools import cache

from harness_spec._judges.loop.monitor import Monitor
from harness_spec.loop import _rules as rules
from harness_spec.loop._table import WORKING, State, Trigger, next_state
from harness_spec.loop._trace import Rebuilt

# These need a cause that the suite can see. The loop fires the other triggers by itself.
_CAUSED = frozenset({Trigger.RUN, Trigger.RESUME, Trigger.ANSWER, Trigger.CLOSE})


@cache
def may_follow(
    state: State, paused_in: State | None, cause: Trigger | None, infer: bool
) -> frozenset[State]:
    """The states that may be seen next: one move away, or past unseen working states."""
    triggers = [trigger for trigger in Trigger if trigger is cause or trigger not in _CAUSED]
    reached: set[State] = set()
    frontier = [(state, paused_in)]
    while frontier:
        source, paused = frontier.pop()
        for trigger in triggers:
            target = next_state(source, trigger, paused)
            if target is not None and target not in reached:
                reached.add(target)
                if infer and target in WORKING:
                    frontier.append((target, None))
    return frozenset(reached)


class States:
    def __init__(self, monitor: Monitor, infer: bool) -> None:
        self.state = State.IDLE
        self.cause: Trigger | None = None  # good for one move
        self._paused_in: State | None = None
        self._monitor, self._infer = monitor, infer
        self._executions = self._steps = 0

    def see(self, state: State) -> None:
        before = self.state
        if state is before:
            return
        legal = state in may_follow(before, self._paused_in, self.cause, self._infer)
        how = f" (it had paused in {self._paused_in})" if self._paused_in and self.cause else ""
        message = f"nothing here leads from {before} to {state}{'' if self._infer else how}"
        self._monitor.check(rules.LEGAL_TRANSITIONS, legal, message)
        if self.cause is not Trigger.CLOSE:
            self.cause = None
        self.state, self._paused_in = state, None
        self._executions += state is State.EXECUTING
        if state is State.IDLE:
            self._paused_in = before if before in WORKING else State.REFLECTING

    def end_step(self, name: str) -> None:
        self._steps += 1
        # After a hook's crash, a step may be wound up without having run.
        excused = self._infer or self._monitor.in_force(rules.CRASH_CONTAINED)
        if self._steps > self._executions and not excused:
            message = f"{name} ran with no move to EXECUTING"
            self._monitor.check(rules.LEGAL_TRANSITIONS, False, message, unless=(rules.HOOK_ORDER,))

    def rebuilt(self, fact: Rebuilt) -> None:
        message = f"a session in {self.state} was rebuilt in {fact.state}"
        if fact.state is None:
            message = f"rebuilding the session raised {fact.message}"
        self._monitor.demand(rules.REPLAYS, fact.state is self.state, message)
        self._monitor.enter(rules.REPLAYS)

    def rest(self, paused: bool) -> None:
        """Control is back with the caller."""
        self.cause = None
        if paused and self.state is State.IDLE and self._paused_in is None:
            self._paused_in = State.PLANNING  # from `run` to a pause, with nothing seen between
