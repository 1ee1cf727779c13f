"""The benchmarks at a small size: that they run and check their work, not how fast they are."""

import asyncio
from dataclasses import replace
from functools import partial

import pytest

from benchmarks import all_bugs, commands, dispatch, durable, growth, load, search, sessions
from harnesscheck.dispatch._reference import adapter

pytestmark = pytest.mark.slow

SMALL = [
    partial(dispatch.dispatch, 50, 1),
    partial(dispatch.key_memory, 100, 1000),
    partial(durable.durable, 3, 1),
    partial(durable.durable_batch, 64, 1),
    partial(growth.gate_growth, 10, 100, 50, 1),
    partial(growth.loop_growth, 5, 50, 1),
    partial(growth.audit_growth, 3),
    partial(growth.restore_growth, 3),
    partial(growth.score_growth, 10),
    partial(commands.validate, 100, 1),
    partial(commands.trace_audit, 100, 1),
    partial(commands.start_up, 1),
    partial(search.search, "quick", 5, 1),
    partial(search.first_bug, 1),
]


@pytest.mark.parametrize("row", SMALL, ids=lambda row: row.func.__name__)
def test_a_row_gives_a_figure_for_each_side(row):
    figures = row()
    assert figures.ours > 0 and figures.baseline > 0


def test_a_side_that_runs_out_of_time_on_a_mutant_counts_as_the_cap():
    assert all_bugs.both_sides(1e-9, 0) == (1e-9, 1e-9)


@pytest.mark.parametrize("build", [sessions.reference, *sessions.PEERS.values()])
def test_each_harness_runs_every_call_of_the_script(build):
    script = sessions.Script()
    script.start(turns=3, calls=4)
    asyncio.run(build(script)())
    assert script.ran == 12


def test_the_load_run_sees_too_many_slots_and_a_task_left_over(monkeypatch):
    monkeypatch.setattr(load, "LONG_REST", 0)  # so the slots go uncounted, which is a fault too
    kept = []

    def careless(setup):
        kept.append(asyncio.create_task(asyncio.Event().wait(), name="forgotten"))
        return adapter(replace(setup, concurrency=2 * setup.concurrency))

    faults = "\n".join(load.load(5000, careless).faults)
    assert "attempts are live, and the limit is 96" in faults
    assert "left over: <Task" in faults and "forgotten" in faults
    assert "slots were not counted" in faults
