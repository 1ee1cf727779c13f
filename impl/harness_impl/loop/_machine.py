"""The session's `transitions` machine, built from the table. The step names each trigger."""

from functools import partial
from itertools import product

from transitions import Machine

from harness_spec.loop import TABLE, State, Trigger


class StateMachine:
    def __init__(self) -> None:
        self.state = self._before = State.IDLE
        self._machine = Machine(
            states=[state.value for state in State],
            initial=State.IDLE.value,
            auto_transitions=False,
        )
        for row in TABLE:
            for source, target in product(row.sources, row.targets):
                guard = partial(self._came_from, target) if len(row.targets) > 1 else None
                self._machine.add_transition(row.trigger.value, source.value, target.value, guard)

    def _came_from(self, state: State) -> bool:
        return self._before is state

    def fire(self, trigger: Trigger, expected: State) -> None:
        if trigger is Trigger.RUN:  # each message from the user has a run of its own
            self._machine.set_state(State.IDLE.value)
        self._machine.events[trigger].trigger(self._machine)
        if self._machine.state != expected:
            raise AssertionError(f"{trigger} led to {self._machine.state}, not to {expected}")
        self._before, self.state = self.state, expected
