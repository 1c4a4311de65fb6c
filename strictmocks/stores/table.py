"""A table's statements."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from strictmocks.contract import effects
from strictmocks.contract.callsite import call_site
from strictmocks.contract.effects import Effect, observers
from strictmocks.contract.errors import UsageError
from strictmocks.stores.columns import Columns
from strictmocks.stores.conditions import Row, Where, matches, show
from strictmocks.stores.errors import InvalidConflictTarget, UniqueViolation
from strictmocks.stores.indexes import Unique, UniqueSpec
from strictmocks.stores.rows import Index, Rows
from strictmocks.stores.rules import Lookup, LookupLog
from strictmocks.stores.transactions import Transaction, Transactions

__tracebackhide__ = True

T = TypeVar("T")

_ROWS_SHOWN = 10


class Snapshot(NamedTuple):
    table: str
    rows: dict[int, Row]
    last_serials: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{self.table}: {show(row)}" for row in list(self.rows.values())[-_ROWS_SHOWN:]]
        if len(self.rows) > _ROWS_SHOWN:
            lines.insert(0, f"{self.table}: {len(self.rows) - _ROWS_SHOWN} older rows, then")
        return "\n".join(lines) or f"{self.table}: empty"


class Table:
    """Made by `Store.table`. Rows go in and come out as copies.

    In a lookup, None means IS NULL, and a function tests the value: `attempts=lambda n: n < 3`.
    """

    def __init__(
        self,
        columns: Columns,
        uniques: Sequence[Unique],
        transactions: Transactions,
        raises: Callable[[UniqueViolation], Exception] | None,
    ) -> None:
        for unique in uniques:
            columns.require(unique.reads)
        self.name = columns.table
        self._columns = columns
        self._rows = Rows(uniques, self._violation)
        self._transactions = transactions
        self._raises = raises
        self._lookups = LookupLog()
        self._lock, self._open = transactions.lock, transactions.open
        self._recent = self._lookups.recent

    def __repr__(self) -> str:
        return f"<Table {self.name} ({', '.join(self.columns)})>"

    @property
    def columns(self) -> list[str]:
        return list(self._columns.blank)

    def insert(self, /, **values: object) -> Row:
        """Add a row, and return it with its defaults. Raises UniqueViolation."""
        # Here and in `get`, the common case goes straight to the rows: with no transaction open and
        # no check running there is nothing to undo or to tell. `with` would cost a tenth more.
        self._lock.acquire()
        try:
            if not (observers or self._open):
                columns = self._columns
                try:
                    self._rows.append_alone(row := columns.new_row(values))
                finally:
                    self._recent.clear()
                return columns.copy(row)
        finally:
            self._lock.release()
        return self._insert_in_turn(values)

    def get(self, /, **where: object) -> Row | None:
        """The one matching row, or None. Several are an error."""
        self._lock.acquire()
        try:
            if not (observers or self._open or self._recent):
                for width, pick, entries in self._rows.shortcuts:
                    if len(where) == width:
                        try:
                            return self._columns.copy(self._rows.latest[entries[pick(where)]])
                        except (KeyError, TypeError):
                            pass
        finally:
            self._lock.release()
        rows = self._select("get", where)
        if len(rows) > 1:
            raise UsageError(f"{self.name}.get({show(where)}) matches {len(rows)} rows: use find")
        return rows[0] if rows else None

    def find(self, /, **where: object) -> list[Row]:
        """The matching rows, oldest first."""
        return self._select("find", where)

    def lock(self, /, **where: object) -> list[Row]:
        """SELECT FOR UPDATE: the matching rows, locked until the transaction ends."""
        locked = self._locker(where)
        rows = self._run("lock", lambda writer: [row for _, row in locked(writer)], writes=False)
        return self._looked_up(where, rows)

    def update(self, where: Where, /, **changes: object) -> int:
        """Change the matching rows, and count them. A function gets the row, and gives a value."""
        if not changes:
            raise UsageError('give the new values as keywords: update({"key": "m1"}, state="done")')
        locked = self._locker(where)

        def statement(writer: Transaction) -> int:
            self._columns.require(changes)
            return len([self._change(writer, *found, changes) for found in locked(writer)])

        return self._run("update", statement)

    def delete(self, /, **where: object) -> int:
        """Remove the matching rows, and count them."""
        locked = self._locker(where)

        def statement(writer: Transaction) -> int:
            row_ids = [row_id for row_id, _ in locked(writer)]
            for row_id in row_ids:
                self._rows.write(writer, row_id, None)
            return len(row_ids)

        return self._run("delete", statement)

    def upsert(
        self, values: Where, /, *, on: UniqueSpec, update: Where | None = None
    ) -> Row | None:
        """INSERT ON CONFLICT: add a row, or else update the one that has its key in `on`.

        That row takes `update`, or by default `values`. `update={}` is DO NOTHING, which leaves
        the row alone and returns None.
        """
        changes = values if update is None else update
        new_row = cache(lambda: self._columns.new_row(dict(values)))

        def statement(writer: Transaction) -> Row | None:
            self._columns.require(changes)
            arbiters = self._arbiters(Unique.of(on))
            conflict = self._rows.conflict(writer, new_row(), arbiters)
            if conflict is None:
                self._rows.append(writer, new_row())
                return new_row()
            unique, row_id = conflict
            stored = self._rows.latest[row_id]
            row = self._change(writer, row_id, stored, changes) if changes else None
            self._lookups.conflict(self.name, unique, stored)
            return row

        try:
            row = self._run("upsert", statement)
        finally:
            self._recent.clear()
        return row and self._columns.copy(row)

    def reset(self) -> None:
        """Remove every row, and restart the serial column."""
        self.restore(Snapshot(self.name, {}, {}))

    def snapshot(self) -> Snapshot:
        """The committed rows, for `restore`."""
        with self._lock:
            serials = dict(self._columns.last_serials)
            return Snapshot(self.name, self._rows.select(None, {}), serials)

    def restore(self, snapshot: Snapshot) -> None:
        with self._lock:
            if self._rows.held:
                raise UsageError(f"cannot reset {self.name}: an open transaction has written to it")
            self._rows.clear()
            self._recent.clear()
            self._columns.last_serials = dict(snapshot.last_serials)
            for row_id, row in snapshot.rows.items():
                self._rows.place(row_id, row)

    def _run(self, verb: str, statement: Callable[[Transaction], T], *, writes: bool = True) -> T:
        effects.fakes.add(self)
        effect = Effect(f"{self.name}.{verb}", ConnectionError, writes)
        return self._transactions.run(effect, statement)

    def _insert_in_turn(self, values: Row) -> Row:
        new_row = cache(lambda: self._columns.new_row(values))  # one serial, though it waits
        try:
            self._run("insert", lambda writer: self._rows.append(writer, new_row()))
        finally:
            self._recent.clear()
        return self._columns.copy(new_row())

    def _select(self, verb: str, where: Where) -> list[Row]:
        def statement(reader: Transaction | None) -> list[Row]:
            self._columns.require_lookup(where)
            return list(self._rows.select(reader, where).values())

        with self._lock:
            if not (observers or self._open):
                return self._looked_up(where, statement(None))
        return self._looked_up(where, self._run(verb, statement, writes=False))

    def _looked_up(self, where: Where, rows: list[Row]) -> list[Row]:
        if not rows or self._recent:
            terms = {column: value for column, value in where.items() if not callable(value)}
            self._recent.append(Lookup(terms, None if rows else call_site()))
        return [self._columns.copy(row) for row in rows]

    def _locker(self, where: Where) -> Callable[[Transaction], Iterator[tuple[int, Row]]]:
        """Locks the matching rows. After a wait it checks the same rows again, and no new ones."""
        if not isinstance(where, Mapping):
            raise UsageError(f'say which rows with a mapping, as in {{"key": "m1"}}, not {where!r}')
        select = cache(lambda writer: self._rows.select(writer, where))

        def locked(writer: Transaction) -> Iterator[tuple[int, Row]]:
            self._columns.require_lookup(where)
            for row_id in select(writer):
                row = self._rows.lock(writer, row_id)
                if row is not None and matches(row, where):
                    yield row_id, row

        return locked

    def _change(self, writer: Transaction, row_id: int, row: Row, changes: Where) -> Row:
        changed = self._columns.changed_row(row, changes)
        self._rows.write(writer, row_id, changed)
        self._lookups.updated.update(column for column in changes if changed[column] is not None)
        return changed

    def _arbiters(self, target: Unique) -> list[Index]:
        self._columns.require(target.reads)
        if found := [index for index in self._rows.indexes if index.unique.arbitrates(target)]:
            return found
        raise InvalidConflictTarget(
            "there is no unique or exclusion constraint matching the ON CONFLICT specification"
            f" {target} on {self.name}. A partial index needs its predicate:"
            " on=Unique(..., where=...)"
        )

    def _violation(self, unique: Unique, row: Row, stored: Row) -> Exception:
        if self._recent:
            self._lookups.conflict(self.name, unique, stored)
        name = unique.name_in(self.name)
        values = ", ".join(["null" if part is None else str(part) for part in unique.values(row)])
        violation = UniqueViolation(
            f'duplicate key value violates unique constraint "{name}"\n'
            f"DETAIL:  Key {unique}=({values}) already exists.",
            name,
        )
        if self._raises is None:
            return violation
        error = self._raises(violation)
        error.__cause__ = violation
        return error
