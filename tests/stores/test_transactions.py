import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from strictmocks import Projection, StoreError, UniqueViolation
from strictmocks.contract.errors import UsageError
from strictmocks.stores import transactions


@pytest.fixture
def table(strict_store):
    table = strict_store.table("t", ["k", "v"], unique=["k"])
    table.insert(k="a", v=1)
    return table


def in_thread(function, **arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, **arguments).result()


def test_a_rollback_undoes_every_kind_of_write(strict_store, table):
    before = table.find()
    with suppress(KeyError), strict_store.transaction():
        table.update({"k": "a"}, k="b")
        table.insert(k="a")
        table.delete(k="b")
        table.upsert({"k": "a", "v": 9}, on="k")
        raise KeyError
    assert table.find() == table.find(k="a") == before
    assert table.insert(k="b")


def test_a_savepoint_rolls_back_alone(strict_store, table):
    with strict_store.transaction():
        table.update({}, v=2)
        with strict_store.transaction():
            table.insert(k="kept")
        with pytest.raises(UniqueViolation), strict_store.transaction():
            table.update({}, v=3)
            table.insert(k="a")
        table.insert(k="last")
    assert [tuple(row.values()) for row in table.find()] == [
        ("a", 2),
        ("kept", None),
        ("last", None),
    ]


def test_a_failed_transaction_refuses_statements_and_savepoints(strict_store, table):
    with strict_store.transaction():
        with suppress(UniqueViolation):
            table.insert(k="a")
        for call in table.find, strict_store.transaction().__enter__:
            with pytest.raises(StoreError, match="current transaction is aborted") as caught:
                call()
            assert isinstance(caught.value.__cause__, UniqueViolation)


def test_another_thread_sees_the_committed_version_under_its_old_key(strict_store, table):
    with strict_store.transaction():
        table.update({"k": "a"}, k="b")
        table.insert(k="a", v=2)
        assert in_thread(table.find) == in_thread(table.find, k="a") == [{"k": "a", "v": 1}]
        assert in_thread(table.get, k="b") is None
        assert table.get(k="a")["v"] == 2


async def test_a_task_has_its_own_transaction_and_says_when_a_wait_would_deadlock(
    strict_store, table
):
    async def other():
        assert table.get(k="b") is None
        table.insert(k="b")

    with strict_store.transaction():
        table.insert(k="b")
        with pytest.raises(UsageError, match="deadlock the event loop"):
            await asyncio.create_task(other())


def test_a_wait_that_cannot_end_gives_up(strict_store, table, monkeypatch):
    monkeypatch.setattr(transactions, "LONGEST_WAIT", 0.01)
    with strict_store.transaction():
        table.delete(k="a")
        with pytest.raises(UsageError, match="waited 0.01 seconds"):
            in_thread(table.insert, k="a")


def test_threads_lose_no_update_and_one_deadlock_victim_is_enough(strict_store):
    usage = Projection(strict_store, by=["tenant"])

    def add(tenants):
        while True:
            with suppress(StoreError), strict_store.transaction():
                for tenant in tenants:
                    usage.add(1, tenant=tenant)
                    time.sleep(0.001)
                return

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(add, ["ab", "ba"] * 10))
    assert usage.rows() == [{"tenant": "a", "amount": 20}, {"tenant": "b", "amount": 20}]


def test_a_table_is_not_reset_under_an_open_transaction(strict_store, table):
    with strict_store.transaction():
        table.insert(k="b")
        with pytest.raises(UsageError, match="open transaction"):
            strict_store.reset()
    assert len(table.find()) == 2


async def test_an_async_repository_may_write_async_with(strict_store, table):
    async with strict_store.transaction():
        table.insert(k="kept")
        with pytest.raises(UniqueViolation):
            async with strict_store.transaction():
                table.insert(k="undone")
                table.insert(k="a")
    assert [row["k"] for row in in_thread(table.find)] == ["a", "kept"]


def test_a_transaction_is_no_decorator_since_a_coroutine_would_run_outside_it(strict_store):
    with pytest.raises(TypeError, match="not callable"):
        strict_store.transaction()(asyncio.sleep)
