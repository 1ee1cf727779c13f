"""The dispatch monitors, on traces written by hand."""

import pytest

from harness_spec.dispatch._invariants import AtMostOnce, UnsafeTimeoutNeverRetries
from harness_spec.dispatch._trace import Answered, Cancelled, Ending, Exited, Started, Submitted

LIFETIME, TIMEOUT = 60_000, 1000


def ask(call, key=None, at=0, amount=1):
    return Submitted(at, call, "pay", {"amount": amount}, key, True)


def start(attempt, at=0, amount=1):
    return Started(at, attempt, "pay", {"amount": amount})


def breaches(monitor, *facts):
    return [index for index, fact in enumerate(facts) if monitor.see(fact)]


def twice(*facts):
    return breaches(AtMostOnce({"pay"}, LIFETIME), *facts)


@pytest.mark.parametrize("ending", Ending)
@pytest.mark.parametrize("between", [(), (Cancelled(0, 1),), (Cancelled(0, 1), ask(2, "k"))])
def test_only_a_transient_error_frees_a_call_or_its_key_to_run_again(ending, between):
    facts = (ask(1, "k"), start(1), Exited(0, 1, ending), *between, start(2))
    assert twice(*facts) == ([] if ending is Ending.TRANSIENT else [len(facts) - 1])


def test_a_second_attempt_beside_a_running_one_is_a_breach_at_once():
    assert twice(ask(1, "k"), ask(2, "k"), start(1), start(2)) == [3]


@pytest.mark.parametrize("keys", [(None, None), ("a", "b"), ("a", None)])
def test_equal_calls_with_no_common_key_get_one_attempt_each(keys):
    assert twice(ask(1, keys[0]), ask(2, keys[1]), start(1), start(2), start(3)) == [4]


@pytest.mark.parametrize(("at", "expected"), [(LIFETIME - 1, [4]), (LIFETIME, [])])
@pytest.mark.parametrize("queued", [0, 500])
def test_a_key_runs_again_only_after_its_lifetime(at, expected, queued):
    first = (ask(1, "k"), start(1), Answered(0, 1, None, 1))
    assert twice(*first, ask(2, "k", at - queued), start(2, at)) == expected


def test_a_key_that_other_arguments_have_used_since_is_still_bound():
    other = (ask(2, "k", amount=2), start(2, amount=2))
    assert twice(ask(1, "k"), start(1), *other, ask(3, "k"), start(3)) == [5]


def test_an_idempotent_tool_may_run_any_number_of_times():
    assert breaches(AtMostOnce(set(), LIFETIME), ask(1), start(1), start(2)) == []


def test_the_advice_is_about_keys_only_where_a_repeat_caused_the_run():
    def advice(*facts):
        monitor = AtMostOnce({"pay"}, LIFETIME)
        return [monitor.see(fact) for fact in facts][-1].fix

    assert "key" in advice(ask(1, "k"), start(1), ask(2, "k"), start(2))
    assert advice(ask(1, "k"), start(1), start(2)) == ""


@pytest.mark.parametrize(
    ("between", "is_breach"),
    [
        ((), True),
        ((Exited(TIMEOUT, 1, Ending.CANCELLED),), True),
        ((Exited(5, 1, Ending.OWN_TIMEOUT),), True),
        ((Cancelled(5, 1), Exited(TIMEOUT, 1, Ending.RETURNS)), True),
        ((Exited(TIMEOUT, 1, Ending.TRANSIENT),), False),
        ((Exited(5, 1, Ending.CRASHES),), False),
        ((Exited(TIMEOUT, 1, Ending.CANCELLED), ask(2)), False),
    ],
)
def test_an_attempt_after_a_timeout_needs_a_call_of_its_own(between, is_breach):
    monitor = UnsafeTimeoutNeverRetries({"pay"}, TIMEOUT)
    assert bool(breaches(monitor, ask(1), start(1), *between, start(2, TIMEOUT))) == is_breach
