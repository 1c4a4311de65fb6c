"""Statements that write without saying so: functions, procedures and the like."""

from contextlib import suppress

import pytest
import sqlalchemy as sa

import strictmocks
from strictmocks import assert_idempotent, assert_idempotent_async, faults

metadata = sa.MetaData()
log = sa.Table("log", metadata, sa.Column("key", sa.Text))
ROUTINES = """
CREATE FUNCTION charge(k text) RETURNS void LANGUAGE sql AS $$ INSERT INTO log VALUES (k) $$;
CREATE PROCEDURE pay(k text) LANGUAGE sql AS $$ INSERT INTO log VALUES (k) $$;
CREATE FUNCTION charged() RETURNS bigint LANGUAGE sql AS $$ SELECT count(*) FROM log $$;
CREATE FUNCTION take_lock() RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(1) $$
"""
WRITES = [
    "SELECT charge('a')",
    "SELECT * FROM public.\"charge\" ('a')",
    "/* app */ CALL pay('a')",
    "DO $$ BEGIN PERFORM charge('a'); END $$",
    "WITH added AS (INSERT INTO log VALUES ('a') RETURNING key) SELECT FROM added WHERE false",
]


@pytest.fixture
def engine(strict_postgres):
    engine = strict_postgres.engine(metadata)
    run(engine, ROUTINES)
    return engine


def run(engine, sql):
    with engine.begin() as connection:
        connection.exec_driver_sql(sql)


def keys(engine):
    with engine.connect() as connection:
        return connection.scalars(log.select()).all()


def swallow_an_error_after(connection, sql):
    connection.exec_driver_sql(sql)
    with suppress(sa.exc.DBAPIError):
        connection.exec_driver_sql("SELECT 1 / 0")


@pytest.mark.parametrize("sql", WRITES)
def test_it_and_its_commit_can_crash(engine, strict_postgres, sql):
    left = []
    for fault in faults(reset=strict_postgres.reset):
        with fault:
            run(engine, sql)
        left.append(keys(engine))
    assert left == [["a"], [], [], [], ["a"]]


@pytest.mark.parametrize("sql", WRITES)
def test_deliveries_switch_at_it(engine, strict_postgres, sql):
    def handle(key):
        if key not in keys(engine):
            run(engine.execution_options(isolation_level="AUTOCOMMIT"), sql)

    with pytest.raises(AssertionError, match="Overlapping"):
        assert_idempotent(handle, ["a"], observe=lambda: keys(engine), reset=strict_postgres.reset)


@pytest.mark.parametrize("sql", [*WRITES, "TRUNCATE log", "SELECT 1 AS n INTO copy"])
def test_a_commit_can_lose_it(engine, sql):
    with strictmocks.expect("lost-transaction"), engine.begin() as connection:
        swallow_an_error_after(connection, sql)


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
async def test_a_commit_can_lose_it_on_an_async_engine(engine, strict_postgres, driver):
    with pytest.raises(AssertionError, match="discarded charge.call\n"), strictmocks.scope():
        async with strict_postgres.async_engine(driver=driver).begin() as connection:
            assert await connection.scalar(sa.text("SELECT charged()")) == 0
            await connection.run_sync(swallow_an_error_after, "SELECT charge('a')")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT now()",
        "SELECT pg_advisory_xact_lock(hashtext('a'))",
        "SELECT take_lock()",
        "SET LOCAL lock_timeout = 1000; SELECT charged()",
        "SELECT charged() FROM log FOR UPDATE",
        "SELECT charge(key) FROM log WHERE false",
        "WITH gone AS (DELETE FROM log WHERE false RETURNING 1) SELECT count(*) FROM gone",
        "CREATE TABLE IF NOT EXISTS log ()",
    ],
)
def test_what_wrote_nothing_loses_nothing(engine, sql):
    run(engine, "CALL pay('a')")
    with strictmocks.scope(), engine.begin() as connection:
        swallow_an_error_after(connection, sql)


def test_a_call_in_a_failed_transaction_raises_as_it_would_unwatched(engine):
    with engine.connect() as connection:
        swallow_an_error_after(connection, "SELECT 1")
        with pytest.raises(sa.exc.InternalError, match="(?s)aborted.*CALL pay"):
            connection.exec_driver_sql("CALL pay('a')")


async def test_an_async_handler_keeps_its_turn_only_if_the_function_locks(engine, strict_postgres):
    async def check(first):
        async def handle(key):
            with engine.begin() as connection:
                connection.exec_driver_sql("SET LOCAL lock_timeout = '2s'")  # in place of a hang
                try:
                    connection.exec_driver_sql(first)
                except sa.exc.OperationalError:
                    pytest.fail("waited for a delivery that could not move")
                if not connection.scalar(sa.text("SELECT charged()")):
                    connection.exec_driver_sql("CALL pay('a')")

        await assert_idempotent_async(
            handle, ["a"], observe=lambda: keys(engine), reset=strict_postgres.reset
        )

    await check("SELECT take_lock()")
    with pytest.raises(AssertionError, match="Overlapping"):
        await check("SELECT 1")


def test_any_built_in_function_that_cannot_write_is_a_read(engine, strict_postgres):
    left = []
    for fault in faults(reset=strict_postgres.reset):
        with fault:
            run(engine, "SELECT make_interval(days => 1), pg_catalog.INITCAP(key) FROM log")
        left.append(fault)
    assert len(left) == 3  # with no crash, and one before the read and before its commit


def test_a_write_that_the_function_itself_undid_is_not_lost(engine):
    undone = "DO $$ BEGIN PERFORM charge('a'); PERFORM 1 / 0; EXCEPTION WHEN others THEN END $$"
    with strictmocks.scope(), engine.begin() as connection:
        swallow_an_error_after(connection, undone)


def test_no_query_goes_ahead_of_a_script_that_sets_up_its_transaction(engine):
    run(engine, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT charge('a')")
    assert keys(engine) == ["a"]
