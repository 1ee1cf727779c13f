"""The one place where a session's state changes: a `transitions` machine built from the table."""

from functools import cache, partial
from itertools import product
from operator import is_

from transitions import Machine

from harness_spec.loop import TABLE, State, Trigger, next_state


class StateMachine:
    def __init__(self) -> None:
        self.state = State.IDLE
        self.paused_in: State | None = None

    def fire(self, trigger: Trigger) -> None:
        target = _move(self.state, trigger, self.paused_in)
        self.paused_in = self.state if trigger is Trigger.PAUSE else None
        self.state = target


@cache  # there are few moves, a step makes three, and a trigger costs 13 us
def _move(state: State, trigger: Trigger, paused_in: State | None) -> State:
    target = next_state(state, trigger, paused_in)
    if target is None:
        raise ValueError(f"there is no {trigger} from {state}")
    machine = _machine_at(state, paused_in)
    machine.events[trigger].trigger(machine)
    if machine.state != target:
        raise AssertionError(f"{trigger} led to {machine.state}, not to {target}")
    return target


def _machine_at(state: State, paused_in: State | None) -> Machine:
    machine = Machine(states=[s.value for s in State], initial=state.value, auto_transitions=False)
    for row in TABLE:
        for source, target in product(row.sources, row.targets):
            guard = partial(is_, paused_in, target) if len(row.targets) > 1 else None
            machine.add_transition(row.trigger.value, source.value, target.value, guard)
    return machine
