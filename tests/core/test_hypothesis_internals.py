import pytest
from hypothesis.internal.conjecture import providers

from harnesscheck._core.errors import UsageError
from harnesscheck._search.machine import _no_local_constants


def test_a_hypothesis_without_the_internal_that_we_patch_is_named(monkeypatch):
    monkeypatch.delattr(providers, "_get_local_constants")
    with pytest.raises(UsageError, match="has changed an internal"), _no_local_constants():
        pass
