import threading

import psycopg
import pytest
import sqlalchemy as sa

from strictmocks.contract.errors import UsageError
from strictmocks.stores.sql import embedded, scratch
from strictmocks.stores.sql.postgres import open_postgres


def shop(*, unique=True):
    """Two tables whose foreign keys form a cycle."""
    metadata = sa.MetaData()
    for name, other in ("Order; drop", "line"), ("line", "Order; drop"):
        sa.Table(
            name,
            metadata,
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("other", sa.ForeignKey(f"{other}.id", name="fk", ondelete="RESTRICT")),
            sa.Column("k", sa.Text, unique=unique),
        )
    return metadata


def query(url, sql):
    with psycopg.connect(str(url), autocommit=True) as connection:
        cursor = connection.execute(sql)
        return [row[0] for row in cursor] if cursor.description else None


TABLES = "SELECT tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information)' ORDER BY 1"
DATABASES = "SELECT datname FROM pg_database ORDER BY 1"


@pytest.fixture(scope="module")
def server():
    """A server with data of its own, and a role that may only create databases."""
    with embedded.embedded_server() as url:
        query(url, "CREATE TABLE precious AS SELECT 1; CREATE ROLE tester LOGIN CREATEDB")
        yield url
        assert query(url, "SELECT * FROM precious") == [1]


@pytest.fixture(scope="module")
def database(server):
    with open_postgres(str(server.set(username="tester"))) as database:
        yield database


def test_commits_are_real_and_each_test_starts_empty_on_the_same_tables(database):
    metadata, tables = shop(), set()
    for _ in range(3):
        with database.test(), database.engine(metadata).connect() as connection:
            order, line = metadata.tables.values()
            assert connection.scalar(order.insert().values(k="a").returning(order.c.id)) == 1
            connection.execute(line.insert().values(other=1))
            connection.execute(order.update().values(other=1))
            connection.commit()
            assert query(database.url, "SELECT other FROM line") == [1]
            tables.update(query(database.url, "SELECT 'line'::regclass::oid"))
    assert len(tables) == 1


def test_a_test_sees_only_the_tables_that_it_asks_for(database):
    with database.test():
        database.engine(shop())
    with database.test(), database.engine(shop(unique=False)).begin() as connection:
        connection.exec_driver_sql("INSERT INTO line (k) VALUES ('a'), ('a')")
    for _ in range(2):
        with database.test():
            assert query(database.url, TABLES) == []
            query(database.url, "CREATE SCHEMA s; CREATE TABLE s.mine (k text)")
            database.engine(shop())
            assert query(database.url, TABLES) == ["Order; drop", "line", "mine"]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE line DROP CONSTRAINT line_k_key",
        "ALTER TABLE line RENAME k TO renamed",
        "ALTER TABLE line ALTER other SET NOT NULL",
        "ALTER TABLE line ALTER other SET DEFAULT 9",
        "SET search_path = nowhere",
    ],
)
def test_a_change_to_the_schema_or_the_session_does_not_outlive_its_test(database, change):
    metadata = shop()
    with database.test(), database.engine(metadata).begin() as connection:
        connection.exec_driver_sql(change)
    with database.test(), database.engine(metadata).connect() as connection:
        connection.exec_driver_sql("INSERT INTO line (k) VALUES ('a')")
        with pytest.raises(sa.exc.IntegrityError, match="line_k_key"):
            connection.exec_driver_sql("INSERT INTO line (k) VALUES ('a')")


def test_an_open_transaction_and_a_listener_do_not_outlive_their_test(database):
    metadata = shop()
    with database.test():
        engine = database.engine(metadata)
        leaked = engine.connect()
        leaked.exec_driver_sql("INSERT INTO line (k) VALUES ('a')")
        sa.event.listen(engine, "before_cursor_execute", lambda *_: 1 / 0)
    with database.test(), database.engine(metadata).begin() as connection:
        connection.exec_driver_sql("INSERT INTO line (k) VALUES ('a')")
    with pytest.raises(sa.exc.OperationalError):
        leaked.commit()
    leaked.close()


def test_an_append_only_trigger_neither_stops_a_reset_nor_is_lost_by_it(database):
    with database.test():
        query(
            database.url,
            """CREATE TABLE ledger AS SELECT 1;
            CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
            CREATE TRIGGER "append only" BEFORE DELETE ON ledger EXECUTE FUNCTION refuse()""",
        )
        database.reset()
        assert query(database.url, "SELECT * FROM ledger") == []
        with pytest.raises(psycopg.errors.RaiseException):
            query(database.url, "DELETE FROM ledger")


def test_rows_that_the_schema_itself_inserts_are_there_in_every_test(database):
    metadata = sa.MetaData(schema="app")
    table = sa.Table("plans", metadata, sa.Column("k", sa.Text))
    sa.event.listen(table, "after_create", sa.DDL("INSERT INTO app.plans VALUES ('free')"))
    for _ in range(2):
        with database.test(), database.engine(metadata).connect() as connection:
            assert connection.scalars(table.select()).all() == ["free"]


def test_rows_that_cannot_be_deleted_do_not_reach_the_next_test(database):
    table = sa.Table("ledger", sa.MetaData(), sa.Column("k", sa.Text, unique=True))
    keep = sa.DDL("CREATE RULE keep AS ON DELETE TO ledger DO INSTEAD NOTHING")
    sa.event.listen(table, "after_create", keep)
    for _ in range(2):
        with database.test(), database.engine(table.metadata).begin() as connection:
            assert connection.scalars(table.select()).all() == []
            connection.execute(table.insert().values(k="a"))


def test_only_a_scratch_database_is_used_and_it_is_dropped(server):
    before = query(server, DATABASES)
    named_twice = server.update_query_dict({"dbname": "postgres"}).set(password="secret")
    with open_postgres(named_twice.render_as_string(hide_password=False)) as database:
        with database.test():
            [name] = query(database.url, "SELECT current_database()")
            assert query(database.url, TABLES) == []
        assert "secret" not in repr(database)
        assert set(query(server, DATABASES)) == {*before, name} != set(before)
    assert query(server, DATABASES) == before


def test_a_connection_that_lands_in_another_database_is_refused(server, monkeypatch):
    before, connect = query(server, DATABASES), scratch._connect
    monkeypatch.setattr(scratch, "_connect", lambda url: connect(server))
    with pytest.raises(UsageError, match="and reached postgres"), open_postgres(str(server)):
        pass
    assert query(server, DATABASES) == before


@pytest.mark.parametrize("url", ["sqlite://", "user:secret@nowhere"])
def test_nothing_but_postgresql_will_do(url):
    with pytest.raises(UsageError, match="must look like postgresql://"), open_postgres(url):
        pass


def test_a_model_is_not_metadata(database):
    with pytest.raises(UsageError, match="such as Base.metadata"):
        database.engine(shop().tables["line"])


def test_under_xdist_each_worker_has_its_own_database(server, pytester, monkeypatch):
    monkeypatch.setenv("STRICTMOCKS_POSTGRES_URL", str(server))
    pytester.makepyfile("""
        import pytest, sqlalchemy as sa

        table = sa.Table("t", sa.MetaData(), sa.Column("k", sa.Integer, unique=True))

        @pytest.mark.parametrize("run", range(8))
        def test_empty(strict_postgres, run):
            with strict_postgres.engine(table.metadata).begin() as connection:
                connection.execute(table.insert().values(k=1))
                assert connection.scalar(sa.text("SELECT 1 FROM pg_user WHERE usename = 'tester'"))
    """)
    before = query(server, DATABASES)
    pytester.runpytest_subprocess("-n2", "-p", "no:asyncio").assert_outcomes(passed=8)
    assert query(server, DATABASES) == before


@pytest.mark.parametrize(
    ("change", "probe"),
    [
        ("SELECT setval('t_id_seq', 50, false)", "SELECT nextval('t_id_seq')"),
        ("ALTER TYPE mood ADD VALUE 'sad'", "SELECT enum_range(NULL::mood)::text"),
        ("ALTER DATABASE {} SET timezone = 'Asia/Tokyo'", "SHOW timezone"),
        ("SELECT lo_create(0)", "SELECT count(*) FROM pg_largeobject_metadata"),
        ("SELECT pg_advisory_lock(1)", "SELECT pg_try_advisory_xact_lock(1)"),
    ],
)
def test_nothing_that_an_idle_client_did_reaches_the_next_test(database, change, probe):
    columns = sa.Column("id", sa.Integer, primary_key=True), sa.Column("m", sa.Enum(name="mood"))
    metadata = sa.Table("t", sa.MetaData(), *columns).metadata
    with database.test():
        database.engine(metadata)
        fresh = query(database.url, probe)
        client = psycopg.connect(database.url, autocommit=True)
        client.execute(change.format(client.info.dbname))
    with client, database.test():
        database.engine(metadata)
        assert query(database.url, probe) == fresh


def test_a_write_between_two_tests_does_not_reach_the_second(database):
    metadata = shop()
    with database.test():
        database.engine(metadata)
        client = psycopg.connect(database.url, autocommit=True)
    with client:
        client.execute("INSERT INTO line (k) VALUES ('late')")
    with database.test():
        database.engine(metadata)
        assert query(database.url, "SELECT k FROM line") == []


def test_a_reset_under_an_open_transaction_says_so_at_once(database):
    with database.test(), database.engine(shop()).connect() as connection:
        connection.exec_driver_sql("INSERT INTO line (k) VALUES ('uncommitted')")
        with pytest.raises(UsageError, match="^cannot reset the database: an open transaction"):
            database.reset()
        connection.commit()
        connection.exec_driver_sql("SELECT * FROM line")
        database.reset()
        assert query(database.url, "SELECT k FROM line") == []


def test_a_reset_waits_for_a_transaction_that_is_being_cut_off(strict_postgres):
    with strict_postgres.engine().connect() as connection:
        connection.exec_driver_sql("SELECT pg_current_xact_id()")
        (closing := threading.Timer(0.1, connection.invalidate)).start()
        try:
            strict_postgres.reset()
        finally:
            closing.join()
