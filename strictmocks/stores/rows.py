"""One table's rows, hash indexes and locks. Every caller holds the Store's lock.

`latest` has the newest version of each row, committed or not. A row that an open transaction has
written is in `held`, with the version that everyone else still sees. No version is ever changed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from strictmocks.contract.errors import UsageError
from strictmocks.stores.conditions import Row, Where, matches
from strictmocks.stores.indexes import Unique
from strictmocks.stores.transactions import Blocked, Transaction


class Hold(NamedTuple):
    holder: Transaction
    row_id: int
    committed: Row | None


class Index:
    def __init__(self, unique: Unique) -> None:
        self.unique = unique
        self.key = unique.key
        self.entries: dict[Any, int] = {}
        self.held: dict[Any, Hold] = {}  # keys that an open transaction has taken or given up


class Rows:
    def __init__(
        self, uniques: Iterable[Unique], violation: Callable[[Unique, Row, Row], Exception]
    ) -> None:
        self.indexes = [Index(unique) for unique in uniques]
        # For each index on plain columns: how many, what picks their values, and its entries.
        self.shortcuts = [
            (len(index.unique.reads), index.unique.pick, index.entries)
            for index in self.indexes
            if index.unique.pick
        ]
        self.latest: dict[int, Row] = {}
        self.held: dict[int, Hold] = {}
        self.last_id = 0
        self._violation = violation

    def select(self, reader: Transaction | None, where: Where) -> dict[int, Row]:
        """The matching rows that the reader can see, oldest first."""
        candidates = self._candidates(where)
        if candidates is None:
            candidates = sorted(self.latest.keys() | self.held.keys())
        found = {}
        for row_id in candidates:
            hold = self.held.get(row_id)
            row = hold.committed if hold and hold.holder is not reader else self.latest.get(row_id)
            if row is not None and matches(row, where):
                found[row_id] = row
        return found

    def append_alone(self, row: Row) -> None:
        """Insert and commit, when no transaction is open: there is nothing to lock or to log."""
        row_id = self.last_id = self.last_id + 1
        try:
            for index in self.indexes:
                key = index.key(row)
                if key is not None and index.entries.setdefault(key, row_id) != row_id:
                    raise self._violation(index.unique, row, self.latest[index.entries[key]])
        except BaseException:
            for entered in self.indexes[: self.indexes.index(index)]:
                entered.entries.pop(entered.key(row), None)
            _hashable_key(index, row)
            raise
        self.latest[row_id] = row

    def append(self, writer: Transaction, row: Row) -> None:
        self.last_id += 1
        self.write(writer, self.last_id, row)

    def write(self, writer: Transaction, row_id: int, row: Row | None) -> None:
        """Put a new version in a row's place. None deletes it."""
        old = self.lock(writer, row_id)
        if row is not None and (found := self.conflict(writer, row, self.indexes, row_id)):
            raise self._violation(found[0], row, self.latest[found[1]])
        for index in self.indexes:
            for version in filter(None, (old, row)):
                if (key := index.key(version)) is not None:
                    _take(index.held, key, self.held[row_id])
        self.place(row_id, row)
        writer.undo.append(partial(self.place, row_id, old))

    def lock(self, writer: Transaction, row_id: int) -> Row | None:
        """Lock a row, and give its newest version."""
        _require_free(self.held, row_id, writer)
        row = self.latest.get(row_id)
        _take(self.held, row_id, Hold(writer, row_id, row))
        return row

    def conflict(
        self, writer: Transaction, row: Row, indexes: Sequence[Index], own_id: int = 0
    ) -> tuple[Unique, int] | None:
        """The first of these indexes in which another row has this row's key, and that row."""
        for index in indexes:
            if (key := _hashable_key(index, row)) is not None:
                _require_free(index.held, key, writer)
                if (row_id := index.entries.get(key, own_id)) != own_id:
                    return index.unique, row_id
        return None

    def place(self, row_id: int, row: Row | None) -> None:
        old = self.latest.pop(row_id, None)
        for index in self.indexes:
            if old is not None:
                index.entries.pop(index.key(old), None)
            if row is not None and (key := index.key(row)) is not None:
                index.entries[key] = row_id
        if row is not None:
            self.latest[row_id] = row

    def clear(self) -> None:
        self.latest.clear()
        for index in self.indexes:
            index.entries.clear()

    def _candidates(self, where: Where) -> list[int] | None:
        """The rows that can match, if a unique index tells."""
        values = {column: value for column, value in where.items() if not callable(value)}
        for index in self.indexes:
            usable = not index.unique.opaque and index.unique.reads <= values.keys()
            if usable and (key := _hashable_key(index, values)) is not None:
                hold = index.held.get(key)
                return sorted(filter(None, {index.entries.get(key), hold and hold.row_id}))
        return None


def _hashable_key(index: Index, row: Where) -> Any:
    key = index.key(row)
    try:
        hash(key)
    except TypeError:
        raise UsageError(f"the unique index on {index.unique} cannot hash {key!r}") from None
    return key


def _require_free(holds: dict[Any, Hold], key: Any, writer: Transaction) -> None:
    if key in holds and holds[key].holder is not writer:
        raise Blocked(lambda: hold.holder if (hold := holds.get(key)) else None)


def _take(holds: dict[Any, Hold], key: Any, hold: Hold) -> None:
    if key not in holds:
        holds[key] = hold
        hold.holder.unlock.append(partial(holds.pop, key))
