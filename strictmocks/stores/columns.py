"""One table's columns: their names, their defaults, and copying values in and out."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any
from uuid import UUID

from strictmocks.contract.errors import UsageError
from strictmocks.contract.rules import did_you_mean
from strictmocks.stores.conditions import Row, Where
from strictmocks.stores.errors import NotNullViolation, UndefinedColumn

__tracebackhide__ = True

_IMMUTABLE = frozenset(
    {NoneType, bool, int, float, str, bytes, Decimal, UUID, date, datetime, time, timedelta}
)

Serial = str | Mapping[str, tuple[int, int]] | None  # a column, or each one's start and step


class Columns:
    def __init__(
        self,
        table: str,
        names: Collection[str],
        defaults: Mapping[str, Any],
        not_null: Collection[str],
        serial: Serial,
    ) -> None:
        if isinstance(names, str) or isinstance(not_null, str):
            raise UsageError(f'give the columns of {table} as a list, as in ["key", "state"]')
        self.table = table
        self.blank: Row = dict.fromkeys(names)
        if not names or len(self.blank) < len(names):
            raise UsageError(f"{table} needs columns with distinct names, not {names!r}")
        self.defaults = dict(defaults)
        self.not_null = tuple(not_null)
        self.last_serials: dict[str, int] = {}
        serials = {serial: (1, 1)} if isinstance(serial, str) else serial or {}
        for column, (start, step) in serials.items():
            self.defaults[column] = partial(self._next_serial, column, start, step)
        self.require([*self.defaults, *self.not_null])
        self.copy: Callable[[Row], Row] = dict.copy  # enough until a value is mutable

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.blank:
                hint = did_you_mean(name, self.blank) or f" It has {', '.join(self.blank)}."
                raise UndefinedColumn(
                    f'column "{name}" of relation "{self.table}" does not exist.{hint}'
                )

    def require_lookup(self, where: Where) -> None:
        self.require(where)
        for column, wanted in where.items():
            if hasattr(wanted, "assert_called"):  # as a function, it would be true of every row
                raise UsageError(
                    f"cannot look up {self.table}.{column} by {wanted!r}: give the mock a value"
                )

    def new_row(self, values: Row) -> Row:
        row = self.blank | values
        if len(row) > len(self.blank):
            self.require(values)
        if self.defaults or self.not_null:
            for column, default in self.defaults.items():
                if column not in values:
                    row[column] = default() if callable(default) else default
            return self._checked(row)
        for value in values.values():
            if type(value) not in _IMMUTABLE:
                return self._checked(row)
        return row

    def changed_row(self, row: Row, changes: Where) -> Row:
        """A function among the changes is given the row as it was."""
        values = {
            column: value(self.copy(row)) if callable(value) else value
            for column, value in changes.items()
        }
        return self._checked(row | values)

    def _checked(self, row: Row) -> Row:
        for column in self.not_null:
            if row[column] is None:
                raise NotNullViolation(
                    f'null value in column "{column}" of relation "{self.table}" violates'
                    " not-null constraint"
                )
        if _IMMUTABLE.issuperset(map(type, row.values())):
            return row
        for column, value in row.items():
            if callable(value):
                raise UsageError(
                    f"{self.table}.{column} cannot hold {value!r}: a function or a mock is no value"
                )
        self.copy = _deep_copy
        return _deep_copy(row)

    def _next_serial(self, column: str, start: int, step: int) -> int:
        value = self.last_serials[column] = self.last_serials.get(column, start - step) + step
        return value


def _deep_copy(row: Row) -> Row:
    """`deepcopy`, with a quick way through the dicts of plain values that most rows are."""
    return {column: _copied(value) for column, value in row.items()}


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return _deep_copy(value)
    return value if type(value) in _IMMUTABLE else deepcopy(value)
