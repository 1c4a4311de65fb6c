"""Reading a SQLAlchemy table's columns, defaults and unique indexes."""

import enum
import json
import re
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from strictmocks.contract.errors import UsageError
from strictmocks.stores.conditions import Condition, constant
from strictmocks.stores.indexes import Unique

__tracebackhide__ = True

Guard = sa.PrimaryKeyConstraint | sa.UniqueConstraint | sa.Index | postgresql.ExcludeConstraint

_DIALECT = sa.make_url("postgresql://").get_dialect()(paramstyle="named")  # type: ignore[call-arg]
_UNKNOWABLE = ValueError, LookupError, ArithmeticError, NotImplementedError
_CLOCKS = {"now()", "current_timestamp", "clock_timestamp()", "transaction_timestamp()"}
_UUIDS = {"gen_random_uuid()", "uuid_generate_v4()", "uuidv4()"}
_BOOLEANS = dict.fromkeys(["t", "true", "y", "yes", "on", "1"], True) | dict.fromkeys(
    ["f", "false", "n", "no", "off", "0"], False
)


def definition_of(model: object) -> dict[str, Any]:
    """The arguments of `Store.table` for a model or a table."""
    table = getattr(model, "__table__", model)
    if not isinstance(table, sa.Table):
        raise UsageError(f"table_from takes a SQLAlchemy model class or Table, not {model!r}")
    try:
        uniques = [unique_of(table, guard) for guard in guards(table)]
    except UsageError as error:
        raise UsageError(
            f"a Store cannot honour an index of {table.name}: {error}. Declare the table with"
            " store.table() and a function for that index, or use strict_postgres."
        ) from None
    serials = {
        column.name: _start_and_step(column)
        for column in table.columns
        if column is table.autoincrement_column or column.identity is not None
    }
    return {
        "name": table.name,
        "columns": [column.name for column in table.columns],
        "unique": uniques,
        "defaults": {
            column.name: _default(column)
            for column in table.columns
            if column.name not in serials and (column.default or column.server_default) is not None
        },
        "not_null": [column.name for column in table.columns if not column.nullable],
        "serial": serials,
    }


def _start_and_step(column: sa.Column[Any]) -> tuple[int, int]:
    counter = column.identity or column.default
    if not isinstance(counter, sa.Identity | sa.Sequence):
        return 1, 1
    step = counter.increment or 1
    starts = (counter.minvalue, 1) if step > 0 else (counter.maxvalue, -1)
    return next(start for start in (counter.start, *starts) if start is not None), step


def guards(table: sa.Table) -> Iterator[Guard]:
    """Whatever keeps rows apart, in the order in which PostgreSQL checks it."""
    if table.primary_key.columns:
        yield table.primary_key
    kinds = sa.UniqueConstraint, postgresql.ExcludeConstraint
    constraints = [guard for guard in table.constraints if isinstance(guard, kinds)]
    yield from sorted(constraints, key=lambda guard: getattr(guard, "_creation_order", 0))
    yield from sorted((index for index in table.indexes if index.unique), key=lambda i: str(i.name))


def unique_of(table: sa.Table, guard: Guard) -> Unique:
    """Raises UsageError unless the Unique means exactly what the guard does."""
    if isinstance(guard, postgresql.ExcludeConstraint):
        raise UsageError(f"{guard.name or 'one'} is an exclusion constraint")
    if getattr(guard, "deferrable", None) or getattr(guard, "initially", None):
        raise UsageError(f"{guard.name or 'one'} is deferrable")
    options = guard.dialect_options["postgresql"]
    where = options.get("where")
    expressions = guard.expressions if isinstance(guard, sa.Index) else guard.columns
    default_name = f"{table.name}_pkey" if isinstance(guard, sa.PrimaryKeyConstraint) else None
    unique = Unique(
        *(_sql(part).removesuffix(" DESC").removesuffix(" ASC") for part in expressions),
        where=None if where is None else _sql(where),
        nulls_distinct=not options.get("nulls_not_distinct"),
        name=guard.name if isinstance(guard.name, str) else default_name,
    )
    columns = {column.name: column for column in table.columns}
    for name in unique.reads:
        if name not in columns:
            raise UsageError(f"{name} is not a column")
        _require_plain(columns[name])
    unique.conditions = frozenset(_typed(term, columns[term.column]) for term in unique.conditions)
    return unique


def _typed(condition: Condition, column: sa.Column[Any]) -> Condition:
    """The condition on the Python values that a row holds, where it was on SQL constants."""
    try:
        if isinstance(condition.operand, frozenset):
            choices = frozenset(_as_python(choice, column) for choice in condition.operand)
            return condition._replace(operand=choices)
        if isinstance(condition.operand, str):
            return condition._replace(operand=_as_python(condition.operand, column))
    except _UNKNOWABLE:
        raise UsageError(f"cannot read {condition.operand!r} as a value of {column.name}") from None
    return condition


def _require_plain(column: sa.Column[Any]) -> None:
    """Python's == must tell this column's values apart as PostgreSQL does."""
    kind = column.type.dialect_impl(_DIALECT)
    if column.computed is not None:
        raise UsageError(f"{column.name} is computed")
    if isinstance(kind, postgresql.CITEXT) or getattr(kind, "collation", None) not in (None, "C"):
        raise UsageError(f"{column.name} is compared by rules of its own ({column.type!r})")


def _sql(element: Any) -> str:
    if isinstance(element, str):
        return element
    options = {"literal_binds": True, "include_table": False}
    try:
        return str(element.compile(dialect=_DIALECT, compile_kwargs=options))
    except sa.exc.CompileError as error:
        raise UsageError(str(error)) from None


def _default(column: sa.Column[Any]) -> Callable[[], Any]:
    """A default that cannot be worked out here is an error only for a row that needs it."""
    default: Any = column.default or column.server_default
    source = getattr(default, "arg", None)

    def value() -> Any:
        try:
            if getattr(default, "is_scalar", False):
                return source
            if getattr(default, "is_callable", False):
                return default.arg(_NoContext())
            if source is not None:
                return _evaluate(column, source)
        except _UNKNOWABLE:
            pass
        raise UsageError(f"a Store cannot work out the default of {column}: give it a value")

    return value


class _NoContext:
    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(name)


def _evaluate(column: sa.Column[Any], source: Any) -> Any:
    kind = column.type.python_type
    if not isinstance(source, str):
        sql = _sql(source)
        if sql.lower() in _CLOCKS and kind is datetime:
            now = datetime.now(UTC)
            return now if getattr(column.type, "timezone", False) else now.replace(tzinfo=None)
        if sql.lower() in _UUIDS:
            return kind(str(uuid.uuid4()))
        source = constant(re.sub(r"::[\w ]+$", "", sql))
    return None if source is None else _as_python(source, column)


def _as_python(source: Any, column: sa.Column[Any]) -> Any:
    kind = column.type.python_type
    if isinstance(column.type, sa.JSON):
        return json.loads(source)
    if kind is bool:
        return _BOOLEANS[str(source).lower()]
    if issubclass(kind, enum.Enum):
        return list(kind)[column.type.enums.index(source)]  # type: ignore[attr-defined]
    if kind in (str, int, float, Decimal, uuid.UUID):
        return kind(source)
    raise NotImplementedError(kind)
