"""On the hot path, a decision is still held to each of its contracts."""

import icontract
import pytest

from harness_impl._hot import hot
from harness_spec._contracts import ensure, require


@require(lambda size: size >= 0)
@require(lambda limit, size: limit != size)
@ensure(lambda result: result != 7)
@ensure(lambda result, limit: result <= limit)
def doubled(size, limit):
    return size * 2 + (size == 3)


def test_a_call_that_meets_its_contracts_gives_the_bodys_result():
    assert hot(doubled)(2, 9) == 4


@pytest.mark.parametrize(
    ("args", "broken"),
    [((-1, 9), "size >= 0"), ((0, 0), "limit != size"), ((3, 9), "!= 7"), ((5, 9), "<= limit")],
)
def test_each_broken_condition_raises_icontracts_own_error(args, broken):
    with pytest.raises(icontract.ViolationError, match=broken):
        hot(doubled)(*args)
