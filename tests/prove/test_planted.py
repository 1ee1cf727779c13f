"""No claim is vacuous, or true of just any body: each falls to a bug in the spec's source."""

import pytest

from harnesscheck._core.claim import Status
from harnesscheck._prove.claims import all_claims
from harnesscheck._prove.models import EXPLORATIONS
from harnesscheck._prove.solver import prove
from tests.prove.planted import BUGS, planted

pytestmark = pytest.mark.slow

CLAIMS = {claim.name: claim for claim in all_claims()}
MODELS = {exploration.name: exploration for exploration in EXPLORATIONS}
CASES = [pytest.param(name, bug, id=name) for bug in BUGS for name in bug.names]


@pytest.mark.parametrize(("name", "bug"), CASES)
def test_the_planted_bug_is_refuted(name, bug):
    with planted(bug):
        result = MODELS[name].run() if name in MODELS else prove(CLAIMS[name])
    assert result.status is Status.REFUTED
    # The claim itself must be false: a bug that merely crashes would refute anything.
    assert not result.detail.startswith("raises")
    assert "outside its precondition" not in result.detail
