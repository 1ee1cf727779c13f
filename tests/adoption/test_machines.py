import dataclasses
import importlib
import typing
from enum import Enum
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from harness_spec import PARTS
from harnesscheck._core.errors import UsageError
from harnesscheck._targets.reference import target as reference
from harnesscheck.stateful import NotJudged, Violation, dispatch
from tests.adoption import targets
from tests.adoption.support import TARGETS, assert_the_wall_clock_runs, patchable

FEW = settings(
    max_examples=5,
    stateful_step_count=8,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
INVALID = dispatch.Submit(900, "charge", {}, valid=False)


def run(*steps, **attributes):
    """A dispatch machine that takes these steps, in its own rule, once it is set up."""

    def mine(self):
        for step in steps:
            self.step(step)

    machine = type("Mine", (dispatch.Machine,), {"mine": rule()(mine), **attributes})
    run_state_machine_as_test(machine, settings=settings(FEW, max_examples=25))


@pytest.mark.parametrize("part", PARTS)
def test_each_machine_passes_the_reference(part):
    class Mine(importlib.import_module(f"harnesscheck.stateful.{part}").Machine):
        target = reference
        strict = True

    run_state_machine_as_test(Mine, settings=FEW)


@pytest.mark.parametrize("part", PARTS)
def test_every_type_that_a_step_or_a_setup_needs_is_public(part):
    def classes(shape):
        if dataclasses.is_dataclass(shape):
            yield shape
            for hint in typing.get_type_hints(shape, localns={"Json": object}).values():
                yield from classes(hint)
        elif isinstance(shape, type) and issubclass(shape, Enum):
            yield shape
        for argument in typing.get_args(shape):
            yield from classes(argument)

    module = importlib.import_module(f"harnesscheck.stateful.{part}")
    public = [getattr(module, name) for name in module.__all__]
    assert [c for c in classes(module.Step | module.Setup) if c not in public] == []


def test_a_violation_tells_its_run_can_be_replayed_and_leaves_nothing_patched(cli):
    before = patchable()[:2]
    with pytest.raises(Violation, match="asks for charge") as caught:
        run(INVALID, target=targets.faulty)
    assert caught.value.rule == "dispatch.error-codes"
    assert patchable()[:2] == before
    assert_the_wall_clock_runs()
    Path("pasted.json").write_text(str(caught.value).split("    file    ")[1])
    assert cli("replay", "pasted.json", f"{TARGETS}:faulty").status == 1


def test_an_ignored_rule_does_not_fail():
    run(INVALID, target=targets.faulty, ignore={"dispatch.error-codes"})


def test_a_should_fails_only_when_strict():
    steps = (
        dispatch.Submit(900, "charge", {"amount": 900}, key="mine"),
        dispatch.Finish(900),
        dispatch.Advance(1_000_000),
        dispatch.Submit(901, "charge", {"amount": 900}, key="mine"),
    )
    run(*steps, target=targets.never_expires)
    with pytest.raises(Violation, match=r"dispatch\.key-expires"):
        run(*steps, target=targets.never_expires, strict=True)


def test_a_subclass_chooses_the_settings():
    seen = set()

    def adapter(setup):
        seen.add(setup.max_attempts)
        return targets.sound.dispatch(setup)

    run(
        target=dataclasses.replace(targets.sound, dispatch=adapter),
        choose_setup=lambda self, suggested: dataclasses.replace(suggested, max_attempts=7),
    )
    assert seen == {7}


def test_a_step_in_an_initialize_rule_is_taken_whichever_runs_first():
    seen = []

    class Mine(dispatch.Machine):
        target = targets.sound

        @initialize()
        def first(self):
            self.step(INVALID)
            seen.append(INVALID in self._run.steps)

    run_state_machine_as_test(Mine, settings=settings(FEW, max_examples=15))
    assert set(seen) == {True}


@pytest.mark.parametrize(
    ("step", "target", "complaint"),
    [
        (dispatch.Cancel(1), targets.without_cancel, "does not declare: cancel"),
        (dispatch.Submit(900, "refund", {}), targets.exits, r"sys\.exit"),
    ],
)
def test_an_unfair_or_broken_run_is_neither_passed_nor_blamed(step, target, complaint):
    with pytest.raises(NotJudged, match=complaint):
        run(step, target=target, ignore={"dispatch.error-codes"})


@pytest.mark.parametrize(
    ("attributes", "complaint"),
    [
        ({}, "set Mine.target"),
        ({"target": targets.without_dispatch}, "has no dispatch part"),
        ({"target": targets.sound, "ignore": {"dispatch.error-code"}}, "did you mean"),
    ],
)
def test_a_wrong_subclass_is_refused(attributes, complaint):
    with pytest.raises(UsageError, match=complaint):
        run(**attributes)
