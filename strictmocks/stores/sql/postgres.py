"""Real PostgreSQL for one test after another: what the `strict_postgres` fixture gives."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, cast

import psycopg
import sqlalchemy as sa

from strictmocks.contract.effects import Database
from strictmocks.contract.errors import UsageError
from strictmocks.stores.sql.embedded import embedded_server
from strictmocks.stores.sql.scratch import Scratch, scratch_database
from strictmocks.stores.sql.watcher import watching_database
from strictmocks.stores.watching import watch

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

__tracebackhide__ = True

# DISCARD ALL, but for the prepared statements, which the driver keeps track of.
_FORGET_SESSION = (
    "CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ALL; UNLISTEN *; DISCARD TEMP;"
    " DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()"
)

Layout = list[tuple[sa.Table, int, int, int]]


class Postgres(Database):
    """A scratch database, in which commits are real.

    Tables stay from one test to the next only if that test asks for the very same ones, so no
    test can tell what ran before it.
    """

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._pooled = watch(sa.create_engine(scratch.url.set(drivername="postgresql+psycopg")))
        self._layout: Layout | None = []  # what the schema was built from, if that is known
        self._fingerprint = scratch.fingerprint()
        self._in_use = False

    def __repr__(self) -> str:
        return f"<Postgres {self._scratch.url}>"

    @property
    def url(self) -> str:
        """A `postgresql://` URL of the database, with its password."""
        self._prepare(())
        return self._scratch.url.render_as_string(hide_password=False)

    def engine(self, *metadata: sa.MetaData) -> sa.Engine:
        """A watched psycopg engine, with these tables created."""
        self._prepare(metadata)
        return self._pooled.execution_options()  # the same pool, but its own event listeners

    def async_engine(self, *metadata: sa.MetaData, driver: str = "psycopg") -> "AsyncEngine":
        """A watched async engine. It pools nothing, so it suits any loop and needs no dispose."""
        from sqlalchemy.ext.asyncio import create_async_engine

        self._prepare(metadata)
        url = self._scratch.url.set(drivername=f"postgresql+{driver}")
        return watch(create_async_engine(url, poolclass=sa.NullPool))

    def reset(self) -> None:
        """Delete every row and restart every sequence. The tables stay."""
        if self._scratch.has_uncommitted_writes():
            raise UsageError(
                "cannot reset the database: an open transaction has written to it."
                " Commit it or roll it back first."
            )
        self._scratch.delete_rows()

    @contextmanager
    def test(self) -> Iterator["Postgres"]:
        """Empty the database for one test, and afterwards cut off what that test left open."""
        self._in_use = False
        if not self._emptied():
            self._drop_everything()
        try:
            with watching_database(self._scratch.url.database):
                yield self
        finally:
            self._end_sessions()

    def close(self) -> None:
        self._pooled.dispose()

    def _prepare(self, metadata: tuple[sa.MetaData, ...]) -> None:
        layout = _layout(metadata)
        first_use, self._in_use = not self._in_use, True
        if layout == self._layout or not (layout or first_use):
            return
        if first_use and self._layout:
            self._drop_everything()
        self._layout = None
        with self._pooled.begin() as connection:
            for tables in metadata:
                for schema in {table.schema for table in tables.tables.values()}:
                    if schema:
                        connection.execute(sa.schema.CreateSchema(schema, if_not_exists=True))
                tables.create_all(connection)
        # Rows that the DDL itself inserted would be missing from the next test.
        if first_use and not self._scratch.has_rows():
            self._layout, self._fingerprint = layout, self._scratch.fingerprint()

    def _emptied(self) -> bool:
        """Empty the tables that the test before asked for, if it left them as they were."""
        if self._layout is not None and self._scratch.fingerprint() == self._fingerprint:
            with suppress(psycopg.DatabaseError):  # a rule or a policy may forbid it
                self._scratch.delete_rows()
                return True
        return False

    def _drop_everything(self) -> None:
        self._pooled.dispose()  # its prepared statements are for the old tables
        self._scratch.drop_everything()
        self._layout, self._fingerprint = [], self._scratch.fingerprint()

    def _end_sessions(self) -> None:
        pool = cast(sa.QueuePool, self._pooled.pool)
        if pool.checkedout() or pool.checkedin() > 1:
            self._pooled.dispose()
        elif pool.checkedin():
            with self._pooled.connect().execution_options(isolation_level="AUTOCOMMIT") as pooled:
                pooled.exec_driver_sql(_FORGET_SESSION)
        self._scratch.end_sessions()


@contextmanager
def open_postgres(server_url: str | None = None) -> Iterator[Postgres]:
    """Create a scratch database, on this server or else on an embedded one, and then drop it."""
    with ExitStack() as stack:
        server = _parse(server_url) if server_url else stack.enter_context(embedded_server())
        postgres = Postgres(stack.enter_context(scratch_database(server)))
        stack.callback(postgres.close)
        yield postgres


def _parse(server_url: str) -> sa.URL:
    try:
        url = sa.make_url(server_url.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        # The text may hold a password, so it is not repeated.
        raise UsageError("the server's URL must look like postgresql://user:password@host/database")
    return url.set(drivername="postgresql")


def _layout(metadata: tuple[sa.MetaData, ...]) -> Layout:
    for tables in metadata:
        if not isinstance(tables, sa.MetaData):
            raise UsageError(f"give a MetaData, such as Base.metadata, not {tables!r}")
    return [
        (table, len(table.columns), len(table.indexes), len(table.constraints))
        for tables in metadata
        for table in tables.tables.values()
    ]
