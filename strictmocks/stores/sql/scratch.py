"""A database that we create, empty and drop. Nothing else on its server is ever written to."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.sql import SQL, Identifier

from strictmocks.contract.errors import UsageError

_OURS = "oid >= 16384"  # lower ids belong to what initdb made
_CATALOGS = "class", "namespace", "type", "proc", "constraint", "attrdef", "rewrite", "policy"
# Any DDL adds, removes or rewrites one of these rows.
_FINGERPRINT = "SELECT " + ", ".join(
    [
        *(f"(SELECT sum(xmin::text::int8) FROM pg_{name} WHERE {_OURS})" for name in _CATALOGS),
        "(SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid >= 16384)",
        f"(SELECT sum(oid::int8 * ascii(tgenabled::text)) FROM pg_trigger WHERE {_OURS})",
    ]
)
_END_TRANSACTIONS = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_get_activity(NULL)
WHERE datid = %s AND pid <> pg_backend_pid() AND backend_type = 'client backend'
  AND state <> 'idle'
"""
_USED = f"""
SELECT relkind = 'S', oid::regclass::text, oid FROM pg_class
WHERE {_OURS} AND relkind IN ('r', 'S') AND relpersistence <> 't'
  AND CASE relkind WHEN 'r' THEN pg_relation_size(oid) > 0
                   WHEN 'S' THEN pg_sequence_last_value(oid) IS NOT NULL END
  AND oid NOT IN (SELECT objid FROM pg_depend
                  WHERE classid = 'pg_class'::regclass AND deptype = 'e')
"""
_TRIGGERS = """
SELECT tgrelid::regclass::text, quote_ident(tgname), tgenabled = 'A' FROM pg_trigger
WHERE tgrelid = ANY(%s::oid[]) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
"""
_RESTART = "SELECT setval(seqrelid, seqstart, false) FROM pg_sequence WHERE seqrelid IN ({})"


class Scratch:
    def __init__(self, url: sa.URL, connection: psycopg.Connection[Any]) -> None:
        self.url = url
        self._connection = connection
        self._connection.execute("SET lock_timeout = '10s'; SET row_security = off")
        name, self._oid = self._one(
            "SELECT datname, oid FROM pg_database WHERE datname = current_database()"
        )
        # A pooler or a service file can send a connection elsewhere.
        if name != url.database:
            raise UsageError(f"asked for the scratch database {url.database}, and reached {name}")

    def fingerprint(self) -> tuple[object, ...]:
        """Equal for as long as the schema is unchanged."""
        return self._one(_FINGERPRINT)

    def end_transactions(self) -> None:
        """Cut off whoever has one open here, since its locks would block and its writes return."""
        self._connection.execute(_END_TRANSACTIONS, [self._oid])

    def has_rows(self) -> bool:
        return bool(self._connection.execute(_USED).fetchall())

    def delete_rows(self) -> None:
        """Empty the tables that have been written to, and restart the sequences that were used."""
        used = self._connection.execute(_USED).fetchall()
        tables = {oid: name for is_sequence, name, oid in used if not is_sequence}
        sequences = [str(oid) for is_sequence, _, oid in used if is_sequence]
        script = [_RESTART.format(", ".join(sequences))] if sequences else []
        if tables:
            # In one statement, foreign keys are checked only when every table is empty.
            deletes = (f"d{oid} AS (DELETE FROM ONLY {name})" for oid, name in tables.items())
            triggers = self._connection.execute(_TRIGGERS, [list(tables)]).fetchall()
            script += [
                "SET CONSTRAINTS ALL IMMEDIATE",
                *(f"ALTER TABLE {table} DISABLE TRIGGER {name}" for table, name, _ in triggers),
                f"WITH {', '.join(deletes)} SELECT",
                *(
                    f"ALTER TABLE {table} ENABLE {'ALWAYS ' * always}TRIGGER {name}"
                    for table, name, always in triggers
                ),
            ]
        if script:
            self._connection.execute("; ".join(script), prepare=False)

    def drop_schemas(self) -> None:
        schemas = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"
        for (name,) in self._connection.execute(schemas).fetchall():
            self._connection.execute(SQL("DROP SCHEMA {} CASCADE").format(Identifier(name)))
        self._connection.execute("CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC")

    def _one(self, query: str) -> tuple[Any, ...]:
        [row] = self._connection.execute(query).fetchall()
        return tuple(row)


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
