"""The one place where a session's state changes: a `transitions` machine built from the table."""

from functools import cache, partial
from itertools import product

from transitions import Machine

from harness_spec.loop import TABLE, State, Trigger, next_state

_next_state = cache(next_state)


class StateMachine:
    def __init__(self) -> None:
        self.state = State.IDLE
        self.paused_in: State | None = None
        self._machine = Machine(
            states=[state.value for state in State],
            initial=State.IDLE.value,
            auto_transitions=False,
        )
        for row in TABLE:
            for source, target in product(row.sources, row.targets):
                guard = partial(self._paused_in, target) if len(row.targets) > 1 else None
                self._machine.add_transition(row.trigger.value, source.value, target.value, guard)

    def _paused_in(self, state: State) -> bool:
        return self.paused_in is state

    def fire(self, trigger: Trigger) -> None:
        target = _next_state(self.state, trigger, self.paused_in)
        if target is None:
            raise ValueError(f"there is no {trigger} from {self.state}")
        self._machine.events[trigger].trigger(self._machine)
        if self._machine.state != target:
            raise AssertionError(f"{trigger} led to {self._machine.state}, not to {target}")
        self.paused_in = self.state if trigger is Trigger.PAUSE else None
        self.state = target
