import pytest

from harnesscheck._search.machine import _no_local_constants


@pytest.fixture(scope="session", autouse=True)
def seeds_alone_decide_what_hypothesis_draws():
    """Otherwise it would depend on which tests the same worker happened to import before."""
    with _no_local_constants():
        yield
