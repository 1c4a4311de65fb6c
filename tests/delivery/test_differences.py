"""States that differ through no fault of the handler's: in serial ids, or in order."""

from contextlib import suppress

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from strictmocks import UniqueViolation, assert_idempotent


@pytest.fixture
def payments(strict_store):
    return strict_store.table("payments", ["id", "key", "total"], unique=["key"], serial="id")


def claim(payments, key, **values):
    return payments.upsert({"key": key, **values}, on="key", update={})


def failure(*args, **options):
    with pytest.raises(AssertionError) as caught:
        assert_idempotent(*args, **options)
    return str(caught.value)


@pytest.mark.parametrize("replay", [None, "m1 | m1, m2 | m2"])
@pytest.mark.parametrize("looks_first", [False, True])
def test_a_duplicate_may_use_up_a_serial(payments, looks_first, replay):
    def handle(key):
        if not (looks_first and payments.get(key=key)):
            claim(payments, key)

    assert_idempotent(
        handle, list("abc"), observe=payments.find, reset=payments.reset, replay=replay
    )


def test_a_duplicate_may_use_up_a_serial_of_postgresql(strict_postgres):
    columns = sa.Column("id", sa.Integer, primary_key=True), sa.Column("key", sa.Text, unique=True)
    payments = sa.Table("payments", sa.MetaData(), *columns)
    engine = strict_postgres.engine(payments.metadata)

    def handle(key):
        with engine.begin() as connection:
            connection.execute(insert(payments).values(key=key).on_conflict_do_nothing())

    def observe():
        with engine.connect() as connection:
            return connection.execute(payments.select().order_by("key")).all()

    assert_idempotent(handle, ["a", "b"], observe=observe, reset=strict_postgres.reset)


def test_a_race_behind_used_up_serials_is_found_and_shown_alone(payments):
    def handle(key):
        if key != "c":
            claim(payments, key, total=0)
        elif not payments.get(total=1):
            payments.insert(total=1)

    text = failure(handle, list("abc"), observe=payments.find, reset=payments.reset)
    assert "schedule: m3 | m3 @2\n" in text
    assert "Fix: check and mark in one step" in text


def test_a_race_that_shows_only_in_an_id_is_found_behind_used_up_serials(payments):
    def handle(key):
        if key == "a":
            claim(payments, key)
        elif not payments.get(key=key):
            payments.delete(key=key)
            claim(payments, key)

    text = failure(handle, ["a", "b"], observe=payments.find, reset=payments.reset)
    assert "Overlapping two deliveries of m2" in text


def test_a_loser_that_takes_a_serial_before_the_winner_is_named(strict_store, payments):
    claims = strict_store.table("claims", ["key"], unique=["key"])

    def handle(key):
        with suppress(UniqueViolation), strict_store.transaction():
            payments.insert(total=10)
            claims.insert(key=key)

    text = failure(handle, ["a"], observe=payments.find, reset=strict_store.reset)
    assert "differ only in ids" in text
    assert "Fix: leave serial ids out of observe" in text
    assert "unique key" not in text


def test_any_other_trace_of_an_earlier_duplicate_fails_and_is_named(payments):
    deliveries = []

    def handle(key):
        deliveries.append(key)
        claim(payments, key, total=len(deliveries))

    reset = lambda: (payments.reset(), deliveries.clear())  # noqa: E731
    text = failure(handle, ["a", "b"], observe=payments.find, reset=reset)
    assert "An earlier duplicate changed something that observe does not show" in text
    assert "serial" in text


def test_the_same_rows_in_another_order_are_named():
    rows = {}

    def handle(key):  # as an update moves a row in PostgreSQL
        rows[key] = rows.pop(key, {"key": key})

    text = failure(handle, ["a", "b"], observe=lambda: {"rows": rows.values()})
    assert "same rows in another order" in text
    assert "ORDER BY" in text
    assert "unique key" not in text
