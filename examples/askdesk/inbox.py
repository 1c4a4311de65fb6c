"""Applying each event once for a consumer group, with retries and dead letters."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from strictmocks import Store, UniqueViolation

MAX_ATTEMPTS = 3


class Event(NamedTuple):
    key: str
    tenant: str
    day: str
    units: int


class Inbox:
    def __init__(self, db: Store, group: str, apply: Callable[[Event], None]) -> None:
        self._db = db
        self._group = group
        self._apply = apply
        self._rows = db.table(
            "inbox",
            ["group", "key", "tenant", "state", "attempts"],  # no code fills the tenant
            unique=[("group", "key")],
            defaults={"state": "pending", "attempts": 0},
        )

    def consume(self, event: Event) -> None:
        """Raises if the event should be delivered again."""
        if self._rows.get(**self._claim(event)) is None:
            with suppress(UniqueViolation):  # another worker was first
                self._rows.insert(group=self._group, key=event.key)
        try:
            self._apply_once(event)
        except Exception:
            if self._count_failure(event) < MAX_ATTEMPTS:
                raise

    def dead_letters(self) -> list[str]:
        return [row["key"] for row in self._rows.find(group=self._group, state="dead")]

    def _claim(self, event: Event) -> dict[str, str]:
        """The columns of the unique index, and no others."""
        return {"group": self._group, "key": event.key}

    def _apply_once(self, event: Event) -> None:
        with self._db.transaction():
            if any(row["state"] != "pending" for row in self._rows.lock(**self._claim(event))):
                return
            self._rows.update(self._claim(event), state="done")
            self._apply(event)

    def _count_failure(self, event: Event) -> int:
        with self._db.transaction():
            [row] = self._rows.lock(**self._claim(event))
            attempts = row["attempts"] + 1
            state = "dead" if attempts >= MAX_ATTEMPTS else "pending"
            self._rows.update(
                {**self._claim(event), "state": "pending"}, attempts=attempts, state=state
            )
            return attempts
