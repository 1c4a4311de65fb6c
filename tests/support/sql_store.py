"""A Store's interface over real PostgreSQL, so that one test can run on both."""

import itertools
import threading
from contextlib import contextmanager

import psycopg

from strictmocks import Unique


class SqlStore:
    def __init__(self, url, *, lock_timeout="10s", actor=threading.current_thread):
        self._url, self._lock_timeout, self._actor = url, lock_timeout, actor
        self._connections = {}
        self._savepoints = itertools.count()

    def execute(self, sql, values=()):
        if self._actor() not in self._connections:
            connection = self._connections[self._actor()] = psycopg.connect(
                self._url, autocommit=True, row_factory=psycopg.rows.dict_row
            )
            connection.execute(f"SET lock_timeout = '{self._lock_timeout}'")
            connection.execute("SET deadlock_timeout = '100ms'")
        return self._connections[self._actor()].execute(sql, list(values) or None)

    def close(self):
        for connection in self._connections.values():
            connection.close()

    def table(self, name, columns, *, unique=(), not_null=(), serial=None):
        def definition(column):
            kind = {serial: "serial", "at": "timestamptz", "n": "int"}.get(column, "text")
            return f"{column} {kind}" + " NOT NULL" * (column in not_null)

        self.execute(f"CREATE TABLE {name} ({', '.join(map(definition, columns))})")
        for index in map(Unique.of, unique):
            nulls = "" if index.nulls_distinct else "NULLS NOT DISTINCT"
            if index.where or index.columns != list(index.parts):
                self.execute(
                    f"CREATE UNIQUE INDEX {index.name} ON {name} {index} {nulls}{_partial(index)}"
                )
            else:  # PostgreSQL chooses the name
                self.execute(f"ALTER TABLE {name} ADD UNIQUE {nulls} {index}")
        return SqlTable(self, name)

    @contextmanager
    def transaction(self):
        self.execute("")
        status = self._connections[self._actor()].info.transaction_status
        name = f"s{next(self._savepoints)}"
        begin, commit, rollback = (
            ("BEGIN", "COMMIT", "ROLLBACK")
            if status == psycopg.pq.TransactionStatus.IDLE
            else (f"SAVEPOINT {name}", f"RELEASE {name}", f"ROLLBACK TO {name}; RELEASE {name}")
        )
        self.execute(begin)
        try:
            yield
        except BaseException:
            self.execute(rollback)
            raise
        self.execute(commit)


class SqlTable:
    def __init__(self, store, name):
        self._execute, self.name = store.execute, name

    def insert(self, **values):
        return self._execute(f"{self._insert(values)} RETURNING *", values.values()).fetchone()

    def upsert(self, values, *, on, update=None):
        changes, target = values if update is None else update, Unique.of(on)
        action = f"UPDATE SET {_assignments(changes)}" if changes else "NOTHING"
        sql = f"{self._insert(values)} ON CONFLICT {target}{_partial(target)} DO {action}"
        return self._execute(f"{sql} RETURNING *", [*values.values(), *changes.values()]).fetchone()

    def find(self, **where):
        return self._where(f"SELECT * FROM {self.name}", where).fetchall()

    def get(self, **where):
        return next(iter(self.find(**where)), None)

    def lock(self, **where):
        return self._where(f"SELECT * FROM {self.name}", where, then="FOR UPDATE").fetchall()

    def update(self, where, **changes):
        sql = f"UPDATE {self.name} SET {_assignments(changes)}"
        return self._where(sql, where, changes.values()).rowcount

    def delete(self, **where):
        return self._where(f"DELETE FROM {self.name}", where).rowcount

    def _insert(self, values):
        marks = ", ".join(["%s"] * len(values))
        return f"INSERT INTO {self.name} ({', '.join(values)}) VALUES ({marks})"

    def _where(self, sql, where, values=(), then=""):
        terms = [f"{name} {'IS NULL' if where[name] is None else '= %s'}" for name in where]
        wanted = [value for value in where.values() if value is not None]
        condition = " AND ".join(terms) or "true"
        return self._execute(f"{sql} WHERE {condition} {then}", [*values, *wanted])


def _assignments(changes):
    return ", ".join(f"{column} = %s" for column in changes)


def _partial(index):
    return f" WHERE {index.where}" if index.where else ""
