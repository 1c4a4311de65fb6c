"""Running totals that should agree with a ledger."""

from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.stores.conditions import Row, Where, show
from strictmocks.stores.indexes import Unique
from strictmocks.stores.ledger import Amount, Ledger, exact, exact_sum
from strictmocks.stores.store import Store
from strictmocks.stores.table import Table

__tracebackhide__ = True

Totals = dict[tuple[Any, ...], Amount]

_GROUPS_SHOWN = 20


class Projection:
    """One accumulating total for each group. Without `by`, the first write sets the grouping."""

    def __init__(
        self,
        store: Store | None = None,
        by: Collection[str] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        self._store = store or Store()
        self._name = name
        self._table: Table | None = None
        self.by: tuple[str, ...] = ()
        if by is not None:
            self._grouped(by)

    def add(self, amount: Amount, **group: object) -> None:
        """Add to a group's total in one statement. Adding twice counts twice."""
        table = self._grouped(group)
        if group.keys() != set(self.by):
            raise UsageError(f"{table.name} groups by {list(self.by)}, not by {list(group)}")
        table.upsert(
            {**group, "amount": exact(amount)},
            on=self.by,
            update={"amount": lambda row: exact_sum([row["amount"], amount])},
        )

    def rows(self, **where: object) -> list[Row]:
        """The matching groups, each with its amount, in an order that no history affects."""
        rows = self._table.find(**where) if self._table else []
        return sorted(rows, key=lambda row: [str(row[label]) for label in self.by])

    def total(self, **where: object) -> Amount:
        return exact_sum(row["amount"] for row in self.rows(**where))

    def rebuild(self, ledger: Ledger, **where: object) -> None:
        """Replace the matching groups, or all of them, with the ledger's, in one transaction."""
        with self._store.transaction():
            totals = self._expected(ledger, where)
            if totals or self._table:
                table = self._grouped(ledger.labels)
                table.delete(**where)
                # Overwriting, so that two rebuilds at once do not add up.
                for group, amount in totals.items():
                    row = dict(zip(self.by, group, strict=True), amount=amount)
                    table.upsert(row, on=self.by)

    def assert_matches(self, ledger: Ledger, **where: object) -> None:
        """Fail with each chosen group whose total is not the ledger's, or if `where` misses."""
        expected, actual = self._expected(ledger, where), _totals(self.rows(**where), self.by)
        groups = actual | expected
        if not groups and (self.rows() or self._expected(ledger, {})):
            raise AssertionError(
                f"Neither the projection nor {ledger.name} has a group with {show(where)}, so the"
                " check would prove nothing.\nIf there should be none, assert that rows() is empty."
            )
        drifted = [group for group in groups if actual.get(group, 0) != expected.get(group, 0)]
        if not drifted:
            return
        lines = [
            f"  {', '.join(map(str, group))}: {_drift(actual.get(group), expected.get(group))}"
            for group in drifted[:_GROUPS_SHOWN]
        ]
        if len(drifted) > _GROUPS_SHOWN:
            lines.append(f"  ... and {len(drifted) - _GROUPS_SHOWN} more")
        heading = (
            f"{len(drifted)} of {len(groups)} groups by {', '.join(self.by or ledger.labels)}"
            f" drifted from {ledger.name}:"
        )
        raise AssertionError("\n".join([heading, *lines]))

    def reset(self) -> None:
        if self._table:
            self._table.reset()

    def _grouped(self, by: Collection[str]) -> Table:
        if self._table is None:
            if isinstance(by, str) or not by:
                raise UsageError(f'a projection groups by labels, as in by=["tenant"], not {by!r}')
            self._table = self._store.table(
                self._name or "_".join(["projection_by", *by]),
                [*by, "amount"],
                unique=[Unique(*by, nulls_distinct=False)],
            )
            self.by = tuple(by)
        return self._table

    def _expected(self, ledger: Ledger, where: Where) -> Totals:
        if not isinstance(ledger, Ledger):
            raise UsageError(
                f"compare with a Ledger, not a {type(ledger).__name__}: a stream of events has the"
                " same duplicates as the projection that was built from it"
            )
        if self.by and (stray := where.keys() - set(self.by)):
            raise UsageError(f"choose whole groups, by {list(self.by)}, not by {sorted(stray)}")
        ledger.require(self.by)
        return _totals(ledger.entries(**where), self.by or ledger.labels)


def _totals(rows: list[Row], by: Collection[str]) -> Totals:
    amounts = defaultdict(list)
    for row in rows:
        amounts[tuple(row[label] for label in by)].append(row["amount"])
    return {group: exact_sum(parts) for group, parts in amounts.items()}


def _drift(actual: Amount | None, expected: Amount | None) -> str:
    if actual is None:
        return f"missing from the projection, ledger {expected}"
    if expected is None:
        return f"projection {actual}, not in the ledger"
    ratio = f"{float(Decimal(actual) / expected):.3g}" if expected else "1"
    gap = f"{exact_sum([actual, expected * -1]):+}" if ratio == "1" else f"{ratio}x"
    return f"projection {actual}, ledger {expected} ({gap})"
