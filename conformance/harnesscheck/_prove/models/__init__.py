"""Small models of the reference. Their choices are the spec's decisions; the rest is modelled."""

from harnesscheck._prove.models.calls import NO_CALL_WAITS_FOR_EVER
from harnesscheck._prove.models.session import DONE_STAYS_REACHABLE

EXPLORATIONS = (NO_CALL_WAITS_FOR_EVER, DONE_STAYS_REACHABLE)
