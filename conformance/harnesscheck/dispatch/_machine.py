"""The dispatch machine's own rules. Calls go into a bundle, and later rules act on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from hypothesis import strategies as st
from hypothesis.stateful import Bundle, precondition, rule

from harness_spec._internal.dispatch import Advance, Cancel, Ending, Finish, Setup, Submit, trace
from harnesscheck._search.machine import PartMachine, from_machine
from harnesscheck.dispatch._setups import CHARGE, READ, plain_setup

_CALLS: Bundle[int] = Bundle("call")
_TOOLS = st.sampled_from((CHARGE, CHARGE, READ))
_ENDINGS = st.sampled_from([ending for ending in Ending if ending is not Ending.CANCELLED])


def _can_cancel(machine: PartMachine) -> bool:
    ended = _count(machine, trace.Answered, trace.Raised, trace.Cancelled)
    return "cancel" in machine._sut.offer.features and _count(machine, trace.Submitted) > ended


def _a_handler_runs(machine: PartMachine) -> bool:
    return _count(machine, trace.Started) > _count(machine, trace.Exited)


def _count(machine: PartMachine, *kinds: type) -> int:
    return sum(isinstance(fact, kinds) for fact in machine._run.facts) if machine._run else 0


def _draw_keyed(machine: PartMachine, draw: st.DrawFn) -> bool:
    return "keys" in machine._sut.offer.features and draw(st.sampled_from((False, True, True)))


def _draw_span(machine: PartMachine, draw: st.DrawFn) -> int:
    """Just past a timeout, just short of one, or most of or well past a key's lifetime."""
    setup = cast(Setup, machine._run.setup) if machine._run else plain_setup(machine._sut.offer)
    timeout, lifetime, margin = setup.timeout_ms, setup.key_lifetime_ms, 2 * setup.slack_ms
    spans = (timeout + margin, max(0, timeout - margin), lifetime * 3 // 4, lifetime * 5 // 2)
    return draw(st.sampled_from(spans))


class DispatchRules(PartMachine):
    @rule(target=_CALLS, tool=_TOOLS, keyed=from_machine(_draw_keyed))
    def submit(self, tool: str, keyed: bool) -> int:
        number = self._next_number()
        self._step(Submit(number, tool, {"amount": number}, f"k{number}" if keyed else None))
        return number

    @rule(target=_CALLS, call=_CALLS)
    def submit_again(self, call: int) -> int:
        """Another caller sends the same tool, arguments and key."""
        number = self._next_number()
        for first in [step for step in self._submits() if step.call == call][:1]:
            self._step(replace(first, call=number))
        return number

    @precondition(_a_handler_runs)
    @rule(call=_CALLS, ending=_ENDINGS)
    def finish(self, call: int, ending: Ending) -> None:
        self._step(Finish(call, ending))

    @precondition(_can_cancel)
    @rule(call=_CALLS)
    def cancel(self, call: int) -> None:
        self._step(Cancel(call))

    @rule(ms=from_machine(_draw_span))
    def advance(self, ms: int) -> None:
        self._step(Advance(ms))

    def _submits(self) -> Sequence[Submit]:
        run = self._current()
        return [step for step in run.steps if isinstance(step, Submit)] if run else []

    def _next_number(self) -> int:
        return 1 + max((step.call for step in self._submits()), default=0)
