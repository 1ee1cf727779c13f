"""Asks CrossHair whether a function's contracts hold over all paths."""

from unittest import mock

# Importing CrossHair switches these off for good, and every other test would run unchecked.
_CHECKS = ("_assert_invariant", "_assert_preconditions", "_assert_postconditions")


@mock.patch.multiple("icontract._checkers", **dict.fromkeys(_CHECKS, lambda *a, **kw: None))
def confirmed(function):
    """True only if there is a postcondition, and every one is confirmed."""
    from crosshair.core_and_libs import MessageType, analyze_function, run_checkables
    from crosshair.options import AnalysisKind, AnalysisOptionSet

    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.icontract], per_condition_timeout=30, report_all=True
    )
    checks = analyze_function(function, options)
    states = [message.state for message in run_checkables(checks)]
    return bool(checks) and states == [MessageType.CONFIRMED] * len(checks)
