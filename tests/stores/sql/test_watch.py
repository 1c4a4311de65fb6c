import asyncio
from contextlib import suppress

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Session, aliased, with_loader_criteria

import strictmocks
from strictmocks import ContractViolated, assert_idempotent, assert_idempotent_async, faults, watch
from strictmocks.contract.errors import UsageError


class Base(DeclarativeBase):
    pass


class Inbox(Base):
    __tablename__ = "inbox"
    __table_args__ = (
        sa.UniqueConstraint("group", "key", name="claim"),
        sa.Index("folded", sa.text("lower(email)"), unique=True, postgresql_where="state IS NULL"),
        sa.Index("hashed", sa.text("md5(owner)"), unique=True),
    )
    id = sa.Column(sa.Integer, primary_key=True)
    group = sa.Column(sa.Text, default="g")
    key, tenant, state, owner, email = (sa.Column(sa.Text) for _ in range(5))


BLIND = sa.select(Inbox).filter_by(tenant="t1", key="m1")
ALIAS = aliased(Inbox)


@pytest.fixture
def engine(strict_postgres):
    engine = strict_postgres.engine(Base.metadata)
    run(engine, insert(Inbox).values(key="m1", email="A@x"))
    return engine


def run(engine, *statements):
    with Session(engine) as session, session.begin():
        return [session.execute(statement) for statement in statements]


def claim(engine, key="m1"):
    with suppress(IntegrityError), Session(engine) as session, session.begin():
        session.add(Inbox(key=key))


def keys(engine):
    with engine.connect() as connection:
        return connection.scalars(sa.select(Inbox.key).order_by(Inbox.id)).all()


def test_a_key_mismatch_shows_the_lookup_the_index_and_the_row(engine):
    with pytest.raises(ContractViolated) as caught, strictmocks.scope():
        run(engine, BLIND)
        claim(engine)
    for text in (
        "could never see the row that claim guards",
        "session.execute(statement)",
        "lookup: tenant='t1', key='m1'",
        'index:  unique on ("group", key)',
        "stored: id=1, group='g', key='m1', tenant=None",
    ):
        assert text in str(caught.value)


@pytest.mark.parametrize(
    "lookup",
    [
        sa.select(Inbox.__table__).where((Inbox.tenant == "t1") & (Inbox.key == "m1")),
        sa.select(BLIND.exists()),
        sa.select(sa.exists().where(Inbox.tenant == "t1", Inbox.key == "m1")),
        sa.select(sa.func.count()).where(Inbox.tenant == "t1", Inbox.key == "m1"),
        sa.select(ALIAS).filter_by(tenant="t1", key="m1").limit(1),
        BLIND.with_for_update(),
        sa.select(Inbox)
        .filter_by(key="m1")
        .options(with_loader_criteria(Inbox, Inbox.tenant == "t")),
    ],
    ids=["core", "subquery", "exists", "count", "alias", "for update", "loader criteria"],
)
def test_a_blind_lookup_is_seen_in_any_form(engine, lookup):
    with strictmocks.expect("key-mismatch"):
        run(engine, lookup)
        claim(engine)


@pytest.mark.parametrize("values", [{"key": "m1"}, [{"key": "m0"}, {"key": "m1"}]])
def test_on_conflict_do_nothing_hides_nothing(engine, values):
    with strictmocks.expect("key-mismatch"):
        run(engine, BLIND, insert(Inbox).values(values).on_conflict_do_nothing())


def test_a_partial_expression_index_is_followed(engine):
    lookup = sa.select(Inbox).filter_by(email="A@x", tenant="t1")
    again = insert(Inbox).values(email="A@x").on_conflict_do_nothing()
    with strictmocks.expect("key-mismatch"):
        run(engine, lookup, again)
    run(engine, sa.update(Inbox).values(state="gone"), lookup, again)


def test_a_cached_statement_is_judged_by_its_own_values(engine):
    run(engine, sa.select(Inbox).filter_by(tenant="t1", key="other"))
    claim(engine)
    with strictmocks.expect("key-mismatch"):
        run(engine, BLIND)
        claim(engine)


@pytest.mark.parametrize(
    "lookups",
    [
        [],
        [sa.select(Inbox).filter_by(key="m1", state="done")],
        [BLIND, sa.select(Inbox).filter_by(tenant=None, key="m1")],
        [BLIND, sa.text("SELECT 1 FROM inbox WHERE key = 'm1'")],
        [sa.select(Inbox).where(Inbox.key == "m1", (Inbox.tenant == "t") | Inbox.tenant.is_(None))],
        [sa.select(Inbox).filter_by(key="m1", id=7)],
    ],
    ids=["claim by insert", "state", "fallback", "fallback in text", "or null", "never null"],
)
def test_correct_code_raises_no_alarm(engine, lookups):
    with strictmocks.scope():
        run(engine, *lookups)
        claim(engine)
    assert keys(engine) == ["m1"]


def test_a_column_that_is_filled_later_and_a_true_race_raise_no_alarm(engine, strict_postgres):
    with strictmocks.scope():
        run(engine, sa.select(Inbox).filter_by(key="m1", owner="me"))
        claim(engine)
        run(engine, sa.update(Inbox).values(owner="me"))

        run(engine, sa.select(Inbox).filter_by(key="m2", tenant="t1"))
        rival = sa.create_engine(engine.url, poolclass=sa.NullPool)
        run(rival, insert(Inbox).values(key="m2", tenant="t1"))
        claim(engine, "m2")
    assert keys(engine) == ["m1", "m2"]


def add(connection, key):
    connection.execute(insert(Inbox).values(key=key))


def test_a_lost_transaction_is_reported_once(engine):
    watch(engine)
    with (
        pytest.raises(ContractViolated) as caught,
        strictmocks.scope(),
        engine.begin() as connection,
    ):
        with connection.begin_nested():
            add(connection, "m2")
        connection.execute(sa.text("UPDATE inbox SET state = 'x'"))
        with suppress(IntegrityError):
            add(connection, "m1")
    assert "A commit discarded inbox.insert, inbox.update\n" in str(caught.value)
    assert "times" not in str(caught.value)
    assert keys(engine) == ["m1"]


def test_no_alarm_when_no_write_is_lost(engine):
    with engine.begin() as connection:
        add(connection, "savepoint")
        with suppress(IntegrityError), connection.begin_nested():
            add(connection, "m1")
    with engine.begin() as connection:
        connection.execute(sa.delete(Inbox).filter_by(key="none"))
        with suppress(KeyError), connection.begin_nested():
            add(connection, "undone")
            raise KeyError
        with suppress(IntegrityError):
            add(connection, "m1")
    with engine.execution_options(isolation_level="AUTOCOMMIT").begin() as connection:
        add(connection, "autocommit")
        with suppress(IntegrityError):
            add(connection, "m1")
    with engine.begin() as connection:
        add(connection, "never sent")
        with suppress(sa.exc.DBAPIError):
            add(connection, object())
    assert keys(engine) == ["m1", "savepoint", "autocommit", "never sent"]


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
async def test_both_rules_hold_on_an_async_engine(engine, strict_postgres, driver):
    engine = strict_postgres.async_engine(Base.metadata, driver=driver)
    with pytest.raises(ContractViolated) as caught, strictmocks.scope():
        async with AsyncSession(engine) as session, session.begin():
            await session.execute(insert(Inbox).values(key="m2"))
            await session.scalar(BLIND)
            with suppress(IntegrityError):
                await session.execute(insert(Inbox).values(key="m1"))
    for text in "[key-mismatch]", "await session.scalar(BLIND)", "[lost-transaction]":
        assert text in str(caught.value)


def test_sqlite_has_key_mismatches_and_loses_no_transaction():
    metadata = sa.MetaData()
    table = sa.Table("t", metadata, sa.Column("k", sa.Text, unique=True), sa.Column("t", sa.Text))
    engine = watch(sa.create_engine("sqlite://"))
    metadata.create_all(engine)
    with strictmocks.expect("key-mismatch"), engine.begin() as connection:
        for _ in range(2):
            connection.execute(table.select().filter_by(k="a", t="t1"))
            with suppress(IntegrityError):
                connection.execute(table.insert(), {"k": "a"})
    engine.dispose()


def test_only_an_engine_can_be_watched():
    with pytest.raises(UsageError, match="Engine or AsyncEngine"):
        watch(Session())


def notify(connection, key, sent, *, safely):
    if safely:
        is_new = connection.scalar(
            insert(Inbox).values(key=key).on_conflict_do_nothing().returning(Inbox.id)
        )
    elif is_new := not connection.scalar(sa.select(Inbox.id).filter_by(key=key)):
        connection.execute(insert(Inbox).values(key=key).on_conflict_do_nothing())
    if is_new:
        sent.append(key)


def test_deliveries_overlap_on_a_watched_engine(engine, strict_postgres):
    sent = []

    def check(safely):
        def handle(key):
            with engine.begin() as connection:
                notify(connection, key, sent, safely=safely)

        reset = lambda: (strict_postgres.reset(), sent.clear())  # noqa: E731
        assert_idempotent(handle, ["a"], observe=lambda: sent, reset=reset)

    check(safely=True)
    with pytest.raises(AssertionError, match="second: inbox.select, inbox.insert"):
        check(safely=False)


async def test_deliveries_overlap_on_an_async_engine(strict_postgres):
    engine, sent = strict_postgres.async_engine(Base.metadata, driver="asyncpg"), []

    async def check(safely):
        async def handle(key):
            async with engine.begin() as connection:
                await connection.run_sync(notify, key, sent, safely=safely)

        reset = lambda: (strict_postgres.reset(), sent.clear())  # noqa: E731
        await assert_idempotent_async(handle, ["a"], observe=lambda: sent, reset=reset)

    await check(safely=True)
    with pytest.raises(AssertionError, match="Overlapping two deliveries"):
        await check(safely=False)


def test_faults_cut_a_real_connection_and_never_empty_a_database_unasked(engine, strict_postgres):
    def crash(**options):
        left = {}
        for fault in faults(**options):
            with fault, engine.begin() as connection:
                add(connection, "a")
            left[str(fault)] = keys(engine)
        return left

    with pytest.raises(UsageError, match="never empties"):
        crash()
    assert keys(engine) == ["m1", "a"]
    assert crash(reset=strict_postgres.reset) == {
        "no crash": ["a"],
        "crash before inbox.insert": [],
        "crash after inbox.insert": [],
        "crash before commit": [],
        "crash after commit": ["a"],
    }


def test_ddl_that_holds_a_select_runs(engine):
    with engine.begin() as connection:
        connection.execute(sa.DDL("CREATE VIEW seen AS SELECT key FROM inbox"))
        assert connection.scalar(sa.text("SELECT * FROM seen")) == "m1"


@pytest.mark.parametrize(
    "read",
    [
        "SELECT 'insert into inbox'",
        "SELECT 1 -- then delete from inbox",
        "SELECT /* update inbox set\nkey */ 1",
        "SELECT 1 FROM inbox FOR\n  UPDATE SKIP LOCKED",
    ],
)
def test_a_read_that_mentions_a_write_loses_nothing(engine, read):
    with strictmocks.scope(), engine.begin() as connection:
        assert connection.scalar(sa.text(read))
        with suppress(IntegrityError):
            add(connection, "m1")


async def test_an_async_handler_overlaps_on_a_sync_engine_and_never_blocks_the_loop(
    engine, strict_postgres
):
    sent = []

    async def check(safely):
        async def handle(key):
            with engine.begin() as connection:
                connection.exec_driver_sql("SET LOCAL lock_timeout = '2s'")  # in place of a hang
                try:
                    notify(connection, key, sent, safely=safely)
                except sa.exc.OperationalError:
                    pytest.fail("waited for a delivery that could not move")
                await asyncio.sleep(0)

        reset = lambda: (strict_postgres.reset(), sent.clear())  # noqa: E731
        await assert_idempotent_async(handle, ["a"], observe=lambda: sent, reset=reset)

    await check(safely=True)
    with pytest.raises(AssertionError, match="second: inbox.select, inbox.insert"):
        await check(safely=False)
