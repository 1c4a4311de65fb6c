"""What a unique index covers, and the key that it gives a row."""

import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.stores.conditions import NAME, Where, conditions_of

# PostgreSQL changes case one character at a time, and never changes a string's length.
_FUNCTIONS: dict[str, Callable[[str], str]] = {
    "lower": lambda text: "".join(letter.lower()[0] for letter in text),
    "upper": lambda text: "".join(
        letter.upper() if len(letter.upper()) == 1 else letter for letter in text
    ),
    "trim": lambda text: text.strip(" "),
}
_CALL = re.compile(rf"({'|'.join(_FUNCTIONS)})\((.+)\)", re.IGNORECASE)

Part = str | Callable[[Where], Any]


class Unique:
    """A unique index.

    Each part is a column, `lower`, `upper` or `trim` of one, as in "lower(email)", or a function
    of the row. `where` makes the index partial: a mapping as in a lookup, simple SQL, or a
    function of the row.
    """

    def __init__(
        self,
        *parts: Part,
        where: str | Where | Callable[[Where], Any] | None = None,
        nulls_distinct: bool = True,
        name: str | None = None,
    ) -> None:
        if not parts:
            raise UsageError("a unique index needs at least one column")
        self.parts = parts
        self.where = where
        self.nulls_distinct = nulls_distinct
        self.name = name
        self.terms = [_term(part) for part in parts if isinstance(part, str)]
        self.columns = [column for column, _ in self.terms]
        self.conditions = conditions_of(where) if where and not callable(where) else frozenset()
        self.reads = {*self.columns, *(condition.column for condition in self.conditions)}
        # A function may read any column, so only a whole row gives it a key.
        self.opaque = callable(where) or len(self.terms) < len(parts)
        is_plain = not where and nulls_distinct and self.columns == list(parts)
        self.pick = itemgetter(*self.columns) if is_plain else None
        self._readers = [part if callable(part) else _reader(part) for part in parts]
        self.key = self._key_function()
        self._text = ", ".join([part if isinstance(part, str) else "expression" for part in parts])

    @classmethod
    def of(cls, spec: "UniqueSpec") -> "Unique":
        if isinstance(spec, Unique):
            return spec
        return cls(spec) if isinstance(spec, str) else cls(*spec)

    def __str__(self) -> str:
        return f"({self._text})"

    def name_in(self, table: str) -> str:
        """The name given, or the one that PostgreSQL gives a UNIQUE constraint."""
        return self.name or "_".join([table, *(self.columns or ["expr"]), "key"])

    def arbitrates(self, target: "Unique") -> bool:
        """Whether ON CONFLICT infers this index: the same parts, and its predicate is stated."""
        if callable(self.where) and self.where is not target.where:
            return False
        return self._identity() == target._identity() and self.conditions <= target.conditions

    def values(self, row: Where) -> list[Any]:
        return [read(row) for read in self._readers]

    def _identity(self) -> set[object]:
        return {*self.terms, *filter(callable, self.parts)}

    def _covers(self, row: Where) -> bool:
        if callable(self.where):
            return bool(self.where(row))
        return all(condition.holds(row) for condition in self.conditions)

    def _key_function(self) -> Callable[[Where], Any]:
        """Gives a row's key, or None if the index leaves the row unguarded."""

        def any_key(row: Where) -> Any:
            if not self._covers(row):
                return None
            key = tuple(self.values(row))
            return None if self.nulls_distinct and None in key else key

        def plain_key(row: Where) -> Any:
            key = pick(row)
            return None if None in key else key

        if self.pick is None:
            return any_key
        pick = self.pick
        return plain_key if len(self.columns) > 1 else pick


UniqueSpec = Unique | str | Sequence[Part]


def _term(part: str) -> tuple[str, tuple[str, ...]]:
    """The column in a part, and the functions applied to it, innermost first."""
    if part.isidentifier():
        return part, ()
    if call := _CALL.fullmatch(part):
        column, functions = _term(call[2].strip())
        return column, (*functions, call[1].lower())
    if re.fullmatch(NAME, part):
        return part.strip('"'), ()
    raise UsageError(
        f"cannot read the index expression {part!r}: a Store reads a column, or lower, upper or"
        " trim of one"
    )


def _reader(part: str) -> Callable[[Where], Any]:
    column, functions = _term(part)

    def evaluate(row: Where) -> Any:
        value = row[column]
        for function in functions if value is not None else ():
            value = _FUNCTIONS[function](value)
        return value

    return evaluate if functions else itemgetter(column)
