import pytest

from harness_spec.agent import Ending, Rerun, Ruling, Standing, fits, rerun, standing


@pytest.mark.parametrize(
    ("last", "if_idempotent", "if_not"),
    [
        (Ending.SUCCEEDED, Rerun.REPEATS_SUCCESS, Rerun.REPEATS_SUCCESS),
        (Ending.TRANSIENT, Rerun.LEGAL, Rerun.LEGAL),
        (Ending.TIMED_OUT, Rerun.LEGAL, Rerun.UNSAFE_TIMEOUT),
        (Ending.CRASHED, Rerun.UNSAFE_ERROR, Rerun.UNSAFE_ERROR),
        (Ending.CUT_OFF, Rerun.LEGAL, Rerun.UNSAFE_ERROR),
    ],
)
def test_a_call_may_run_again_only_if_that_commits_nothing_twice(last, if_idempotent, if_not):
    assert (rerun(last, True, 1, 3), rerun(last, False, 1, 3)) == (if_idempotent, if_not)


def test_the_first_attempt_counts_towards_the_most():
    assert rerun(Ending.TRANSIENT, False, 2, 3) is Rerun.LEGAL
    assert rerun(Ending.TRANSIENT, False, 3, 3) is Rerun.TOO_MANY
    assert rerun(Ending.TRANSIENT, False, 300, None) is Rerun.LEGAL


def test_approval_overrides_neither_schema_nor_guard():
    assert standing(False, Ruling.ALLOWS, True, True) is Standing.BAD
    assert standing(True, Ruling.DENIES, True, True) is Standing.DENIED
    assert standing(True, Ruling.CRASHES, True, True) is Standing.GUARD_CRASHED
    assert standing(True, Ruling.ALLOWS, True, False) is Standing.REJECTED
    assert standing(True, Ruling.ALLOWS, True, True) is Standing.ALLOWED


def test_a_limit_may_be_reached_but_not_passed():
    assert (fits(2, 2), fits(3, 2), fits(10**9, None)) == (True, False, True)
