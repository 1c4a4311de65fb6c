"""Which rows a lookup or a partial index selects."""

import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from strictmocks.contract.errors import UsageError
from strictmocks.stores.nulls import accepts_null

Row = dict[str, Any]
Where = Mapping[str, Any]

NAME = r'(?:"[^"]+"|[^\W\d]\w*)'
_LITERAL = r"(?:'(?:[^']|'')*'|-?\d+(?:\.\d+)?|true|false)"
_TERM = re.compile(
    rf"""[(\s]*(?:
        (?P<nullable>{NAME})\s+(?P<identity>IS(?:\s+NOT)?)\s+(?P<constant>null|true|false)
      | (?P<member>{NAME})\s+(?P<membership>(?:NOT\s+)?IN)\s*
        \((?P<choices>\s*{_LITERAL}(?:\s*,\s*{_LITERAL})*\s*)\)
      | (?P<compared>{NAME})\s*(?P<comparison><>|[!<>]?=|<|>)\s*(?P<literal>{_LITERAL})
      | (?P<negated>NOT\s+)?(?P<flag>{NAME})
    )[)\s]*(?:\bAND\b|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "IN": lambda value, choices: value in choices,
    "NOT IN": lambda value, choices: value not in choices,
    "IS": operator.is_,
    "IS NOT": operator.is_not,
}
_CONSTANTS = {"null": None, "true": True, "false": False}


class Condition(NamedTuple):
    """One term of an index's predicate."""

    column: str
    operator: str
    operand: Any

    def holds(self, row: Where) -> bool:
        value = row[self.column]
        if value is None and not self.operator.startswith("IS"):
            return False
        return bool(_OPERATORS[self.operator](value, self.operand))


def matches(row: Where, where: Where) -> bool:
    """None means IS NULL. A function tests the value, and must provide for NULL to match it."""
    for column, wanted in where.items():
        value = row[column]
        if not callable(wanted):
            holds = value == wanted
        else:
            holds = accepts_null(wanted) if value is None else wanted(value)
        if not holds:
            return False
    return True


def show(values: Where) -> str:
    return ", ".join(f"{column}={value!r}" for column, value in values.items())


def conditions_of(predicate: str | Where) -> frozenset[Condition]:
    """Read a mapping as a lookup does, or SQL that joins simple terms with AND."""
    if not isinstance(predicate, str):
        if any(map(callable, predicate.values())):
            raise UsageError('write this predicate as SQL, as in where="attempts < 3"')
        return frozenset(
            Condition(column, "IS" if value is None else "=", value)
            for column, value in predicate.items()
        )
    conditions, position = set(), 0
    while position < len(predicate):
        term = _TERM.match(predicate, position)
        if term is None:
            raise UsageError(
                f"cannot read the predicate {predicate!r}: a Store reads columns compared with"
                " constants, joined by AND"
            )
        conditions.add(_condition(term))
        position = term.end()
    return frozenset(conditions)


def constant(sql: str) -> Any:
    """The value of a SQL literal. Raises ValueError for anything else."""
    if sql.lower() in _CONSTANTS:
        return _CONSTANTS[sql.lower()]
    if not re.fullmatch(_LITERAL, sql):
        raise ValueError(sql)
    if sql.startswith("'"):
        return sql[1:-1].replace("''", "'")
    return Decimal(sql) if "." in sql else int(sql)


def _condition(term: re.Match[str]) -> Condition:
    column = (term["nullable"] or term["member"] or term["compared"] or term["flag"]).strip('"')
    if term["flag"]:
        return Condition(column, "=", not term["negated"])
    words = term["identity"] or term["membership"] or term["comparison"]
    sign = " ".join(words.upper().split()).replace("!=", "<>")
    if term["member"]:
        choices = re.findall(_LITERAL, term["choices"], re.IGNORECASE)
        return Condition(column, sign, frozenset(map(constant, choices)))
    return Condition(column, sign, constant(term["constant"] or term["literal"]))
