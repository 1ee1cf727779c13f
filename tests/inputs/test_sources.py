"""The shared sources give what they promise, and only to targets that can take it."""

import importlib
import json
import random

import httpx
import pytest

from harness_spec import PARTS
from harness_spec._internal import Chain, Failure, canonical, encode
from harness_spec.dispatch._trace import Finish
from harnesscheck import Target
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Binding, Offer
from harnesscheck._inputs import Sources, errors, exception, is_timeout, values
from harnesscheck._search.run import SystemUnderTest, drive
from harnesscheck._search.walks import Walk, picker
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.reference import target as reference


class Again(Exception):
    pass


def binding(transient=Again, **more):
    return Binding(None, frozenset(), "virtual", transient, **more)


def test_lookalikes_and_near_texts_do_differ():
    sources, pick = Sources(Offer()), random.Random(0).choice
    pairs = [sources.lookalikes(pick) for _ in range(500)]
    assert all(canonical(one) != canonical(other) for one, other in pairs)
    assert any(one == other for one, other in pairs)
    assert all(text not in values.near(text) for text in values.TEXTS)


def test_a_kind_is_off_for_the_whole_of_some_scenarios():
    pick, offer = random.Random(0).choice, Offer(frozenset({"faults"}))
    scenarios = [Sources(offer) for _ in range(40)]
    raised = [{sources.failure(pick) is None for _ in range(20)} for sources in scenarios]
    assert {frozenset(kinds) for kinds in raised} == {frozenset({True}), frozenset({False})}


LIBRARY_ERRORS = [f"{lib}.{name}" for lib, names in errors.LIBRARIES.items() for name in names]


@pytest.mark.parametrize("name", [*errors.STANDARD, *LIBRARY_ERRORS])
def test_each_named_exception_is_built_as_its_real_class(name):
    module, _, attribute = name.rpartition(".")
    kind = getattr(importlib.import_module(module), attribute)
    for message in ("timeout", None):
        assert type(exception(Failure(name, message), binding())) is kind


def test_a_crash_is_never_one_of_the_targets_transient_errors_unless_it_says_so():
    read_timeout = Failure("httpx.ReadTimeout", "")
    assert not isinstance(exception(read_timeout, binding(httpx.TransportError)), httpx.HTTPError)
    also = binding(also_transient=(httpx.TransportError,))
    assert not isinstance(exception(read_timeout, also), httpx.HTTPError)
    unsafe = binding(httpx.TransportError, may_have_committed=(httpx.ReadTimeout,))
    assert isinstance(exception(read_timeout, unsafe), httpx.ReadTimeout)


def test_a_timeout_is_told_by_its_class_and_not_its_message():
    assert is_timeout(Failure("httpx.ReadTimeout")) and is_timeout(Failure("builtins.TimeoutError"))
    assert not is_timeout(Failure("builtins.RuntimeError", "timeout"))


def test_chains_tie_a_crash_to_the_transient_error():
    def made(chain):
        return exception(Failure("builtins.KeyError", "x", chain), binding())

    assert isinstance(made(Chain.CAUSE).__cause__, Again)
    assert isinstance(made(Chain.CONTEXT).__context__, Again)
    assert [type(error) for error in made(Chain.GROUP).exceptions] == [Again, KeyError]


def test_a_name_that_is_no_loaded_exception_class_gets_a_stand_in():
    for name in ("no_such_module.Boom", "builtins.dict", "builtins.SystemExit", ""):
        assert type(exception(Failure(name, "x"), binding())).__bases__ == (Exception,)


@pytest.mark.parametrize(
    "declared",
    [
        {"transient": ()},
        {"transient": (Again, Exception)},
        {"may_have_committed": Again},
        {"may_have_committed": ["Again"]},
        {"transient": Again, "may_have_committed": [Again]},
    ],
)
def test_a_bad_declaration_of_errors_is_refused(declared):
    with pytest.raises(AdapterError):
        Target(**declared)


def test_an_added_field_is_written_only_when_it_is_used():
    assert "value" not in encode(Finish(1))
    assert encode(Finish(1, value=0))["value"] == 0


NEW_FIELDS = {"environment", "more_tools", "memo", "filler", "after_ms", "times", "stall"}
NEW_FIELDS |= {"together", "value", "last", "reverse", "back", "edit"}


@pytest.mark.parametrize("part", [part for part in PARTS if part != "agent"])
def test_a_world_behind_a_pipe_is_sent_nothing_that_the_first_release_lacked(part):
    sut, rng, sent = SystemUnderTest.of(InProcess(reference, True), part), random.Random(0), []
    for _ in range(40):
        walk = Walk.new(rng, sut.part.generator.moves(), 10)
        scenario = drive(sut, sut.part.pick_setup(sut.offer, picker(walk.setup)), walk).scenario
        assert sut.suits(scenario)
        sent += encode([scenario.setup, *scenario.steps])
    assert NEW_FIELDS.isdisjoint(name for record in sent for name in record)
    assert '"chain"' not in json.dumps(sent)  # as every chosen exception has
