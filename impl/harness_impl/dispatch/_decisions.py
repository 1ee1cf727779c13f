"""The spec's decisions, made cheap. They are pure, so a contract need not be checked twice on the
same arguments."""

import sys
from functools import cache, lru_cache

from harness_impl._hot import hot
from harness_spec.dispatch import _admission, _keys, _slots, _step

_checked_step = hot(_step.step)


@lru_cache(4096)
def step(call: _step.CallState, event: _step.Event) -> tuple[_step.CallState, tuple[str, ...]]:
    """The effects come as their names, interned: only so is it quick to look up a method."""
    after, effects = _checked_step(call, event)
    return after, tuple(sys.intern(effect.value) for effect in effects)


admit = cache(_admission.admit)
may_have_committed = cache(_keys.may_have_committed)
next_key_state = cache(_keys.next_key_state)
busy_after_request = lru_cache(1024)(_slots.busy_after_request)
busy_after_release = lru_cache(1024)(_slots.busy_after_release)
within_budget = hot(_admission.within_budget)
