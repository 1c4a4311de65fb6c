"""Asking PostgreSQL what a transaction has done, where a statement's text does not tell."""

from contextlib import closing, suppress
from typing import NamedTuple

import sqlalchemy as sa

from strictmocks.stores.sql.drivers import unbroken

# A transaction id would not do, since FOR UPDATE takes one too. The catalogs count, for DDL.
_QUERY = """
SELECT
  sum(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
    + pg_stat_get_xact_tuples_deleted(oid)),
  EXISTS (SELECT FROM pg_locks
    WHERE pid = pg_backend_pid() AND locktype <> 'virtualxid' AND mode <> 'AccessShareLock')
FROM pg_class WHERE relkind = 'r'
"""


class Footprint(NamedTuple):
    rows_written: int  # only a difference within one transaction means anything
    holds_locks: bool


def footprint(conn: sa.Connection) -> Footprint | None:
    """Asked on the driver's own cursor, so that no listener of the application's hears of it."""
    if conn.dialect.name == "postgresql":
        # In a failed transaction, it is for the application's statement to raise.
        with suppress(conn.dialect.loaded_dbapi.Error), closing(conn.connection.cursor()) as cursor:
            unbroken(cursor.execute, _QUERY)
            return Footprint(*cursor.fetchall()[0])
    return None
