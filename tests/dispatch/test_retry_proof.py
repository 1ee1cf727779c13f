import icontract
import pytest

from harness_spec.dispatch import Kind, should_retry
from harness_spec.dispatch._retry import is_retryable
from tests.crosshair_support import confirmed


@icontract.require(lambda attempts, max_attempts: attempts >= 1 and max_attempts >= 1)
@icontract.ensure(lambda result: not result)
def retries_an_unsafe_timeout(attempts: int, max_attempts: int) -> bool:
    return should_retry(Kind.TIMEOUT, False, attempts, max_attempts)


@icontract.require(lambda attempts, max_attempts: attempts >= 1 and max_attempts >= 1)
@icontract.ensure(lambda result: not result)
def retries_a_safe_timeout(attempts: int, max_attempts: int) -> bool:
    return should_retry(Kind.TIMEOUT, True, attempts, max_attempts)


def test_non_idempotent_timeouts_never_retry_on_any_path():
    # CrossHair takes a callee's postconditions on trust, so the callees are proved too.
    assert all(map(confirmed, [is_retryable, should_retry, retries_an_unsafe_timeout]))


def test_the_same_claim_about_idempotent_timeouts_is_not_confirmed():
    assert not confirmed(retries_a_safe_timeout)


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("kind", Kind)
def test_a_kind_may_be_given_as_its_text(kind, idempotent):
    assert should_retry(kind.value, idempotent, 1, 3) == should_retry(kind, idempotent, 1, 3)


@pytest.mark.parametrize("kind", ["TRANSIENT", "transeint", None])
def test_what_is_no_kind_is_an_error_and_not_a_no(kind):
    with pytest.raises(icontract.ViolationError):
        should_retry(kind, False, 1, 3)
