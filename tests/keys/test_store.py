"""Keys in a store, on SQLite and on PostgreSQL."""

import asyncio
import multiprocessing
import os
import shutil
import sqlite3
import threading
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path

import pytest

from harness_impl.dispatch import Call, Dispatcher, Error, Kind, Ok, Tool, TransientError
from harness_impl.dispatch._store import Database, StoreError, _row, _table, database_at
from harness_impl.dispatch._store._table import KeyClaim, StoredRow
from harness_spec.dispatch._step import Stored
from harnesscheck.dispatch._theorems.keys import may_swap
from tests.dispatch.reference_support import Script, on_virtual_time
from tests.keys.support import ORDER, Payment, age, freeze_owners, on_real_time, pay, sql, statuses

DAY = 86_400


@pytest.fixture(autouse=True)
def a_busy_machine_is_no_silence(monkeypatch):
    monkeypatch.setattr(_table, "SILENCE", 100.0)


@on_real_time
async def test_a_repeat_in_another_dispatcher_gets_the_stored_result(store):
    payment = Payment({"id": 7})
    assert await pay(store, payment) == Ok({"id": 7}, 1)
    assert (await pay(store, payment), payment.entries) == (Ok({"id": 7}, 0), 1)


@on_real_time
async def test_the_start_is_stored_before_the_handler_runs_and_the_result_before_the_answer(
    store,
):
    assert await pay(store, lambda arguments: statuses(store)) == Ok(["started"], 1)
    assert statuses(store) == ["result"]


@on_real_time
async def test_a_second_dispatcher_waits_and_shares_the_result(store):
    payment = Payment(shut=True)
    first = pay(store, payment)
    await payment.entered.wait()
    second = pay(store, payment)
    await asyncio.wait([second], timeout=0.2)
    assert not second.done()
    payment.gate.set()
    assert (await first, await second, payment.entries) == (Ok("paid", 1), Ok("paid", 0), 1)


@on_real_time
async def test_a_slow_owner_that_is_taken_for_dead_runs_once_and_its_result_is_kept(
    store, monkeypatch
):
    freeze_owners(monkeypatch)
    payment = Payment(shut=True)
    slow = pay(store, payment, key_lifetime=1000)
    await payment.entered.wait()
    age(store, 20 * DAY)  # far past the key's lifetime
    repeat = await pay(store, payment)
    assert (repeat.kind, repeat.attempts, repeat.outcome_unknown) == (Kind.INTERNAL, 0, True)
    assert repeat.message.endswith("the outcome is unknown")
    payment.gate.set()
    assert (await slow, await pay(store, payment)) == (Ok("paid", 1), Ok("paid", 0))
    assert payment.entries == 1


@on_real_time
async def test_an_idempotent_call_whose_owner_is_silent_is_taken_over(store, monkeypatch):
    freeze_owners(monkeypatch)
    stuck = Payment("late", shut=True)
    first = pay(store, stuck, idempotent=True)
    await stuck.entered.wait()
    age(store, 1000)
    assert await pay(store, Payment("fresh"), idempotent=True) == Ok("fresh", 1)
    stuck.gate.set()
    await first
    assert await pay(store, stuck, idempotent=True) == Ok("fresh", 0)


@on_real_time
async def test_an_owner_that_is_taken_over_between_attempts_makes_no_further_one(
    store, monkeypatch
):
    freeze_owners(monkeypatch)
    monkeypatch.setattr(
        "harness_impl.dispatch._execution.Execution.back_off", lambda e: idle.append(e)
    )
    busy, idle = Payment(TransientError(), "twice"), []
    first = pay(store, busy)
    while statuses(store) != ["idle"]:
        await asyncio.sleep(0.01)
    age(store, 1000)
    assert await pay(store, Payment()) == Ok("paid", 1)
    idle[0].feed(_row.Event.WAIT_OVER)
    assert ((await first).result, busy.entries) == ("paid", 1)


@on_virtual_time
async def test_an_owner_gives_signs_of_life_for_as_long_as_it_runs(sqlite, monkeypatch):
    monkeypatch.setattr(_table, "SILENCE", 5.0)
    script = Script(takes=12)
    first = pay(sqlite, script)
    await asyncio.sleep(11)
    assert (await pay(sqlite, script), await first) == (Ok("done", 0), Ok("done", 1))


@pytest.mark.parametrize(
    ("error", "idempotent", "runs"),
    [
        (TimeoutError(), False, 1),
        (KeyError(), False, 1),
        (KeyError(), True, 2),
        (TransientError(), False, 2),
    ],
)
@on_real_time
async def test_only_a_failure_that_is_safe_to_repeat_frees_the_key(store, error, idempotent, runs):
    payment = Payment(error)
    first = await pay(store, payment, idempotent=idempotent, max_attempts=1)
    second = await pay(store, payment, idempotent=idempotent, max_attempts=1)
    assert second == Error(first.kind, first.message, runs - 1, first.outcome_unknown)
    assert payment.entries == runs


@pytest.mark.parametrize("turns", [1, 2, 3, 1000])
@on_real_time
async def test_a_cancel_leaves_the_key_unknown_only_if_the_handler_was_entered(store, turns):
    payment = Payment(shut=True)
    dispatcher = Dispatcher([Tool("pay", payment)], key_store=store)
    call = dispatcher.submit(Call("pay", ORDER, key="k"))
    for _ in range(turns):
        await (asyncio.sleep(0) if turns < 1000 else payment.entered.wait())
    call.cancel()
    await dispatcher.drain()
    assert (statuses(store), dispatcher.load.running) == (["unknown"] * payment.entries, 0)


@on_real_time
async def test_a_key_with_other_arguments_is_refused(store):
    await pay(store, payment := Payment(), {"a": 1, "b": 2})
    assert await pay(store, payment, {"b": 2, "a": 1}) == Ok("paid", 0)
    assert ((await pay(store, payment, {"a": True, "b": 2})).kind, payment.entries) == ("schema", 1)


@on_real_time
async def test_any_text_is_a_key_of_its_own_and_any_text_a_result(store):
    keys = [
        "",
        "k",
        "K",
        "k ",
        "\0",
        "\ud800",
        "é",
        "e\u0301",
        "'; DROP TABLE x; --",
        "?%s",
        "x" * 10**5,
    ]
    for attempts in (1, 0):
        answers = await asyncio.gather(*(pay(store, Payment(key), key=key) for key in keys))
        assert answers == [Ok(key, attempts) for key in keys]


@dataclass
class Receipt:
    total: Decimal


@pytest.mark.parametrize(
    ("result", "stored"),
    [
        (None, None),
        ("", ""),
        ((1, Receipt(Decimal("1.50"))), [1, {"total": "1.50"}]),
        ({(1, 2): 3}, "<the call succeeded; its dict has no JSON form>"),
    ],
)
@on_real_time
async def test_the_first_caller_gets_the_result_itself_and_a_repeat_its_json(
    sqlite, result, stored
):
    assert await pay(sqlite, Payment(result)) == Ok(result, 1)
    assert await pay(sqlite, Payment()) == Ok(stored, 0)


@pytest.mark.parametrize(("settings", "lasts"), [({}, DAY), ({"key_lifetime": 60.0}, 60)])
@on_real_time
async def test_a_key_lasts_a_day_unless_told_otherwise(store, settings, lasts):
    await pay(store, payment := Payment(), **settings)
    assert sql(store, "SELECT expires - seen FROM harnesscheck_keys")[0][0] == pytest.approx(lasts)
    age(store, lasts)
    assert (await pay(store, payment, **settings)).attempts == 1


@on_virtual_time
async def test_a_key_starts_to_age_only_when_its_stubborn_handler_has_exited(sqlite):
    script, runs = Script(takes=100, stubborn=True), []
    for wait in (0, 90, 68, 3):  # at 0, 91, 159 and 162 s; the handler exits at 100 s
        await asyncio.sleep(wait)
        await pay(sqlite, script, timeout=1, key_lifetime=60)
        runs.append(len(script.entries))
    await asyncio.sleep(200)
    assert runs == [1, 1, 1, 2]


@on_real_time
async def test_expired_rows_are_deleted_and_concurrent_calls_share_commits_off_the_loop(
    store, monkeypatch
):
    transact, threads = Database.transact, []
    dispatcher = Dispatcher([Tool("pay", Payment())], key_store=store, concurrency=64)
    for batch in range(2):
        age(store, 2 * DAY)
        with monkeypatch.context() as patch:
            patch.setattr(
                Database,
                "transact",
                lambda *a: threads.append(threading.get_ident()) or transact(*a),
            )
            await dispatcher.gather(Call("pay", {}, key=f"{batch}/{n}") for n in range(192))
    assert len(statuses(store)) == 192
    assert len(threads) < 60 and threading.get_ident() not in threads


@pytest.mark.parametrize("content", [None, b"my notes, which are no database " * 9])
@on_real_time
async def test_nothing_runs_if_the_file_cannot_be_written(tmp_path, content):
    path = tmp_path / ("keys.db" if content else "absent/keys.db")
    if content:
        path.write_bytes(content)
    answer = await pay(f"sqlite:///{path}", payment := Payment())
    assert answer.message.startswith(f"the tool was not run: cannot use the key store {path}: ")
    assert (answer.outcome_unknown, payment.entries) == (False, 0)
    assert path.read_bytes() == content if content else not path.exists()


@on_real_time
async def test_nothing_runs_if_postgres_refuses_and_the_password_is_not_shown(postgres):
    url = postgres.replace("postgres@", "nobody:hunter2@")
    answer = await pay(url, payment := Payment())
    assert "nobody" in answer.message and "hunter2" not in answer.message
    assert (answer.outcome_unknown, payment.entries) == (False, 0)


@on_real_time
async def test_a_connection_that_died_while_idle_costs_no_call(postgres):
    import psycopg

    dispatcher = Dispatcher([Tool("pay", Payment())], key_store=postgres)
    await dispatcher.dispatch("pay", {}, key="1")
    with psycopg.connect(postgres) as connection:
        killed = connection.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE "
            "application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
        )
        assert killed.fetchall() == [(True,)]
    assert await dispatcher.dispatch("pay", {}, key="2") == Ok("paid", 1)


class Outage:
    """While it is `on`, transactions fail: at once, or after they have gone through."""

    def __init__(self, monkeypatch, go_through=False):
        self.on, transact = False, Database.transact

        def faulty(database, work):
            results = transact(database, work) if go_through or not self.on else None
            if self.on:
                raise StoreError("it is down")
            return results

        monkeypatch.setattr(Database, "transact", faulty)


@on_virtual_time
async def test_a_result_is_told_though_the_store_is_down_and_is_saved_when_it_is_back(
    sqlite, monkeypatch
):
    outage, script = Outage(monkeypatch), Script(takes=1)
    call = pay(sqlite, script)
    await asyncio.sleep(0.5)
    outage.on = True
    await asyncio.sleep(59)
    assert not call.done()
    assert await call == Ok("done", 1)
    outage.on = False
    await asyncio.sleep(1)
    assert await pay(sqlite, script) == Ok("done", 0)


@on_virtual_time
async def test_a_start_whose_acknowledgement_was_lost_does_not_run_and_is_taken_back(
    sqlite, monkeypatch
):
    outage, script = Outage(monkeypatch, go_through=True), Script()
    outage.on = True
    assert await pay(sqlite, script) == Error(Kind.INTERNAL, "the tool was not run: it is down")
    outage.on = False
    await asyncio.sleep(1)
    assert await pay(sqlite, script) == Ok("done", 1)


@on_virtual_time
async def test_a_waiter_that_loses_the_store_is_told_that_the_outcome_is_unknown(
    sqlite, monkeypatch
):
    outage, script = Outage(monkeypatch), Script(takes=20)
    calls = [pay(sqlite, script), pay(sqlite, script)]
    await asyncio.sleep(1)
    outage.on = True
    assert await calls[1] == Error(Kind.INTERNAL, "it is down; the outcome is unknown", 0, True)
    outage.on = False
    assert await calls[0] == Ok("done", 1)


def test_the_swap_and_the_writes_are_those_that_the_theorem_assumes(store):
    def trial(table, status, owns, replacing):
        mine = KeyClaim(f"{status}/{owns}/{replacing}", "f", "me", "{}", 60)
        owner = "me" if owns else "other"
        if status is not Stored.ABSENT:
            table.claim(mine._replace(owner=owner), StoredRow())
            table.write(mine.id, owner, status, None, 60)
        table.write(mine.id, "third", Stored.RESULT, None, 60)
        table.erase(mine.id, "third")
        assert table.read(mine.id).status is status
        in_the_way = table.claim(mine, StoredRow(replacing, owner=owner))
        assert (in_the_way is None) == may_swap(status, owns, replacing)
        row = table.read(mine.id)
        assert (row.status, row.owner) == (
            (status, owner) if in_the_way else (Stored.STARTED, "me")
        )

    cases = product(Stored, (False, True), Stored)
    database_at(store).transact([lambda table, case=case: trial(table, *case) for case in cases])


@on_real_time
async def test_a_store_of_a_later_version_is_refused_and_left_alone(store):
    sql(store, "UPDATE harnesscheck_key_store SET version = 2")
    with pytest.raises(StoreError, match="its version is 2, and this harnesscheck knows only 1"):
        Database(database_at(store)._backend).transact([])


@on_real_time
async def test_a_store_saved_in_version_1_answers_its_keys(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "formats/keys-1.sqlite", tmp_path)
    store, payment = f"sqlite:///{path}", Payment()
    assert await pay(store, payment, key="paid") == Ok({"receipt": "né-1"}, 0)
    assert (await pay(store, payment, key="timed out")).kind is Kind.TIMEOUT
    assert (await pay(store, payment, key="killed")).outcome_unknown
    assert payment.entries == 0


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and fork")
def test_the_file_is_private_and_a_dispatcher_works_on_both_sides_of_a_fork(sqlite):
    def attempts(key):
        return asyncio.run(dispatcher.dispatch("pay", {}, key=key)).attempts

    dispatcher = Dispatcher([Tool("pay", lambda arguments: "paid")], key_store=sqlite)
    assert attempts("before") == 1
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(attempts("before") + 2 * attempts("child"))
    )
    child.start()
    child.join(60)
    assert (child.exitcode, attempts("child"), attempts("after")) == (2, 0, 1)
    path = Path(sqlite.removeprefix("sqlite:///"))
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert sqlite3.connect(path).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("keys.db", "must be a URL such as sqlite:///keys.db"),
        ("redis://user:hunter2@localhost", "must be a URL such as"),
        ("sqlite://keys.db", "with three slashes"),
        ("sqlite:///:memory:", "names no file"),
        (Path("keys.db"), "must be a URL"),
    ],
)
def test_a_wrong_url_is_named_at_once(url, message):
    with pytest.raises((TypeError, ValueError), match=message) as raised:
        Dispatcher(key_store=url)
    assert "hunter2" not in str(raised.value)
