"""The spec's decisions, made cheap: those with small domains are cached."""

from functools import cache, lru_cache

from harness_impl._hot import hot
from harness_spec.dispatch import _admission, _keys, _retry, _slots

admit = cache(_admission.admit)
keeps_outcome = cache(_keys.keeps_outcome)
may_have_committed = cache(_keys.may_have_committed)
next_key_state = cache(_keys.next_key_state)
busy_after_request = lru_cache(1024)(_slots.busy_after_request)
busy_after_release = lru_cache(1024)(_slots.busy_after_release)
within_budget = hot(_admission.within_budget)
should_retry = lru_cache(1024)(_retry.should_retry)
