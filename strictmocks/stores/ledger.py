"""An append-only ledger of exact amounts."""

from collections.abc import Iterable
from decimal import MAX_PREC, Decimal, localcontext
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.contract.rules import did_you_mean
from strictmocks.stores.conditions import Row, matches
from strictmocks.stores.errors import UndefinedColumn
from strictmocks.stores.store import Store

__tracebackhide__ = True

Amount = int | Decimal


class Ledger:
    """Entries are unique by key, and never change. Any keyword labels one, as in tenant="t1"."""

    def __init__(self, store: Store | None = None, *, name: str = "ledger") -> None:
        self.name = name
        self.labels: dict[str, None] = {}  # every label so far, in order
        self._used = False
        self._table = (store or Store()).table(
            name, ["key", "amount", "labels"], unique=["key"], not_null=["key"]
        )

    def append(self, key: object, amount: Amount, **labels: object) -> None:
        """Add an entry. Raises UniqueViolation if its key is taken."""
        self._table.insert(key=key, amount=exact(amount), labels=labels)
        self.labels |= dict.fromkeys(labels)
        self._used = True

    def entries(self, **where: object) -> list[Row]:
        """The matching entries, oldest first, each with its key, amount and labels."""
        stored = {column: where[column] for column in ("key", "amount") if column in where}
        wanted = {label: where[label] for label in where if label not in stored}
        self.require(wanted)
        blank = dict.fromkeys(wanted)
        rows = self._table.find(**stored, labels=lambda labels: matches(blank | labels, wanted))
        return [
            {"key": row["key"], "amount": row["amount"], **self.labels, **row["labels"]}
            for row in rows
        ]

    def total(self, **where: object) -> Amount:
        return exact_sum(entry["amount"] for entry in self.entries(**where))

    def require(self, labels: Iterable[str]) -> None:
        """Refuse a label that no entry has, which would otherwise total a convincing zero."""
        for label in labels:
            if self._used and label not in self.labels:
                hint = did_you_mean(label, self.labels)
                raise UndefinedColumn(f"no entry of {self.name} has the label {label!r}.{hint}")

    def reset(self) -> None:
        self._table.reset()


def exact(amount: Any) -> Amount:
    if isinstance(amount, bool) or not isinstance(amount, int | Decimal):
        raise TypeError(
            f"an amount is an int or a Decimal, not the {type(amount).__name__} {amount!r}:"
            ' only those add up exactly. Write Decimal("0.10"), or count in cents.'
        )
    if isinstance(amount, Decimal) and not amount.is_finite():
        raise UsageError(f"an amount must be finite, not {amount!r}")
    return amount


def exact_sum(amounts: Iterable[Amount]) -> Amount:
    with localcontext(prec=MAX_PREC):  # the default context rounds to 28 digits
        return sum(amounts)
