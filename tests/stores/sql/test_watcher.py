"""What a watched engine tells the delivery checks, and what it reads for itself."""

import sys
from contextlib import suppress

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

import strictmocks
from strictmocks import faults, watch
from strictmocks.contract import effects, scopes
from strictmocks.contract.errors import UsageError

metadata = sa.MetaData()
inbox = sa.Table(
    "inbox",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("g", sa.Text, key="group"),
    *(sa.Column(name, sa.Text) for name in ("k", "tenant", "email")),
    sa.Column("owner", sa.Text, nullable=False, default="me"),
    sa.UniqueConstraint("group", "k"),
    sa.Index("folded", "owner", sa.text("lower(email)"), unique=True),
)
other = sa.Table("other", metadata, sa.Column("k", sa.Text), sa.Column("tenant", sa.Text))
ROW = {"group": "g", "k": "a"}
BLIND = inbox.select().filter_by(k="a", tenant="t")
CLAIM = insert(inbox).values(ROW).on_conflict_do_nothing()


@pytest.fixture
def connection():
    engine = watch(sa.create_engine("sqlite://"))
    metadata.create_all(engine)
    with engine.connect() as connection:
        connection.execute(inbox.insert().values(**ROW, email="A"))
        connection.commit()
        yield connection
    engine.dispose()


class Listener(effects.Observer):
    def __init__(self):
        self.heard = []

    def before(self, effect):
        assert effect.external
        self.heard.append(("before", effect.label, effect.writes))
        self.holds_locks = effect.holds_locks

    def after(self, effect):
        assert effect.external
        self.heard.append(("after", effect.label, effect.writes))


def test_a_check_hears_of_each_statement_once_and_of_no_probe(connection):
    watch(connection.engine)
    with effects.observing(listener := Listener()), strictmocks.expect("key-mismatch"):
        connection.execute(BLIND)
        connection.execute(CLAIM)
        connection.exec_driver_sql("SELECT 1")
        connection.commit()
        connection.execute(inbox.delete())
        connection.commit()
    calls = [
        ("inbox.select", False),
        ("inbox.insert", True),
        ("commit", False),
        ("inbox.delete", True),
        ("commit", True),
    ]
    assert listener.heard == [(when, *call) for call in calls for when in ("before", "after")]


def test_a_check_knows_for_how_long_a_statement_holds_its_locks(connection):
    with effects.observing(listener := Listener()):
        connection.execute(BLIND)
        assert listener.holds_locks is None
        connection.exec_driver_sql("SELECT 1 AS lock")
        assert listener.heard[-1] == ("before", "lock", False)
        assert listener.holds_locks() is True
        connection.rollback()
        connection.begin()
        assert listener.holds_locks() is False


def test_a_crash_keeps_a_database_that_lives_in_its_connection(connection):
    errors = []
    for fault in faults(reset=connection.rollback):
        with fault:
            connection.execute(BLIND)
        errors.append(fault.error)
        assert connection.scalar(sa.select(inbox.c.k)) == "a"
    assert isinstance(errors[1], sa.exc.OperationalError)
    assert repr(errors[1].orig) == (
        "ConnectionError('connection lost: faults() made a crash before inbox.select')"
    )


def by(**where):
    return inbox.select().filter_by(**where)


def claim(*rows):
    return insert(inbox).values(list(rows)).on_conflict_do_nothing()


@pytest.mark.parametrize(
    ("statements", "probes"),
    [
        ([CLAIM], 0),
        ([by(k="a"), CLAIM], 0),
        ([by(k="a", owner="you"), CLAIM], 0),
        ([by(k="b", tenant="t"), CLAIM], 0),
        ([other.select().filter_by(k="a", tenant="t"), CLAIM], 0),
        ([BLIND, claim({"group": "g", "k": "b"}), CLAIM], 0),
        ([BLIND, claim({"group": None, "k": "a"})], 0),
        ([BLIND, inbox.update().values(email=None)], 0),
        ([BLIND, sa.text("INSERT INTO inbox (k, owner) VALUES ('a', 'me')")], 0),
        ([BLIND, sa.table("inbox", sa.column("owner")).insert().values(owner="x"), CLAIM], 0),
        ([BLIND, claim({"group": "h", "k": "a"})], 1),
        ([BLIND, by(k="a", tenant=None), CLAIM], 1),
        ([BLIND, sa.text("SELECT 1 FROM other JOIN inbox"), CLAIM], 1),
        ([BLIND, CLAIM, sa.text("UPDATE inbox SET tenant = 't'"), inbox.update().values(k="a")], 1),
    ],
)
def test_it_reads_a_row_only_after_a_suspicious_lookup(connection, statements, probes):
    sent = []
    sa.event.listen(connection, "after_cursor_execute", lambda *event: sent.append(event[2]))
    with strictmocks.scope():
        for statement in statements:
            connection.execute(statement)
    assert len(sent) == len(statements) + probes


@pytest.mark.parametrize(
    "statements",
    [
        [BLIND, claim({"group": "g", "k": "b"}, ROW)],
        [BLIND, by(k="b", tenant=None), CLAIM],
        [by(owner="me", tenant="t"), claim({"email": "a"})],
        [BLIND, inbox.update().where(inbox.c.k == "b").values(tenant="t"), CLAIM],
        [sa.select(inbox.c.k.label("name")).filter_by(k="a", tenant="t"), CLAIM],
        [BLIND.where(inbox.c.id > 0, sa.func.length(inbox.c.k) == 1), CLAIM],
        [
            inbox.select().where(sa.and_(inbox.c.k == "a", inbox.c.tenant == "t").self_group()),
            CLAIM,
        ],
        [BLIND.where(inbox.c.email.is_not(None), inbox.c.owner == inbox.c.owner), CLAIM],
    ],
    ids=["rows", "near fallback", "expression", "idle update", "label", "more", "group", "others"],
)
def test_a_blind_lookup_is_reported(connection, statements):
    with strictmocks.expect("key-mismatch"):
        for statement in statements:
            connection.execute(statement)


def test_each_row_of_an_executemany_is_judged(connection):
    with strictmocks.expect("key-mismatch"):
        connection.execute(BLIND)
        connection.execute(insert(inbox).on_conflict_do_nothing(), [ROW, ROW | {"k": "b"}])


def test_one_tests_lookups_do_not_decide_anothers_verdict(connection):
    connection.execute(BLIND)
    with scopes.TestScope():
        assert connection.execute(CLAIM).rowcount == 0


def test_a_savepoint_takes_only_its_own_writes_with_it(strict_postgres):
    engine = strict_postgres.engine(metadata)
    with (
        pytest.raises(AssertionError, match=r"discarded inbox.insert, other.insert\n"),
        strictmocks.scope(),
        engine.begin() as connection,
    ):
        connection.execute(inbox.insert().values(ROW))
        with connection.begin_nested():
            connection.execute(other.insert().values(k="kept"))
            with suppress(KeyError), connection.begin_nested():
                connection.execute(other.delete())
                for _ in range(2):
                    with connection.begin_nested():
                        connection.execute(inbox.update().values(tenant="undone"))
                raise KeyError
        for sql in "SELECT 1 / 0", "SELECT 'only the first error is the cause'":
            with suppress(sa.exc.DBAPIError):
                connection.exec_driver_sql(sql)


def test_a_crash_cuts_a_real_connection(strict_postgres):
    engine, cut = strict_postgres.engine(metadata), []
    for fault in faults(reset=strict_postgres.reset):
        with engine.connect() as connection:
            with fault:
                connection.execute(BLIND)
            cut.append(connection.invalidated)
    assert cut == [False, True]


def test_watch_names_a_wrong_argument_and_a_missing_extra(monkeypatch):
    with pytest.raises(UsageError, match="^watch takes a SQLAlchemy Engine or AsyncEngine, not 1$"):
        watch(1)
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ImportError, match=r"^sqlalchemy .*strictmocks\[sql\]"):
        watch(1)


@pytest.mark.parametrize("column", [inbox.c.k, inbox.c.k.label("name")])
def test_a_lookup_that_found_another_row_was_not_blind(strict_postgres, column):
    with strictmocks.scope(), strict_postgres.engine(metadata).connect() as connection:
        connection.execute(inbox.insert().values(ROW))
        connection.execute(inbox.insert().values(group="other", k="a", tenant="t"))
        assert connection.scalar(sa.select(column).filter_by(k="a", tenant="t")) == "a"
        with pytest.raises(sa.exc.IntegrityError):
            connection.execute(inbox.insert().values(ROW))
