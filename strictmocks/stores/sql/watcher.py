"""The event listeners behind `watch`.

It relies on one private name: `_proxied`, the engine whose execution_options() made another.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from strictmocks.contract import effects, scopes
from strictmocks.contract.callsite import CallSite, call_site
from strictmocks.contract.effects import Effect
from strictmocks.contract.enforce import report
from strictmocks.contract.errors import UsageError
from strictmocks.stores.conditions import Row
from strictmocks.stores.indexes import Unique
from strictmocks.stores.rules import Lookup, LookupLog, lost_transaction, suspects
from strictmocks.stores.sql import drivers, models, routines, statements
from strictmocks.stores.sql.footprints import Footprint, footprint, read_only_built_ins

__tracebackhide__ = True

_PROBE = "strictmocks_probe"
_starting = threading.Lock()  # two threads may make an engine's first connections


@dataclass
class Progress:
    """One connection's transaction."""

    writes: list[str] = field(default_factory=list)
    savepoints: list[int] = field(default_factory=list)  # how many writes came before each
    failure: BaseException | None = None
    may_have_written: bool = False  # even with no `writes`, as through pg_notify
    holds_locks: bool = False
    footprint: Footprint | None = None  # from just before the latest opaque statement
    harmless: set[str] = field(default_factory=set)  # functions that the catalog says only read


def start_watching(engine: sa.Engine) -> None:
    """One Watcher serves an engine and all that its execution_options() makes."""
    while hasattr(engine, "_proxied"):
        engine = engine._proxied
    with _starting:
        owners = (getattr(listener, "__self__", None) for listener in engine.dispatch.commit)
        if not any(isinstance(owner, Watcher) for owner in owners):
            Watcher(engine).listen()


@contextmanager
def watching_database(name: str | None) -> Iterator[None]:
    """Watch every engine that connects to this database, whoever built it."""

    def connected(conn: sa.Connection) -> None:
        info = getattr(conn.connection.driver_connection, "info", None)  # psycopg's, 2 or 3
        if getattr(info, "dbname", conn.engine.url.database) == name:
            start_watching(conn.engine)

    sa.event.listen(sa.Engine, "engine_connect", connected)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "engine_connect", connected)


class Watcher:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._progress: WeakKeyDictionary[sa.Connection, Progress] = WeakKeyDictionary()
        self._logs: defaultdict[str, LookupLog] = defaultdict(LookupLog)
        self._test: object = None
        self._committing: dict[object, Effect] = {}

    def listen(self) -> None:
        for name in "before_cursor_execute", "after_cursor_execute", "handle_error", "commit":
            sa.event.listen(self._engine, name, getattr(self, name))
        for name in "begin", "savepoint", "rollback_savepoint", "release_savepoint":
            sa.event.listen(self._engine, name, getattr(self, name))
        dialect = self._engine.dialect
        if dialect.is_async:
            drivers.merge_awaits(dialect)
        # No event follows a commit.
        dialect.do_commit = partial(self._do_commit, dialect.do_commit)  # type: ignore[method-assign]

    def before_cursor_execute(
        self, conn: sa.Connection, cursor: Any, sql: str, values: Any, context: Any, many: bool
    ) -> None:
        if context is None or context.execution_options.get(_PROBE):
            return
        progress = self._progress_of(conn)
        if _calls_unknown_function(sql):
            names = routines.called_names(sql)
            progress.harmless = (progress.harmless - names) | read_only_built_ins(conn, names)
        sql = _without_calls_to(progress.harmless, sql)
        summary = statements.summarise(sql)
        if effects.observers and (summary.label or statements.takes_locks(sql)):
            effect = self._effect(conn, summary.label or "lock", summary.writes)
            if not conn.dialect.is_async and statements.takes_locks(sql):
                began = conn.get_transaction()
                effect = effect._replace(
                    holds_locks=lambda: bool(began and began.is_active and progress.holds_locks)
                )
            effects.before(effect)
        if statements.is_opaque(sql):
            progress.footprint = footprint(conn)
        if summary.label.endswith(".insert") and (log := self._log(summary.table)).recent:
            if insert := statements.inserted(context):
                self._probe(conn, log, *insert)
            log.recent.clear()

    def after_cursor_execute(
        self, conn: sa.Connection, cursor: Any, sql: str, values: Any, context: Any, many: bool
    ) -> None:
        progress = self._progress_of(conn)
        progress.failure = None  # after a failure, only a rollback succeeds
        if context is None or context.execution_options.get(_PROBE):
            return
        sql = _without_calls_to(progress.harmless, sql)
        summary = statements.summarise(sql)
        wrote, locked = summary.writes and cursor.rowcount != 0, statements.takes_locks(sql)
        if statements.is_opaque(sql):
            progress.may_have_written = True
            if progress.footprint and (now := footprint(conn)):
                wrote, locked = now.wrote_since(progress.footprint), now.holds_locks
        progress.holds_locks |= locked
        if summary.reads:
            self._looked_up(summary, context, cursor.rowcount)
        if wrote:
            progress.writes.append(summary.label)
            self._log(summary.table).updated |= summary.assigns
        if effects.observers and summary.label:
            effects.after(self._effect(conn, summary.label, summary.writes))

    def handle_error(self, context: sa.engine.ExceptionContext) -> None:
        error = context.original_exception
        # Only an error from the server fails the transaction, and only on PostgreSQL.
        refused = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if refused and context.connection is not None and context.dialect.name == "postgresql":
            progress = self._progress_of(context.connection)
            progress.failure = progress.failure or error

    def begin(self, conn: sa.Connection) -> None:
        self._progress[conn] = Progress()

    def savepoint(self, conn: sa.Connection, name: str) -> None:
        progress = self._progress_of(conn)
        progress.savepoints.append(len(progress.writes))

    def rollback_savepoint(self, conn: sa.Connection, name: str, context: None) -> None:
        progress = self._progress_of(conn)
        del progress.writes[progress.savepoints.pop() if progress.savepoints else 0 :]

    def release_savepoint(self, conn: sa.Connection, name: str, context: None) -> None:
        del self._progress_of(conn).savepoints[-1:]

    def commit(self, conn: sa.Connection) -> None:
        progress = self._progress_of(conn)
        if conn.invalidated or getattr(conn.connection.dbapi_connection, "autocommit", 0) is True:
            return
        if breach := lost_transaction(progress.writes, progress.failure):
            report(breach, self._site())
        if effects.observers:
            effect = self._effect(
                conn, "commit", bool(progress.writes) or progress.may_have_written
            )
            effects.before(effect)
            self._committing[conn.connection] = effect

    def _do_commit(self, commit: Any, connection: Any) -> None:
        effect = self._committing.pop(connection, None)
        commit(connection)
        if effect:
            effects.after(effect)

    def _progress_of(self, conn: sa.Connection) -> Progress:
        return self._progress.get(conn) or self._progress.setdefault(conn, Progress())

    def _log(self, table: str) -> LookupLog:
        """An engine outlives a test, and one test's lookups must not decide another's verdict."""
        if (test := scopes.running_test()) is not self._test:
            self._test = test
            self._logs.clear()
        return self._logs[table]

    def _site(self) -> CallSite:
        if not self._engine.dialect.is_async:
            return call_site()
        from greenlet import getcurrent

        # An async engine runs in a greenlet, whose frames do not lead back to the caller.
        parent = getcurrent().parent
        return call_site(parent and parent.gr_frame)

    def _effect(self, conn: sa.Connection, label: str, writes: bool) -> Effect:
        def outage(message: str) -> Exception:
            if conn.dialect.name != "sqlite":  # whose data may live in the connection
                conn.invalidate()
            return sa.exc.OperationalError(None, None, ConnectionError(message))

        return Effect(label, outage, writes, external=True)

    def _looked_up(self, summary: statements.Summary, context: Any, found: int) -> None:
        filters = statements.filters(context.compiled)
        # A lookup that cannot be read may be a fallback, so it counts as seeing every row.
        for table in summary.reads - {known.table for known in filters}:
            self._log(table).recent.append(Lookup({}, None))
        for table, terms, returns_rows in filters:
            values = context.compiled_parameters[0]
            where = {column: name and values[name] for column, name in terms.items()}
            site = None if returns_rows and found > 0 else self._site()
            self._log(table).recent.append(Lookup(where, site))

    def _probe(self, conn: sa.Connection, log: LookupLog, table: sa.Table, rows: list[Row]) -> None:
        """Ask for the guarded row before the insert, which ON CONFLICT would not reveal."""
        lookups = tuple(log.recent)  # another thread may add to it
        if not isinstance(table, sa.Table) or not any(lookup.site for lookup in lookups):
            return
        columns = {column.name: column for column in table.columns}
        for unique in _uniques(table):
            for row in rows:
                if not row.keys() >= set(unique.columns):
                    continue
                doubted = (name for lookup in lookups for name in suspects(lookup, unique, row))
                if any(name in columns and columns[name].nullable for name in doubted):
                    for stored in _guarded(conn, columns, unique, row):
                        log.conflict(table.name, unique, stored)


_known_uniques: WeakKeyDictionary[sa.Table, list[Unique]] = WeakKeyDictionary()


def _uniques(table: sa.Table) -> list[Unique]:
    if table not in _known_uniques:
        _known_uniques[table] = []
        for guard in models.guards(table):
            with suppress(UsageError):  # the database still enforces it
                _known_uniques[table].append(models.unique_of(table, guard))
    return _known_uniques[table]


def _guarded(
    conn: sa.Connection, columns: dict[str, sa.Column[Any]], unique: Unique, row: Row
) -> list[Row]:
    """The stored row, if any, that has the new row's key."""
    key = unique.key(dict.fromkeys(columns) | row)
    if key is None:
        return []
    query = sa.select(*columns.values())
    for name, functions in unique.terms:
        stored: Any = columns[name]
        new: Any = None if row[name] is None else sa.literal(row[name], stored.type)
        for function in functions if new is not None else ():
            stored, new = getattr(sa.func, function)(stored), getattr(sa.func, function)(new)
        query = query.where(stored == new)
    found = conn.execute(query, execution_options={_PROBE: True})
    candidates = [dict(zip(columns, values, strict=True)) for values in found]
    return [candidate for candidate in candidates if unique.key(candidate) == key]


def _calls_unknown_function(sql: str) -> bool:
    return statements.is_opaque(sql) and statements.summarise(sql).label.endswith(".call")


def _without_calls_to(harmless: set[str], sql: str) -> str:
    return routines.without_calls_to(harmless, sql) if _calls_unknown_function(sql) else sql
