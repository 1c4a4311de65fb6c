"""Engines that the application builds for itself from `strict_postgres.url`."""

import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from strictmocks import assert_idempotent, assert_idempotent_async, faults, watch
from strictmocks.contract.errors import UsageError
from strictmocks.delivery import patience

metadata = sa.MetaData()
rows = sa.Table("rows", metadata, sa.Column("key", sa.Text))


@pytest.fixture
def check(strict_postgres):
    engine = strict_postgres.engine(metadata)

    def observe():
        with engine.connect() as connection:
            return connection.scalars(rows.select()).all()

    return {"observe": observe, "reset": strict_postgres.reset}


def url(database, driver="psycopg"):
    return sa.make_url(database.url).set(drivername=f"postgresql+{driver}")


def select_then_insert(connection, key):
    if not connection.scalar(rows.select()):
        connection.execute(rows.insert().values(key=key))


def crashes_of(engine, database):
    tried = []
    for fault in faults(reset=database.reset):
        with fault, engine.begin() as connection:
            connection.execute(rows.insert().values(key="a"))
        tried.append(str(fault).removeprefix("crash "))
    return tried


CRASHES = ["no crash", "before rows.insert", "after rows.insert", "before commit", "after commit"]


@pytest.mark.parametrize("by", ["url", "creator"])
def test_deliveries_overlap_on_it(strict_postgres, check, by):
    own = {"creator": lambda: psycopg.connect(strict_postgres.url)} if by == "creator" else {}
    address = "postgresql+psycopg://" if own else url(strict_postgres)
    engine = sa.create_engine(address, poolclass=sa.NullPool, **own)

    def handle(key):
        with engine.begin() as connection:
            select_then_insert(connection, key)

    with pytest.raises(AssertionError, match="Overlapping"):
        assert_idempotent(handle, ["a"], **check)


def test_each_statement_crashes_once_however_it_came_to_be_watched(strict_postgres, check):
    engine = sa.create_engine(url(strict_postgres), poolclass=sa.NullPool)
    derived = engine.execution_options(logging_token="derived")
    assert crashes_of(derived, strict_postgres) == CRASHES
    assert crashes_of(engine, strict_postgres) == CRASHES
    assert crashes_of(watch(derived), strict_postgres) == CRASHES


def test_a_bare_driver_is_refused_since_it_cannot_be_overlapped(strict_postgres, check):
    def handle(key):
        with psycopg.connect(strict_postgres.url) as connection:
            if not connection.execute("SELECT FROM rows").rowcount:
                connection.execute("INSERT INTO rows VALUES (%s)", [key])

    with pytest.raises(UsageError, match="no SQLAlchemy engine"):
        assert_idempotent(handle, ["a"], **check)


def test_a_plain_set_still_passes_beside_a_database(strict_postgres, check):
    seen = set()

    def reset():
        strict_postgres.reset()
        seen.clear()

    assert_idempotent(seen.add, ["a"], observe=lambda: (seen, check["observe"]()), reset=reset)


def test_an_engine_for_another_database_is_left_alone(strict_postgres):
    engine = sa.create_engine("sqlite://")
    metadata.create_all(engine)
    with pytest.raises(AssertionError, match="none to fail"):
        crashes_of(engine, strict_postgres)
    engine.dispose()


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
async def test_each_call_on_an_async_driver_is_one_await(
    strict_postgres, check, driver, monkeypatch
):
    monkeypatch.setattr(patience, "FIRST_WAIT", 10)  # however busy the machine is
    engine = create_async_engine(url(strict_postgres, driver), poolclass=sa.NullPool)

    async def handle(key):
        async with engine.begin() as connection:
            await connection.run_sync(select_then_insert, key)

    with pytest.raises(AssertionError, match="first:  await, rows.select\n"):
        await assert_idempotent_async(handle, ["a"], **check)
