"""What a statement about to run looks up, inserts and changes.

This is the one file that relies on SQLAlchemy's compiled form: `compiled.compile_state.statement`
is the SELECT after the ORM has added loader criteria, and `compiled.bind_names` gives each bound
value's name in `context.compiled_parameters`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.sql import operators, visitors
from sqlalchemy.sql.compiler import SQLCompiler

from strictmocks.stores.conditions import NAME, Row
from strictmocks.stores.sql.routines import possible_write

_TARGET = re.compile(
    rf"\b(?:(INSERT)\s+INTO|(UPDATE)(?=[^(),;]*\sSET\b)|(DELETE)\s+FROM|(MERGE)\s+INTO)"
    rf"\s+(?:ONLY\s+)?(?:{NAME}\.)?({NAME})",
    re.IGNORECASE,
)
_NOT_CODE = re.compile(r"""("[^"]*")|'[^']*'|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_LOCKING = re.compile(r"\bFOR\s+(UPDATE|SHARE|NO|KEY)\b|\bLOCK\b|\bpg_advisory_", re.IGNORECASE)
_SOURCE = re.compile(rf"\b(?:FROM|JOIN)\s+(?:{NAME}\.)?({NAME})", re.IGNORECASE)
_ASSIGNMENTS = re.compile(r"\bSET\b(.*?)(?:\bWHERE\b|$)", re.IGNORECASE | re.DOTALL)
_PLAIN = re.compile(
    r"\s*(INSERT|UPDATE|DELETE|MERGE|BEGIN|START|SET\s+TRANSACTION)\b", re.IGNORECASE
)
_ROW_SUFFIX = re.compile(r"(.+)_m(\d+)")


class Summary(NamedTuple):
    """What the SQL text shows, so that it holds for `text()` too."""

    label: str  # such as "inbox.insert"; empty for SAVEPOINT, SET and the like
    table: str
    writes: bool  # or may
    reads: frozenset[str]
    assigns: frozenset[str]


class Filter(NamedTuple):
    """One SELECT's terms on one table: a column, and its parameter, or None for IS NULL."""

    table: str
    terms: dict[str, str | None]
    returns_rows: bool  # as opposed to a count, or a subquery's answer


_filters: WeakKeyDictionary[object, list[Filter]] = WeakKeyDictionary()


@lru_cache(maxsize=512)
def summarise(sql: str) -> Summary:
    sql = _code(sql)
    reads = [name.strip('"') for name in _SOURCE.findall(sql)]
    if target := _TARGET.search(sql):
        verb, table = next(filter(None, target.groups())).lower(), target[5].strip('"')
        assigned = re.findall(rf"({NAME})\s*=", " ".join(_ASSIGNMENTS.findall(sql)))
        columns = frozenset(name.strip('"') for name in assigned)
        return Summary(f"{table}.{verb}", table, True, frozenset(), columns)
    table = reads[0] if reads else ""
    write = possible_write(sql)
    label = write or (table and f"{table}.select")
    return Summary(label, table, bool(write), frozenset(reads), frozenset())


@lru_cache(maxsize=512)
def is_opaque(sql: str) -> bool:
    """Whether it may write, and its row count would not say if it has."""
    # No query may go ahead of what sets up a transaction, so a script that does is left out.
    return summarise(sql).writes and not _PLAIN.match(_code(sql))


@lru_cache(maxsize=512)
def takes_locks(sql: str) -> bool:
    return summarise(sql).writes or bool(_LOCKING.search(sql))


def filters(compiled: Any) -> list[Filter]:
    if not isinstance(compiled, SQLCompiler):  # plain text, or DDL
        return []
    if compiled not in _filters:
        _filters[compiled] = list(_read_filters(compiled))
    return _filters[compiled]


def inserted(context: Any) -> tuple[sa.Table, list[Row]] | None:
    """The table and the rows of an INSERT, with the columns that have a bound value."""
    if not context.isinsert or not isinstance(context.compiled.statement, sa.Insert):
        return None
    table = context.compiled.compile_state.dml_table
    rows: dict[object, Row] = defaultdict(dict)
    for number, parameters in enumerate(context.compiled_parameters):
        for name, value in parameters.items():
            many = None if name in table.c else _ROW_SUFFIX.fullmatch(name)
            key, row = many.groups() if many else (name, "0")
            if key in table.c:
                rows[number, row][table.c[key].name] = value
    return table, list(rows.values())


def _code(sql: str) -> str:
    """Without strings and comments. Quoted names stay."""
    return _NOT_CODE.sub(lambda found: found[1] or " ", sql)


def _read_filters(compiled: Any) -> Iterator[Filter]:
    statement = getattr(compiled.compile_state, "statement", None)
    names = {bind.key: name for bind, name in compiled.bind_names.items()}
    for select in visitors.iterate(statement):
        if not isinstance(select, sa.Select):
            continue
        terms: dict[str, dict[str, str | None]] = defaultdict(dict)
        for term in _conjuncts(select.whereclause):
            column, value = getattr(term, "left", None), getattr(term, "right", None)
            table = getattr(column, "table", None)
            table = table.element if isinstance(table, sa.Alias) else table
            if not isinstance(column, sa.Column) or not isinstance(table, sa.Table):
                continue
            if term.operator is operators.is_ and isinstance(value, sa.Null):
                terms[table.name][column.name] = None
            elif term.operator is operators.eq and getattr(value, "key", None) in names:
                terms[table.name][column.name] = names[value.key]  # type: ignore[union-attr]
        plain = select is statement and _selects_a_column(select)
        yield from (Filter(name, found, plain) for name, found in terms.items())


def _selects_a_column(select: Any) -> bool:
    first = select.selected_columns[0]
    return isinstance(first.element if isinstance(first, sa.Label) else first, sa.Column)


def _conjuncts(clause: Any) -> Iterator[Any]:
    if isinstance(clause, sa.Grouping):
        yield from _conjuncts(clause.element)
    elif getattr(clause, "operator", None) is operators.and_:
        for part in clause.clauses:
            yield from _conjuncts(part)
    elif clause is not None:
        yield clause
