"""`key-mismatch` and `lost-transaction`, judged alike for a Store and for a watched engine."""

import enum
import re
from collections import Counter, deque
from collections.abc import Collection, Sequence
from typing import NamedTuple

from strictmocks.contract import scopes
from strictmocks.contract.callsite import CallSite
from strictmocks.contract.enforce import check_at_end, report
from strictmocks.contract.violations import Breach
from strictmocks.stores.conditions import Where, matches, show
from strictmocks.stores.indexes import Unique

__tracebackhide__ = True

_REMEMBERED_LOOKUPS = 32
_PROGRESS = re.compile(r"(^|_)(state|status|stage|phase|outcome|result)$", re.IGNORECASE)


class Lookup(NamedTuple):
    where: Where  # its equality and IS NULL terms
    site: CallSite | None  # None unless it may have come back empty


class Conflict(NamedTuple):
    """An insert that met the row that a unique index guards."""

    table: str
    unique: Unique
    row: Where
    lookups: Sequence[Lookup]  # those on this table since the insert before


class LookupLog:
    """What the `key-mismatch` rule remembers about one table."""

    def __init__(self) -> None:
        self.recent: deque[Lookup] = deque(maxlen=_REMEMBERED_LOOKUPS)
        self.updated: set[str] = set()

    def conflict(self, table: str, index: Unique, row: Where) -> None:
        """Judge at the end of the scope, because a later update may yet fill the column."""
        conflict = Conflict(table, index, row, tuple(self.recent))

        def check() -> None:
            if verdict := key_mismatch(conflict, self.updated):
                report(*verdict)

        if scopes.innermost() is None:
            check()
        elif key_mismatch(conflict, self.updated):
            check_at_end(check)


def suspects(lookup: Lookup, index: Unique, row: Where) -> list[str]:
    """The columns outside the index that a lookup for this row's key also wanted a value in.

    Asking for a state is left out: such a lookup means to miss a row that is not there yet.
    """
    shared = {column: lookup.where[column] for column in index.columns if column in lookup.where}
    if lookup.site is None or not shared or not matches(row, shared):
        return []
    return [
        column
        for column, wanted in lookup.where.items()
        if column not in index.reads
        and not (wanted is None or isinstance(wanted, bool | enum.Enum) or _PROGRESS.search(column))
    ]


def key_mismatch(conflict: Conflict, updated: Collection[str]) -> tuple[Breach, CallSite] | None:
    """The guarded row has NULL where the lookup wanted a value, and nothing ever fills it."""
    table, index, row, lookups = conflict
    for position, lookup in enumerate(lookups):
        blind = [
            column
            for column in suspects(lookup, index, row)
            if row[column] is None and column not in updated
        ]
        if not blind or lookup.site is None:
            continue
        earlier = [other for other in lookups[:position] if other.where.keys() >= set(blind)]
        if any(matches(row, fallback.where) for fallback in [*earlier, *lookups[position + 1 :]]):
            continue
        return Breach(
            "key-mismatch",
            f"A lookup on {table} could never see the row that {index.name_in(table)} guards",
            f"lookup: {show(lookup.where)}\n"
            f"index:  unique on {index}\n"
            f"stored: {show(row)}\n"
            f"The row has NULL in {' and '.join(blind)}, so the lookup says that it is new,"
            " and the insert then meets it.",
            f"look the row up by {index}, or claim it by inserting.",
        ), lookup.site
    return None


def lost_transaction(writes: Sequence[str], failure: BaseException | None) -> Breach | None:
    """A commit after a failed statement, which takes earlier writes with it."""
    if failure is None or not writes:
        return None
    lost = ", ".join(
        label if count == 1 else f"{label} ({count} times)"
        for label, count in Counter(writes).items()
    )
    cause = str(failure).partition("\n")[0]
    return Breach(
        "lost-transaction",
        f"A commit discarded {lost}",
        f"This error was caught inside the transaction: {cause}\n"
        "PostgreSQL turns the commit of a failed transaction into a rollback, and raises nothing.",
        "put the statement that may fail in a savepoint, and catch the error outside that;"
        " or use ON CONFLICT DO NOTHING.",
    )
