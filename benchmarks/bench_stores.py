"""One test's worth of work on a Store and on strict_postgres, against what teams use instead.

The work is a reset, 20 inserts, 20 lookups by the unique key and one violation.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from unittest.mock import MagicMock

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Session

from benchmarks.timing import Figure, duration, race, speedup
from strictmocks import Store, UniqueViolation, scope
from strictmocks.stores.sql.embedded import embedded_server
from strictmocks.stores.sql.postgres import open_postgres

COLUMNS = ["consumer", "key", "tenant", "state"]
DDL = "CREATE TABLE inbox (consumer, key, tenant, state, UNIQUE (consumer, key))"
INSERT = "INSERT INTO inbox (consumer, key, tenant) VALUES (?, ?, ?)"
SELECT = "SELECT * FROM inbox WHERE consumer = ? AND key = ?"


def keys(count: int) -> list[str]:
    return [f"m{number}" for number in range(count)]


def new_inbox(store: Store):
    return store.table("inbox", COLUMNS, unique=[("consumer", "key")])


def on_store(inbox, messages: list[str]) -> None:
    for key in messages:
        inbox.insert(consumer="usage", key=key, tenant="t1")
    for key in messages:
        assert inbox.get(consumer="usage", key=key)
    with suppress(UniqueViolation):
        inbox.insert(consumer="usage", key="m0", tenant="t1")


def on_sqlite(database: sqlite3.Connection, messages: list[str]) -> None:
    for key in messages:
        database.execute(INSERT, ("usage", key, "t1"))
    for key in messages:
        assert database.execute(SELECT, ("usage", key)).fetchone()
    with suppress(sqlite3.IntegrityError):
        database.execute(INSERT, ("usage", "m0", "t1"))
    database.commit()


def on_new_sqlite(messages: list[str]) -> None:
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(DDL)
        on_sqlite(database, messages)


def on_mock(messages: list[str]) -> None:
    session = MagicMock()
    for key in messages:
        session.add({"consumer": "usage", "key": key, "tenant": "t1"})
    for key in messages:
        assert session.query("inbox").filter_by(consumer="usage", key=key).first()
    session.flush.side_effect = UniqueViolation("duplicate")
    with suppress(UniqueViolation):
        session.flush()


def in_memory(count: int) -> Iterator[Figure]:
    messages, stated = keys(count), count == 20
    inbox, database = new_inbox(Store()), sqlite3.connect(":memory:")
    database.execute(DDL)
    new = race(
        {
            "store": lambda: on_store(new_inbox(Store()), messages),
            "sqlite": partial(on_new_sqlite, messages),
        },
        rounds=1000,
    )
    kept = race(
        {
            "store": lambda: (inbox.reset(), on_store(inbox, messages)),
            "sqlite": lambda: (
                database.execute("DELETE FROM inbox"),
                on_sqlite(database, messages),
            ),
        },
        rounds=1000,
    )
    database.close()
    mock = race(
        {
            "store": lambda: on_store(new_inbox(Store()), messages),
            "mock": partial(on_mock, messages),
        },
        rounds=100,
    )
    for name, ours, theirs, target in [
        ("a MagicMock session", mock["store"], mock["mock"], 10),
        ("sqlite3, both new for each test", new["store"], new["sqlite"], 2),
        ("sqlite3, both kept and emptied", kept["store"], kept["sqlite"], 2),
    ]:
        label = f"Store against {name}, {count} rows"
        yield speedup(label, ours, theirs, at_least=target if stated else None)


def scaling() -> Iterator[Figure]:
    def operations(rows: int) -> dict[str, Callable[[], None]]:
        store = Store()
        inbox = new_inbox(store)
        for key in keys(rows):
            inbox.insert(consumer="usage", key=key)
        spread = keys(rows)[:: rows // 100]

        def look_up() -> None:
            for key in spread:
                assert (
                    inbox.get(consumer="usage", key=key) == inbox.find(consumer="usage", key=key)[0]
                )

        def begin() -> None:
            for _ in range(100):
                with store.transaction():
                    pass

        return {"Lookups by a unique key": look_up, "Starting a transaction": begin}

    small, large = operations(100), operations(100_000)
    for name in small:
        seconds = race({"small": small[name], "large": large[name]}, rounds=100)
        detail = f"{duration(seconds['large'])} against {duration(seconds['small'])} for 100 calls"
        ratio = seconds["large"] / seconds["small"]
        yield Figure(f"{name}: cost at 100,000 rows over 100", ratio, at_most=1.2, detail=detail)


def application(tables: int) -> tuple[sa.MetaData, type]:
    class Base(DeclarativeBase):
        pass

    class Inbox(Base):
        __tablename__ = "inbox"
        __table_args__ = (sa.UniqueConstraint("consumer", "key"),)
        id = sa.Column(sa.Integer, primary_key=True)
        consumer, key, tenant, state = (sa.Column(sa.Text) for _ in COLUMNS)

    for number in range(tables - 1):
        sa.Table(
            f"table_{number}",
            Base.metadata,
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("parent", sa.ForeignKey(f"table_{number // 2}.id")),
            sa.Column("name", sa.Text, unique=True),
        )
    return Base.metadata, Inbox


def on_postgres(engine: sa.Engine, model: type) -> None:
    with Session(engine) as session:
        for key in keys(20):
            session.add(model(consumer="usage", key=key, tenant="t1"))
            session.flush()
        session.commit()
        for key in keys(20):
            assert session.scalar(sa.select(model).filter_by(consumer="usage", key=key))
        session.add(model(consumer="usage", key="m0"))
        with suppress(sa.exc.IntegrityError):
            session.flush()


def postgres(server: str, tables: int) -> Figure:
    metadata, model = application(tables)
    truncate = sa.text(f"TRUNCATE {', '.join(metadata.tables)} RESTART IDENTITY")
    with open_postgres(server) as ours, open_postgres(server) as theirs:
        plain = sa.create_engine(theirs.url.replace("postgresql:", "postgresql+psycopg:"))
        metadata.create_all(plain)

        def strict() -> None:
            with scope(), ours.test():
                on_postgres(ours.engine(metadata), model)

        def truncating() -> None:
            on_postgres(plain, model)
            with plain.begin() as connection:
                connection.execute(truncate)

        seconds = race({"strict": strict, "truncate": truncating}, rounds=40)
        plain.dispose()
    return speedup(
        f"strict_postgres against TRUNCATE, per test, {tables} tables",
        seconds["strict"],
        seconds["truncate"],
        at_least=2 if tables == 40 else None,
    )


def measure() -> Iterator[Figure]:
    for count in 20, 200:
        yield from in_memory(count)
    yield from scaling()
    with embedded_server() as server:
        for tables in 4, 40:
            yield postgres(str(server), tables)
