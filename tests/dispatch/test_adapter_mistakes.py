"""What the suite says of a plain dispatcher's faults, and of slips in its adapter."""

import asyncio
import time
from dataclasses import replace

import pytest

from harness_spec.dispatch._trace import Advance, Ending, Finish, Manner
from harnesscheck import Target
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.dispatch import Error, Ok
from harnesscheck.dispatch._cases import charge
from harnesscheck.dispatch._setups import plain_setup


def plain(setup):
    """Waits for a stubborn handler, and counts a key's lifetime from its first call."""
    handlers, keys = {tool.name: tool.handler for tool in setup.tools}, {}

    async def run(call):
        try:
            async with asyncio.timeout(setup.timeout):
                return Ok(await handlers[call.tool](call.arguments), 1)
        except TimeoutError:
            return Error("timeout", "", 1)
        except Exception:
            return Error("internal", "", 1)

    async def dispatch(call):
        if call.key not in keys or time.monotonic() > keys[call.key][0]:
            keys[call.key] = time.monotonic() + setup.key_lifetime, asyncio.create_task(run(call))
        return await keys[call.key][1]

    return dispatch


def findings(adapter, *steps, manner=Manner.COOPERATIVE):
    sut = SystemUnderTest.of(InProcess(Target(dispatch=adapter, features={"keys"})), "dispatch")
    outcome = play(sut, Scenario(plain_setup(sut.offer, manner), steps))
    return {finding.rule: finding.message for finding in outcome.findings}


@pytest.mark.parametrize(("ms", "expired"), [(30_000, False), (150_000, True)])
def test_a_key_that_expires_mid_run_is_found_while_its_first_caller_still_waits(ms, expired):
    steps = charge(1, key="k"), Advance(ms), charge(2, key="k")
    found = findings(plain, *steps, manner=Manner.STUBBORN)
    assert "dispatch.stubborn-handler" in found
    assert ("dispatch.key-expires" in found) is expired


def test_an_undeclared_transient_error_is_suggested_as_the_cause():
    found = findings(plain, charge(1), Finish(1, Ending.TRANSIENT))
    assert "declare your transient error" in found["dispatch.envelope-truthful"]


def test_an_attempt_that_no_timer_ended_is_not_said_to_have_timed_out():
    def in_milliseconds(setup):
        return plain(replace(setup, timeout=setup.timeout * 1000))

    found = findings(in_milliseconds, charge(1), Advance(2_000), Finish(1))
    assert found["dispatch.timeout-enforced"].endswith("its last attempt ran past its timeout")


def test_an_untranslated_kind_is_named_and_not_taken_for_a_merged_call():
    async def refuse(call):
        return Error("quota", "", 0)

    found = findings(lambda setup: refuse, charge(1), charge(2))
    assert list(found) == ["dispatch.envelope-truthful"]
    assert "`quota` (not one of the spec's kinds)" in found["dispatch.envelope-truthful"]


def test_an_adapter_that_returns_nothing_is_told_what_to_return():
    with pytest.raises(AdapterError, match="must return its dispatch function, not None"):
        findings(lambda setup: None, charge(1))
