"""A database that we create, empty and drop. Nothing else on its server is ever written to."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.sql import SQL, Identifier

from strictmocks.contract.errors import UsageError

_OURS = "oid >= 16384"  # lower ids belong to what initdb made
_CATALOGS = (
    *("class", "namespace", "type", "enum", "proc", "constraint", "attrdef", "rewrite", "policy"),
    "largeobject_metadata",
)
_HERE = "(SELECT oid FROM pg_database WHERE datname = current_database())"
# Any DDL adds, removes or rewrites one of these rows.
_FINGERPRINT = "SELECT " + ", ".join(
    [
        *(f"(SELECT sum(xmin::text::int8) FROM pg_{name} WHERE {_OURS})" for name in _CATALOGS),
        "(SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid >= 16384)",
        f"(SELECT sum(oid::int8 * ascii(tgenabled::text)) FROM pg_trigger WHERE {_OURS})",
        f"(SELECT sum(xmin::text::int8) FROM pg_db_role_setting WHERE setdatabase = {_HERE})",
    ]
)
_OTHER_CLIENTS = f"""
FROM pg_stat_get_activity(NULL)
WHERE datid = {_HERE} AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""
_END_SESSIONS = f"""
SELECT pg_terminate_backend(pid, 5000) {_OTHER_CLIENTS}
  AND (state <> 'idle' OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
"""
_WRITERS = f"SELECT pid {_OTHER_CLIENTS} AND state <> 'active' AND backend_xid IS NOT NULL"
_OWN_RELATIONS = f"""
FROM pg_class WHERE {_OURS} AND relpersistence <> 't' AND oid NOT IN
  (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
"""
_WRITTEN = f"""
SELECT oid, oid::regclass::text {_OWN_RELATIONS}
  AND CASE relkind WHEN 'r' THEN pg_relation_size(oid) > 0 END
"""
_TRIGGERS = """
SELECT tgrelid::regclass::text, quote_ident(tgname), tgenabled = 'A' FROM pg_trigger
WHERE tgrelid = ANY(%s::oid[]) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
"""
_RESTART = f"""
SELECT setval(seqrelid, seqstart, false) FROM pg_sequence
WHERE seqrelid = ANY(ARRAY(SELECT oid {_OWN_RELATIONS} AND relkind = 'S'))
"""
_SCHEMAS = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"
_AS_NEW = """
CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC;
SELECT lo_unlink(oid) FROM pg_largeobject_metadata; ALTER DATABASE {} RESET ALL
"""


class Scratch:
    def __init__(self, url: sa.URL, connection: psycopg.Connection[Any]) -> None:
        self.url = url
        self._connection = connection
        [(self._name,)] = self._rows("SELECT current_database()")
        # A pooler or a service file can send a connection elsewhere.
        if self._name != url.database:
            raise UsageError(
                f"asked for the scratch database {url.database}, and reached {self._name}"
            )
        connection.execute("SET lock_timeout = '10s'; SET row_security = off")

    def fingerprint(self) -> object:
        """Equal for as long as the schema is unchanged."""
        return self._rows(_FINGERPRINT)

    def end_sessions(self) -> None:
        """Cut off whoever has a transaction or a lock here, which would reach the next test."""
        self._connection.execute(_END_SESSIONS)

    def has_uncommitted_writes(self) -> bool:
        """Waits up to a second, since the server ends a closed connection's work a little late."""
        for _ in range(200):  # counted, since the test may have frozen the clock
            if not self._rows(_WRITERS):
                return False
            time.sleep(0.005)
        return True

    def has_rows(self) -> bool:
        return bool(self._rows(_WRITTEN))

    def delete_rows(self) -> None:
        """Empty the tables that have been written to, and restart the sequences."""
        self._connection.execute(_RESTART)
        if tables := dict(self._rows(_WRITTEN)):
            # In one statement, foreign keys are checked only when every table is empty.
            deletes = (f"d{oid} AS (DELETE FROM ONLY {name})" for oid, name in tables.items())
            triggers = self._connection.execute(_TRIGGERS, [list(tables)]).fetchall()
            script = [
                "SET CONSTRAINTS ALL IMMEDIATE",
                *(f"ALTER TABLE {table} DISABLE TRIGGER {name}" for table, name, _ in triggers),
                f"WITH {', '.join(deletes)} SELECT",
                *(
                    f"ALTER TABLE {table} ENABLE {'ALWAYS ' * always}TRIGGER {name}"
                    for table, name, always in triggers
                ),
            ]
            self._connection.execute("; ".join(script), prepare=False)

    def drop_everything(self) -> None:
        for (name,) in self._rows(_SCHEMAS):
            self._connection.execute(SQL("DROP SCHEMA {} CASCADE").format(Identifier(name)))
        self._connection.execute(SQL(_AS_NEW).format(Identifier(self._name)))

    def _rows(self, query: str) -> list[Any]:
        return self._connection.execute(query).fetchall()


@contextmanager
def scratch_database(server: sa.URL) -> Iterator[Scratch]:
    name = f"strictmocks_{uuid.uuid4().hex}"
    # Either of these in the query would override the database in the path.
    url = server.set(database=name).difference_update_query(["dbname", "database"])
    with _connect(server) as connection:
        connection.execute(SQL("CREATE DATABASE {} TEMPLATE template0").format(Identifier(name)))
    try:
        with _connect(url) as connection:
            yield Scratch(url, connection)
    finally:
        with _connect(server) as connection:
            connection.execute(SQL("DROP DATABASE {} WITH (FORCE)").format(Identifier(name)))


def _connect(url: sa.URL) -> psycopg.Connection[Any]:
    url = url.set(drivername="postgresql+psycopg")
    _, arguments = url.get_dialect()().create_connect_args(url)
    return psycopg.connect(**{"connect_timeout": 10, **arguments}, autocommit=True)
