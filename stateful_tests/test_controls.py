"""A target that runs a plain call is judged, even where its adapter may have dropped a setting."""

from dataclasses import replace

from harnesscheck import Target
from stateful_tests.dispatch.sound import Sound
from stateful_tests.gate.mutants import NeverAsksTheCustomGates
from stateful_tests.gate.plain import each_call
from stateful_tests.loop.plain_loop import PlainLoop, session_of
from stateful_tests.suite import check, violated


def finding(target, rule):
    return violated(check(target, rule.partition(".")[0], rules=(rule,)))[rule].finding


def loop_without(features=(), **dropped):
    return Target(loop=lambda s: session_of(PlainLoop(replace(s, **dropped))), features=features)


def test_a_gate_that_is_never_asked_is_a_violation_with_a_hint():
    found = finding(each_call(NeverAsksTheCustomGates), "gate.runs-only-if-allowed")
    assert "setup.custom" in found.fix


def test_hooks_that_never_fire_are_a_violation_with_a_hint():
    assert "setup.hooks" in finding(loop_without(hooks=()), "loop.hook-order").fix


def test_moves_that_are_never_reported_are_a_violation_with_a_hint():
    target = loop_without({"every-state"}, moved=lambda: None)
    assert "setup.moved" in finding(target, "loop.legal-transitions").fix


def test_a_plain_call_that_runs_twice_and_then_raises_is_a_violation():
    class Broken(Sound):
        async def dispatch(self, call):
            await super().dispatch(replace(call, key=None))
            await super().dispatch(replace(call, key=None))
            raise RuntimeError("lost count")

    assert "runs again" in finding(Broken.target(), "dispatch.at-most-once").message
