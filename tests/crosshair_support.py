"""Asks CrossHair whether a function's contracts hold over all paths."""

from harnesscheck._core.claim import Status
from harnesscheck._prove.claims import meets_contract
from harnesscheck._prove.decisions import decision_of


def confirmed(function):
    """True only if there is a postcondition, and every one is confirmed."""
    from harnesscheck._prove.solver import prove

    decision = decision_of(function, function.__name__)
    return bool(decision.ensures) and prove(meets_contract(decision)).status is Status.CONFIRMED
