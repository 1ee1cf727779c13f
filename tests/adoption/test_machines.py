import dataclasses
import importlib
import json
import typing
from enum import Enum
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from harness_spec import PARTS, RULES
from harnesscheck._core.errors import UsageError
from harnesscheck._core.part import Offer, load_part
from harnesscheck._targets.reference import target as reference
from harnesscheck.stateful import NotJudged, Violation, dispatch
from stateful_tests.dispatch.mutants import FreesTheKeyOnACancel
from stateful_tests.suite import mutants_of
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


def shrunk_failure(part, mutant, **attributes):
    module = importlib.import_module(f"harnesscheck.stateful.{part}")
    target = next(each.target for each in mutants_of(part) if each.name == mutant)
    machine = type("Mine", (module.Machine,), {"target": target, **attributes})
    search = settings(
        FEW, max_examples=300, stateful_step_count=20, phases=[Phase.generate, Phase.shrink]
    )
    with pytest.raises(Violation) as caught:
        run_state_machine_as_test(machine, settings=settings(search, report_multiple_bugs=False))
    notes = "\n".join(caught.value.__notes__)
    program = notes[notes.index("state = Mine()") : notes.index("state.teardown()")]
    return caught.value, program, {**vars(module), "Mine": machine}


@pytest.mark.parametrize(
    ("part", "mutant", "invariant", "most_steps"),
    [
        pytest.param(
            "dispatch", "frees_the_key_on_a_cancel", "at_most_once", 3, marks=pytest.mark.slow
        ),
        ("gate", "refusal_is_a_zero_row", "refusal_never_in_ledger", 1),
        pytest.param(
            "loop", "abort_is_only_reported", "runs_only_if_allowed", 2, marks=pytest.mark.slow
        ),
    ],
)
def test_a_breach_stops_at_its_invariant_and_prints_a_program_that_fails_again(
    part, mutant, invariant, most_steps
):
    others = {rule.id for rule in RULES.values() if not rule.invariant}
    error, program, names = shrunk_failure(part, mutant, ignore=others)
    assert error.rule == f"{part}.{invariant.replace('_', '-')}"
    assert "Draw" not in program
    with pytest.raises(Violation, match=error.rule):
        exec(program + "state.teardown()", names)
    assert len(json.loads(str(error).split("    file    ")[1])["steps"]) <= most_steps


def test_an_invariant_fails_at_its_step_unless_the_spec_is_older():
    class Mine(dispatch.Machine):
        target = FreesTheKeyOnACancel.target()

    def pay_twice(state):
        call = state.submit("charge", keyed=True)
        state.at_most_once()
        state.cancel(call)
        state.submit_again(call)
        state.at_most_once()

    with pytest.raises(Violation, match=r"dispatch\.at-most-once"):
        pay_twice(Mine())
    older = type("Older", (Mine,), {"spec": "1.0"})()
    pay_twice(older)
    older.teardown()


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("effort", ["quick", "normal", "deep"])
def test_every_machine_runs_at_every_effort(part, effort):
    assert load_part(part).plan(effort, Offer()).examples > 0
