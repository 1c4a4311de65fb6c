"""A database of in-memory tables."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.contract.extras import require
from strictmocks.stores.columns import Columns, Serial
from strictmocks.stores.errors import UniqueViolation
from strictmocks.stores.indexes import Unique, UniqueSpec
from strictmocks.stores.table import Table
from strictmocks.stores.transactions import Transactions

__tracebackhide__ = True

Raises = Callable[[UniqueViolation], Exception] | type[Exception]


class Store:
    """Tables that keep PostgreSQL's unique indexes and transactions, for faking a repository.

    `raises` is the application's own error for a duplicate: a class, or a function that is given
    the UniqueViolation and returns the error to raise.
    """

    def __init__(self, *, raises: Raises | None = None) -> None:
        self._raises = None if raises is None else _error_builder(raises)
        self._transactions = Transactions()
        self._tables: dict[str, Table] = {}

    def table(
        self,
        name: str,
        columns: Collection[str],
        *,
        unique: Iterable[UniqueSpec] = (),
        defaults: Mapping[str, Any] | None = None,
        not_null: Collection[str] = (),
        serial: Serial = None,
    ) -> Table:
        """Create a table.

        Each entry of `unique` is one index: a column, a tuple of columns, or a `Unique`. A default
        is a value, or a function that gives one. The `serial` column counts from 1, and
        `serial={"id": (100, 5)}` from 100 in steps of 5.
        """
        if name in self._tables:
            raise UsageError(f"this Store already has a table {name!r}: share it, or name another")
        # `("group", "key")` could be one index or two, so it is neither.
        if isinstance(unique, str | Unique) or (isinstance(unique, tuple) and unique):
            raise UsageError('give unique as a list of indexes, as in [("group", "key"), "id"]')
        table = self._tables[name] = Table(
            Columns(name, columns, defaults or {}, not_null, serial),
            [Unique.of(spec) for spec in unique],
            self._transactions,
            self._raises,
        )
        return table

    def table_from(self, model: object) -> Table:
        """Create a table with the columns, defaults and indexes of a SQLAlchemy model or table."""
        require("sqlalchemy", extra="sql")
        from strictmocks.stores.sql.models import definition_of

        return self.table(**definition_of(model))

    def transaction(self) -> "Block":
        """Commit at the end of the block, or roll back if it raises. Nested, it is a savepoint.

        It belongs to the task or thread that opens it. Others do not see its writes, and wait for
        the rows and keys that it has written. `async with` does the same as `with`.
        """
        return Block(self._transactions.begin())

    def reset(self) -> None:
        """Empty every table."""
        for table in self._tables.values():
            table.reset()


class Block:
    """A transaction, for `with` and for `async with`."""

    def __init__(self, transaction: AbstractContextManager[None]) -> None:
        self._transaction = transaction

    def __enter__(self) -> None:
        self._transaction.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._transaction.__exit__(*error)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)


def _error_builder(raises: Any) -> Callable[[UniqueViolation], Exception]:
    build: Callable[[UniqueViolation], Exception] = raises
    errors = sys.modules.get("sqlalchemy.exc")
    if errors and isinstance(raises, type) and issubclass(raises, errors.DBAPIError):
        build = partial(raises, None, None)  # the statement and its parameters come first
    # Found out later, a mistake here would be raised inside the application's own `try`.
    try:
        if isinstance(build(UniqueViolation("duplicate key")), Exception):
            return build
    except TypeError:
        pass
    raise UsageError(
        f"raises={raises!r} must make an exception from one argument, the UniqueViolation:"
        " write raises=lambda violation: YourError(...)"
    )
