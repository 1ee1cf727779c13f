"""An exception whose text cannot be had is still reported, wherever user code raises it."""

import pytest

from harness_impl import Call, Harness, Policy, Step, Tool
from harness_impl.gate import CustomGate
from harness_impl.loop import ScriptedPlanner
from tests import virtual_time


class Exits(Exception):
    def __str__(self):
        raise SystemExit(3)


def fail(*arguments):
    raise Exits


async def fail_later(arguments):
    raise Exits


@pytest.mark.parametrize(
    ("handler", "gates", "error"),
    [
        (fail, [], "internal"),
        (fail_later, [], "internal"),
        (str, [CustomGate("mine", fail)], "refused"),
    ],
    ids=["blocking handler", "async handler", "gate"],
)
def test_the_call_gets_an_error_that_names_the_exception(handler, gates, error):
    planner = ScriptedPlanner([Step([Call("t")])])
    virtual_time.run(Harness(planner, [Tool("t", handler)], Policy(gates=gates)).run("go"))
    (outcome,) = planner.requests[-1].history[0].outcomes
    assert (outcome.error, "Exits" in outcome.message) == (error, True)


def test_a_hook_that_raises_it_pauses_the_session():
    harness = Harness(ScriptedPlanner([Step([Call("t")])]), [Tool("t", str)])
    harness.on("before_tool_call", fail)
    assert "raised Exits" in virtual_time.run(harness.run("go")).message
