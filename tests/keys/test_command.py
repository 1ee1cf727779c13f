"""`harnesscheck keys`."""

import json

import pytest

from harness_impl.dispatch import Ok, _store
from harnesscheck._cli import main
from tests.keys.support import Payment, age, freeze_owners, on_real_time, pay


def listed(store, capsys):
    capsys.readouterr()
    assert main(["keys", store, "--json", "-"]) == 0
    return json.loads(capsys.readouterr().out)["unknown"]


@on_real_time
async def test_unknown_outcomes_are_listed_and_settled_either_way(store, capsys):
    await pay(store, Payment(), key="paid")
    for key in ("one\x1b[2J", "two"):
        await pay(store, Payment(TimeoutError("the bank is slow")), key=key)
    one, two = listed(store, capsys)
    assert (one["key"], one["tool"], one["arguments"]) == ("one\x1b[2J", "pay", {"order": "A-17"})
    assert (two["why"], two["may_be_running"]) == ("TimeoutError: the bank is slow", False)
    assert main(["keys", store]) == 0
    shown = capsys.readouterr().out
    assert "2 calls with an unknown outcome" in shown and "\x1b" not in shown

    assert main(["keys", store, "--done", one["id"], "--result", '{"id": 7}']) == 0
    assert main(["keys", store, "--not-done", "two"]) == 0
    assert listed(store, capsys) == []
    assert await pay(store, Payment(), key=one["key"]) == Ok({"id": 7}, 0)
    assert await pay(store, Payment(), key="two") == Ok("paid", 1)


@on_real_time
async def test_a_call_can_be_settled_only_once_its_owner_is_silent(store, capsys, monkeypatch):
    freeze_owners(monkeypatch)
    monkeypatch.setattr(_store._table, "SILENCE", 100.0)
    payment = Payment(shut=True)
    slow = pay(store, payment)
    await payment.entered.wait()
    assert (listed(store, capsys), main(["keys", store, "--not-done", "k"])) == ([], 2)
    assert "still running" in capsys.readouterr().err
    age(store, 1000)
    assert [call["may_be_running"] for call in listed(store, capsys)] == [True]
    assert main(["keys", store, "--done", "k"]) == 0
    payment.gate.set()
    await slow
    assert (await pay(store, payment)).result == "done, as an operator has confirmed"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--done", "paid"], "already has a result"),
        (["--not-done", "paid"], "already has a result"),
        (["--not-done", "other"], "is not in the store"),
        (["--not-done", ""], "is not in the store"),
        (["--done", "paid", "--result", "ok"], "text needs its own quotes"),
        (["--result", "1"], "goes with --done"),
    ],
)
@on_real_time
async def test_a_wrong_call_names_its_cause_and_changes_nothing(sqlite, capsys, words, message):
    await pay(sqlite, Payment(), key="paid")
    assert main(["keys", sqlite, *words]) == 2
    assert message in capsys.readouterr().err
    assert await pay(sqlite, Payment("again"), key="paid") == Ok("paid", 0)


def test_a_store_that_does_not_exist_is_not_made_and_not_reported_as_clean(store, tmp_path, capsys):
    assert main(["keys", store]) == 2
    assert "cannot use the key store" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
