import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import strictmocks
from strictmocks import Projection, StoreError, UniqueViolation
from strictmocks.contract import effects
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
            with pytest.raises(StoreError, match="^current") as caught:
                call()
            assert str(caught.value) == (
                "current transaction is aborted, commands ignored until end of transaction block"
            )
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
        with pytest.raises(UsageError) as caught:
            await asyncio.create_task(other())
    assert str(caught.value) == (
        "this call must wait for another task's open transaction, and waiting here would deadlock"
        " the event loop. Run the two in threads, or let assert_idempotent_async overlap them."
        " A task does not join the transaction of the task that started it."
    )


def test_a_wait_that_cannot_end_gives_up(strict_store, table, monkeypatch):
    monkeypatch.setattr(transactions, "LONGEST_WAIT", 0.01)
    with strict_store.transaction():
        table.delete(k="a")
        with pytest.raises(UsageError) as caught:
            in_thread(table.insert, k="a")
    assert str(caught.value) == (
        "this call waited 0.01 seconds for another thread's open transaction."
        " A thread does not join the transaction of the thread that started it."
    )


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


class Listener(effects.Observer):
    def __init__(self):
        self.heard = []

    def after(self, effect):
        self.heard.append(effect)


def test_a_check_hears_of_each_call_and_whether_it_writes(strict_store, table):
    with effects.observing(listener := Listener()):
        with strict_store.transaction():
            assert table.get(k="a") and table.find() and table.lock()
        with strict_store.transaction():
            assert table.insert() and table.upsert({}, on="k")
            assert table.update({}, v=1) == table.delete() == 3
    reads = ["t.get", "t.find", "t.lock", "commit"]
    writes = ["t.insert", "t.upsert", "t.update", "t.delete", "commit"]
    assert listener.heard == [
        *(effects.Effect(label, ConnectionError, writes=False) for label in reads),
        *(effects.Effect(label, ConnectionError) for label in writes),
    ]


class Holder(effects.Observer):
    """Ends a transaction at the moment when another client starts to wait for it."""

    def __init__(self, end):
        self.end = end

    def wait(self, until):
        assert not until()
        self.end()
        return until()


@pytest.mark.parametrize(
    ("held", "commits", "call", "result"),
    [
        (lambda t: t.insert(k="b"), False, lambda t: t.insert(k="b")["k"], "b"),
        (lambda t: t.delete(k="a"), True, lambda t: t.insert(k="a")["k"], "a"),
        (lambda t: t.insert(k="b"), True, lambda t: t.upsert({"k": "b"}, on="k", update={}), None),
        (lambda t: t.update({}, v=2), True, lambda t: t.update({"v": 1}, v=3), 0),
        (lambda t: t.update({}, v=2), False, lambda t: t.update({"v": 1}, v=3), 1),
        (lambda t: t.delete(), True, lambda t: t.lock(), []),
        (lambda t: t.lock(), True, lambda t: t.delete(k="a"), 1),
    ],
)
def test_a_writer_waits_and_then_looks_again(strict_store, table, held, commits, call, result):
    ended = []
    (block := strict_store.transaction()).__enter__()
    held(table)
    error = (None, None, None) if commits else (KeyError, KeyError(), None)
    with effects.observing(Holder(lambda: ended.append(block.__exit__(*error)))):
        assert in_thread(lambda: call(table)) == result
    assert len(ended) == 1


def test_a_failed_statement_frees_the_locks_of_its_savepoint_only(strict_store, table, monkeypatch):
    monkeypatch.setattr(transactions, "LONGEST_WAIT", 0)
    with strictmocks.expect("lost-transaction"), strict_store.transaction():
        table.insert(k="outer")
        with pytest.raises(StoreError, match="aborted"), strict_store.transaction():
            table.insert(k="inner")
            with suppress(UniqueViolation):
                table.insert(k="a")
            assert in_thread(table.insert, k="inner")
            with pytest.raises(UsageError, match="waited"):
                in_thread(table.insert, k="outer")
        with pytest.raises(StoreError, match="aborted"):
            table.find()
    assert [row["k"] for row in table.find()] == ["a", "inner"]
