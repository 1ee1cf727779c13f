"""Nothing is vacuous, or true of just any body: each falls to a bug in the spec's source."""

import pytest

from harnesscheck._core.claim import Status
from harnesscheck._prove.jobs import settle, subjects
from tests.prove.planted import all_bugs, planted

pytestmark = pytest.mark.slow

SUBJECTS = {subject.name: subject for subject in subjects()}
CASES = [pytest.param(name, bug, id=name) for bug in all_bugs() for name in bug.names]


@pytest.mark.parametrize(("name", "bug"), CASES)
def test_the_planted_bug_is_refuted(name, bug):
    with planted(bug):
        result = settle(SUBJECTS[name])
    assert result.status is Status.REFUTED
    # The claim itself must be false: a bug that merely crashes would refute anything.
    assert not result.detail.startswith("raises")
    assert "outside its precondition" not in result.detail
