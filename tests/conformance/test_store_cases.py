"""Each case runs on a Store and on real PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest

import strictmocks
from strictmocks import Store, Unique
from support.sql_store import SqlStore


class Undo(Exception):
    pass


@pytest.fixture(params=["store", "postgres"])
def store(request):
    if request.param == "store":
        yield Store()
    else:
        real = SqlStore(request.getfixturevalue("strict_postgres").url)
        yield real
        real.close()


@pytest.fixture
def pairs(store):
    return store.table("pairs", ["g", "k", "state"], unique=[("g", "k")])


@pytest.fixture
def elsewhere():
    """Runs a call as another client."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


@contextmanager
def fails_with(sqlstate):
    with pytest.raises(Exception) as caught:
        yield caught
    assert getattr(caught.value, "sqlstate", caught.value) == sqlstate


def waiting(future):
    assert not wait([future], timeout=0.1).done
    return future


def keys(table):
    return sorted(row["k"] for row in table.find())


def test_a_duplicate_names_its_constraint(pairs):
    pairs.insert(g="g", k="a")
    with fails_with("23505") as caught:
        pairs.insert(g="g", k="a")
    assert getattr(caught.value, "diag", caught.value).constraint_name == "pairs_g_k_key"
    assert str(caught.value) == (
        'duplicate key value violates unique constraint "pairs_g_k_key"\n'
        "DETAIL:  Key (g, k)=(g, a) already exists."
    )


def test_nulls_are_distinct(pairs):
    pairs.insert(g=None, k="a")
    pairs.insert(g=None, k="a")
    assert keys(pairs) == ["a", "a"]


def test_nulls_not_distinct(store):
    table = store.table("t", ["g", "k"], unique=[Unique("g", "k", nulls_distinct=False)])
    table.insert(g=None, k="a")
    with fails_with("23505"):
        table.insert(g=None, k="a")
    assert keys(table) == ["a"]


@pytest.mark.parametrize(
    ("predicate", "inside", "outside"),
    [
        ("state IS NULL", {}, {"state": "gone"}),
        ("state IS NOT NULL", {"state": "x"}, {}),
        ("state <> 'gone'", {"state": "x"}, {}),
        ("state NOT IN ('a', 'it''s')", {"state": "x"}, {"state": "it's"}),
        ("(state IN ('a', 'b')) AND n >= 2", {"state": "b", "n": 2}, {"state": "b", "n": 1}),
    ],
)
def test_a_partial_index_guards_only_its_rows(store, predicate, inside, outside):
    table = store.table("t", ["k", "state", "n"], unique=[Unique("k", where=predicate, name="i")])
    for values in outside, outside, inside:
        table.insert(k="a", **values)
    with fails_with("23505"):
        table.insert(k="a", **inside)
    assert len(table.find()) == 3


@pytest.mark.parametrize(
    ("expression", "first", "same", "other"),
    [
        ("lower(k)", "Žofie", "žofie", "zofie"),
        ("lower(k)", "ΟΔΟΣ", "οδοσ", "οδος"),
        ("lower(k)", "İ", "i", "ı"),
        ("upper(k)", "straße", "STRAßE", "STRASSE"),
        ("lower(trim(k))", " A ", "a", "\ta"),
    ],
)
def test_an_expression_index(store, expression, first, same, other):
    table = store.table("t", ["k"], unique=[Unique(expression, name="i")])
    table.insert(k=first)
    table.insert(k=other)
    with fails_with("23505"):
        table.insert(k=same)


def test_an_upsert_needs_a_matching_index(store):
    live = Unique("k", where="state IS NULL", name="live")
    table = store.table("t", ["g", "k", "state"], unique=[live])
    for target in "g", "k", ("g", "k"):
        with fails_with("42P10"):
            table.upsert({"k": "a"}, on=target)
    table.upsert({"k": "a"}, on=live)
    table.upsert({"k": "a", "g": "new"}, on=live)
    assert table.find() == [{"g": "new", "k": "a", "state": None}]


def test_an_upsert_with_null_in_its_key_always_inserts(pairs):
    for _ in range(2):
        pairs.upsert({"g": None, "k": "a"}, on=("k", "g"))
    assert keys(pairs) == ["a", "a"]


def test_an_update_onto_another_key_changes_no_row(pairs):
    pairs.insert(g="g", k="a")
    pairs.insert(g="g", k="b")
    with fails_with("23505"):
        pairs.update({"g": "g"}, k="c")
    assert keys(pairs) == ["a", "b"]


def test_a_swallowed_violation_fails_the_next_statement(store, pairs):
    pairs.insert(g="g", k="a")
    with store.transaction():
        with fails_with("23505"):
            pairs.insert(g="g", k="a")
        with fails_with("25P02"):
            pairs.find()


def test_a_swallowed_violation_loses_the_transaction_in_silence(store, pairs):
    reported = strictmocks.expect("lost-transaction") if isinstance(store, Store) else nullcontext()
    with reported, store.transaction():
        pairs.insert(g="g", k="a")
        with fails_with("23505"):
            pairs.insert(g="g", k="a")
    assert keys(pairs) == []


def test_a_savepoint_keeps_the_rest(store, pairs):
    with store.transaction():
        pairs.insert(g="g", k="a")
        with fails_with("23505"), store.transaction():
            pairs.insert(g="g", k="b")
            pairs.insert(g="g", k="a")
        pairs.insert(g="g", k="c")
    assert keys(pairs) == ["a", "c"]


def test_a_violation_swallowed_inside_a_savepoint_fails_its_release(store, pairs):
    pairs.insert(g="g", k="a")
    with fails_with("25P02"), store.transaction(), store.transaction(), fails_with("23505"):
        pairs.insert(g="g", k="a")


def test_one_instant_in_two_zones_is_one_key(store):
    table = store.table("t", ["at"], unique=["at"])
    table.insert(at=datetime(2026, 1, 1, 12, tzinfo=UTC))
    with fails_with("23505"):
        table.insert(at=datetime(2026, 1, 1, 14, tzinfo=timezone(timedelta(hours=2))))


def test_others_see_nothing_before_the_commit(store, pairs, elsewhere):
    with store.transaction():
        pairs.insert(g="g", k="a")
        assert elsewhere(pairs.get, g="g", k="a").result() is None
        assert keys(pairs) == ["a"]
    assert elsewhere(keys, pairs).result() == ["a"]


def test_a_second_insert_waits_and_fails_after_a_commit(store, pairs, elsewhere):
    with store.transaction():
        pairs.insert(g="g", k="a")
        second = waiting(elsewhere(pairs.insert, g="g", k="a"))
    with fails_with("23505"):
        second.result()


def test_a_second_insert_waits_and_succeeds_after_a_rollback(store, pairs, elsewhere):
    with suppress(Undo), store.transaction():
        pairs.insert(g="g", k="a", state="first")
        second = waiting(elsewhere(pairs.insert, g="g", k="a", state="second"))
        raise Undo
    assert [second.result()] == pairs.find() == [{"g": "g", "k": "a", "state": "second"}]


def test_a_second_conditional_update_waits_and_changes_no_row(store, pairs, elsewhere):
    pairs.insert(g="g", k="a")
    with store.transaction():
        assert pairs.update({"k": "a", "state": None}, state="first") == 1
        second = waiting(elsewhere(pairs.update, {"k": "a", "state": None}, state="second"))
    assert second.result() == 0
    assert pairs.get(k="a")["state"] == "first"


def test_an_update_that_waited_does_not_see_new_rows(store, pairs, elsewhere):
    pairs.insert(g="g", k="a")
    with store.transaction():
        pairs.delete(k="a")
        pairs.insert(g="g", k="a")
        second = waiting(elsewhere(pairs.update, {"k": "a"}, state="second"))
    assert second.result() == 0


def test_a_lock_waits_and_reads_the_new_version(store, pairs, elsewhere):
    pairs.insert(g="g", k="a")
    with store.transaction():
        pairs.lock(k="a")
        second = waiting(elsewhere(pairs.lock, k="a"))
        pairs.update({"k": "a"}, state="first")
    assert [row["state"] for row in second.result()] == ["first"]


def test_a_deadlock_has_one_victim(store, pairs):
    both_hold_one = threading.Barrier(2)

    def insert(first, second):
        with store.transaction():
            pairs.insert(g="g", k=first)
            both_hold_one.wait()
            pairs.insert(g="g", k=second)

    with ThreadPoolExecutor(2) as pool:
        errors = [run.exception() for run in [pool.submit(insert, *ks) for ks in ("ab", "ba")]]
    assert [error.sqlstate for error in errors if error] == ["40P01"]
    assert keys(pairs) == ["a", "b"]


def test_a_serial_keeps_its_gap(store):
    table = store.table("t", ["id", "k"], serial="id")
    with suppress(Undo), store.transaction():
        table.insert(k="a")
        raise Undo
    assert table.insert(k="b") == {"id": 2, "k": "b"}


def test_an_unknown_column_and_a_missing_value(store):
    table = store.table("t", ["g", "k"], not_null=["k"])
    with fails_with("42703"):
        table.find(key="a")
    with fails_with("23502"):
        table.insert(g="g")
