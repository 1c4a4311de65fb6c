"""Asking PostgreSQL what a statement can do or has done, where its text does not tell."""

from contextlib import closing, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from strictmocks.stores.sql.drivers import unbroken

# A transaction id would not do, since FOR UPDATE takes one too. The counters include writes that a
# function has rolled back, but the table's lock goes with those. DDL keeps none on the catalogs.
_FOOTPRINT = """
WITH own AS (SELECT relation FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype <> 'virtualxid' AND mode <> 'AccessShareLock')
SELECT oid::bigint, rows, locked, oid < 16384 FROM (
  SELECT oid,
    pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
      + pg_stat_get_xact_tuples_deleted(oid) AS rows,
    oid IN (SELECT relation FROM own) AS locked
  FROM pg_class WHERE relkind = 'r'
  UNION ALL SELECT 0, 0, EXISTS (SELECT FROM own)  -- for the locks that are on no table
) AS tables WHERE rows > 0 OR locked
"""
# Only a volatile function may write. An application's may share its name with a built-in one.
_READ_ONLY_BUILT_INS = """
SELECT proname::text FROM pg_proc WHERE proname = ANY ('{%s}') GROUP BY proname
HAVING bool_and(provolatile <> 'v' AND pronamespace = 'pg_catalog'::regnamespace)
"""


class Footprint(NamedTuple):
    rows_written: dict[int, int]  # by table; only a difference within a transaction means anything
    kept: set[int]  # the tables whose writes may still stand
    holds_locks: bool

    def wrote_since(self, earlier: "Footprint") -> bool:
        return any(
            self.rows_written[table] != earlier.rows_written.get(table, 0) for table in self.kept
        )


def footprint(conn: sa.Connection) -> Footprint | None:
    if (tables := _ask(conn, _FOOTPRINT)) is None:
        return None
    return Footprint(
        rows_written={table: rows for table, rows, _, _ in tables},
        kept={table for table, _, locked, is_catalog in tables if locked or is_catalog},
        holds_locks=any(locked for _, _, locked, _ in tables),
    )


def read_only_built_ins(conn: sa.Connection, names: set[str]) -> set[str]:
    words = ",".join(name for name in names if name.isidentifier())
    return {name for (name,) in _ask(conn, _READ_ONLY_BUILT_INS % words) or ()}


def _ask(conn: sa.Connection, query: str) -> list[Any] | None:
    """On the driver's own cursor, so that no listener of the application's hears of it."""
    if conn.dialect.name == "postgresql":
        # In a failed transaction, it is for the application's statement to raise.
        with suppress(conn.dialect.loaded_dbapi.Error), closing(conn.connection.cursor()) as cursor:
            unbroken(cursor.execute, query)
            return list(cursor.fetchall())
    return None
