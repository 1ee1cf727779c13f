"""The fixed cases against literal values, so that a mistake in the judge cannot hide one here."""

import jsonschema
import pytest

from harness_spec.dispatch._trace import Answered, Started
from harnesscheck import Target
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.dispatch import _reference as reference
from harnesscheck.dispatch import _schemas

SUT = SystemUnderTest.of(
    InProcess(Target(dispatch=reference.adapter, features=reference.FEATURES)), "dispatch"
)
CASES = SUT.part.cases(SUT.offer)


@pytest.mark.parametrize(
    ("name", "charges", "envelopes"),
    [
        ("two calls with one key queue behind a busy slot", 1, {2: (None, 1), 3: (None, 1)}),
        ("the first of two callers of a key cancels", 1, {2: (None, 1)}),
        ("a charge times out and is repeated with its key", 1, {2: ("timeout", 0)}),
        ("a key is reused with other arguments", 1, {1: (None, 1), 2: ("schema", 0)}),
        ("the handler always raises", 3, {1: ("transient", 3)}),
        ("a blocking handler outlasts its timeout, then writes", 1, {1: ("timeout", 1)}),
        ("true for an integer", 0, {1: ("schema", 0)}),
        ("a value outside an enum", 0, {1: ("schema", 0)}),
        ("an unknown tool", 0, {1: ("not_found", 0)}),
        ("a charge times out", 1, {1: ("timeout", 1)}),
        ("a read times out", 0, {1: (None, 2)}),
        ("a charge crashes", 1, {1: ("internal", 1)}),
        ("a repeat arrives during the back-off", 2, {1: (None, 2), 2: (None, 2)}),
        ("a repeat arrives after the key has expired", 2, {2: (None, 1)}),
        ("a key's lifetime ends while its handler runs", 1, {2: ("timeout", 0)}),
        ("equal calls without a key", 2, {1: (None, 1), 2: (None, 1)}),
        ("more calls than budget", 0, {1: (None, 1), 2: ("budget_exceeded", 0)}),
        ("a caller cancels while queued", 0, {1: (None, 1)}),
        ("a key expires after its handler has returned late", 2, {2: (None, 1)}),
        ("a key expires after two overlapping attempts", 0, {1: (None, 2), 2: (None, 1)}),
        ("a read returns late, during its back-off", 0, {1: (None, 2)}),
        ("a blocking handler fails once, then returns", 2, {1: (None, 2)}),
        ("a keyed read succeeds on its retry, and is repeated", 0, {1: (None, 2), 2: (None, 0)}),
        ("a keyed charge fails safely, and is repeated", 2, {1: ("transient", 1), 2: (None, 1)}),
        ("a charge is cancelled mid-attempt, and repeated with its key", 1, {2: ("internal", 0)}),
        ("a budget of two is used to the full", 0, {2: (None, 1), 3: ("budget_exceeded", 0)}),
        (
            "a deadline passes with one call running and one queued",
            1,
            {1: ("timeout", 1), 2: ("timeout", 0)},
        ),
    ],
)
def test_the_reference_gives_the_right_value(name, charges, envelopes):
    facts = play(SUT, CASES[name]).facts
    runs = [f for f in facts if isinstance(f, Started) and f.tool != "read"]
    answers = {f.call: (f.kind, f.attempts) for f in facts if isinstance(f, Answered)}
    assert sum(run.arguments["amount"] == 1 for run in runs) == charges
    assert {call: answers[call] for call in envelopes} == envelopes


def test_a_blocking_handler_gives_its_timeout_on_the_millisecond():
    facts = play(SUT, CASES["a blocking handler outlasts its timeout, then writes"]).facts
    assert [f.at for f in facts if isinstance(f, Answered)] == [1000]


@pytest.mark.parametrize(
    ("schema", "samples"),
    [(_schemas.BASIC, _schemas.basic_samples(3)), (_schemas.FULL, _schemas.full_samples(3))],
)
def test_another_validator_agrees_with_every_label(schema, samples):
    validator = jsonschema.Draft202012Validator(schema)
    assert [(arguments, validator.is_valid(arguments)) for arguments, _ in samples] == samples
