"""Usage billing: a ledger for the invoices, and a projection for the usage page."""

from collections.abc import Iterable
from contextlib import suppress

from askdesk.inbox import Event, Inbox
from strictmocks import Ledger, Projection, Store, UniqueViolation


class Billing:
    def __init__(self, db: Store) -> None:
        self.ledger = Ledger(db)
        self.usage = Projection(db, by=["tenant", "day"], name="usage")
        self.inbox = Inbox(db, "usage-page", self._show)

    def charge(self, event: Event) -> None:
        with suppress(UniqueViolation):
            self.ledger.append(event.key, event.units, tenant=event.tenant, day=event.day)

    def repair(self, days: Iterable[str]) -> None:
        """The hourly job: recent days of the usage page are rebuilt from the ledger."""
        for day in days:
            self.usage.rebuild(self.ledger, day=day)

    def _show(self, event: Event) -> None:
        self.usage.add(event.units, tenant=event.tenant, day=event.day)
