"""Keeping the schema and the pooled connection from one test to the next, when that is safe."""

import psycopg
import pytest
import sqlalchemy as sa

from strictmocks.contract.errors import UsageError
from strictmocks.stores.sql import scratch
from strictmocks.stores.sql.postgres import open_postgres


@pytest.fixture
def database(_strict_postgres_database):
    return _strict_postgres_database


def model(name="t"):
    return sa.Table(name, sa.MetaData(), sa.Column("k", sa.Text)).metadata


def run(engine, sql):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(sql)
        return result.scalar() if result.returns_rows else None


def test_the_tables_and_the_connection_are_kept_but_not_its_settings(database):
    metadata, seen = model(), set()
    for _ in range(2):
        with database.test():
            engine = database.engine(metadata)
            seen.add(run(engine, "SELECT ('t'::regclass::oid, pg_backend_pid())::text"))
            assert run(engine, "SHOW work_mem") != "77kB"
            run(engine, "SET work_mem = '77kB'")
            assert database.url and database.engine(metadata).dialect.driver == "psycopg"
    assert len(seen) == 1


def test_the_settings_of_a_second_connection_are_not_kept_either(database):
    metadata = model()
    for _ in range(2):
        with database.test():
            engine = database.engine(metadata)
            with engine.begin() as first, engine.begin() as second:
                for connection in first, second:
                    assert connection.scalar(sa.text("SHOW work_mem")) != "77kB"
                    connection.exec_driver_sql("SET work_mem = '77kB'")


def test_tables_that_a_test_adds_later_are_not_kept(database):
    first, second = model(), model("later")
    for _ in range(2):
        with database.test():
            assert run(database.engine(first), "SELECT to_regclass('later')") is None
            assert run(database.engine(second), "SELECT count(*) FROM later, t") == 0
    with database.test():
        assert run(database.engine(second), "SELECT to_regclass('t')") is None
    with database.test():
        assert run(database.engine(), "SELECT to_regclass('later')") is None


def test_a_schema_may_be_shared_by_two_metadata(database):
    tables = [sa.Table(name, sa.MetaData(schema="app"), sa.Column("k", sa.Text)) for name in "ab"]
    with database.test():
        engine = database.engine(*(table.metadata for table in tables))
        assert run(engine, "SELECT count(*) FROM app.a, app.b") == 0


def test_a_reset_leaves_each_trigger_as_it_was(database):
    with database.test():
        engine = database.engine(model())
        run(engine, "INSERT INTO t VALUES ('a')")
        run(
            engine,
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''x''; END'",
        )
        for name, state in ("a", "ENABLE ALWAYS"), ("b", "DISABLE"), ("c", "ENABLE"):
            run(engine, f"CREATE TRIGGER {name} BEFORE DELETE ON t EXECUTE FUNCTION f()")
            run(engine, f"ALTER TABLE t {state} TRIGGER {name}")
        database.reset()
        states = "SELECT string_agg(tgenabled::text, '' ORDER BY tgname) FROM pg_trigger"
        assert run(engine, states) == "ADO"


def test_a_reset_names_the_transaction_in_its_way(database):
    with database.test(), database.engine(model()).connect() as connection:
        connection.exec_driver_sql("INSERT INTO t VALUES ('a')")
        with pytest.raises(UsageError) as caught:
            database.reset()
    assert str(caught.value) == (
        "cannot reset the database: an open transaction has written to it."
        " Commit it or roll it back first."
    )


async def test_an_async_engine_has_its_tables_and_pools_nothing(database):
    with database.test():
        engine = database.async_engine(model())
        assert (engine.dialect.driver, type(engine.pool)) == ("psycopg", sa.NullPool)
        async with engine.connect() as connection:
            assert await connection.scalar(sa.text("SELECT count(*) FROM t")) == 0


@pytest.fixture
def asked(monkeypatch):
    """What would be sent to the driver, which is never called."""
    asked = {}

    def connect(**arguments):
        asked.update(arguments)
        raise ConnectionRefusedError

    monkeypatch.setattr(psycopg, "connect", connect)
    return asked


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+asyncpg"])
def test_any_spelling_of_a_postgresql_url_is_read(asked, scheme, tmp_path):
    url = f" {scheme}://me:secret@/app?host={tmp_path}\n"
    with pytest.raises(ConnectionRefusedError), open_postgres(url):
        pass
    wanted = {"user": "me", "password": "secret", "host": str(tmp_path), "connect_timeout": 10}
    assert wanted.items() <= asked.items()


@pytest.mark.parametrize("url", ["mysql://me:secret@host", "postgresql://me:secret@host:port"])
def test_any_other_url_is_refused_without_repeating_its_password(asked, url):
    with pytest.raises(UsageError) as caught, open_postgres(url):
        pass
    assert str(caught.value) == (
        "the server's URL must look like postgresql://user:password@host/database"
    )
    assert not asked


@pytest.mark.parametrize("parameter", ["dbname", "database"])
def test_no_parameter_can_lead_away_from_the_scratch_database(database, parameter, monkeypatch):
    with database.test():
        server, connect = sa.make_url(database.url), scratch._connect
    named = server.update_query_dict({parameter: server.database})
    monkeypatch.setattr(scratch, "_connect", lambda url: connect(server if url is named else url))
    with scratch.scratch_database(named) as other:
        assert other.url == server.set(database=other.url.database) != server
