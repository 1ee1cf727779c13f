"""The race of scripts/key_race.py can fail, and does not. `.ci/run` also runs it on PostgreSQL."""

import os

import pytest

from scripts.key_race import Race

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs fork")]


def test_no_payment_is_made_twice_and_no_result_is_lost(sqlite, tmp_path):
    summary, faults = Race(sqlite, tmp_path, keys=100, kills=50).run()
    assert faults == []
    assert " 0 were told" not in summary and " 0 unknown" not in summary


def test_with_keys_in_memory_the_race_finds_both(tmp_path):
    _, faults = Race(None, tmp_path, processes=2, keys=10, kills=5).run()
    assert any("was paid" in fault for fault in faults)
    assert any("then lost" in fault for fault in faults)
