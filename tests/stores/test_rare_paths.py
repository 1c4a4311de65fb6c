"""Indexes that no lookup can use, and transactions that end badly."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from strictmocks import Store, Unique, UniqueViolation, faults


@pytest.mark.parametrize(
    "index",
    [
        Unique("k", lambda row: row["n"], name="mine"),
        Unique("k", where=lambda r: r["n"], name="mine"),
    ],
)
def test_an_index_with_a_function_guards_rows_and_serves_no_lookup(index):
    table = Store().table("t", ["k", "n"], unique=[index])
    row = table.insert(k="a", n=1)
    with pytest.raises(UniqueViolation, match='"mine"'):
        table.insert(**row)
    assert table.find(k="a") == [row]


def test_null_is_distinct_under_an_expression():
    table = Store().table("t", ["k"], unique=["lower(k)"])
    assert [table.insert(), table.insert()] == table.find(k=None)


def test_a_transaction_cannot_go_on_after_its_connection_is_lost(strict_store):
    table = strict_store.table("t", ["k"])
    for fault in faults(replay="crash after t.insert"):
        with fault, strict_store.transaction():
            with suppress(ConnectionError):
                table.insert(k="a")
            table.insert(k="b")
        assert len(table.find()) == (0 if fault.error else 2)


def test_a_deadlock_has_one_victim(strict_store):
    table, both = strict_store.table("t", ["k"], unique=["k"]), threading.Barrier(2, timeout=10)

    def insert(keys):
        with strict_store.transaction():
            table.insert(k=keys[0])
            both.wait()
            table.insert(k=keys[1])

    with ThreadPoolExecutor(2) as pool:
        errors = [job.exception() for job in [pool.submit(insert, keys) for keys in ("ab", "ba")]]
    assert [(error.sqlstate, str(error)) for error in errors if error] == [
        ("40P01", "deadlock detected")
    ]
