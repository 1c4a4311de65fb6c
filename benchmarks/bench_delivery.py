"""How the delivery checks grow. They replace no tool, so there is no contender."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from benchmarks.timing import Figure, duration, race
from strictmocks import Ledger, Projection, Store, UniqueViolation, assert_idempotent, faults


class Billing:
    def __init__(self) -> None:
        self.store = Store()
        self.ledger, self.usage = Ledger(self.store), Projection(self.store, by=["tenant"])

    def handle(self, event: int) -> None:
        with suppress(UniqueViolation), self.store.transaction():
            self.ledger.append(f"call-{event}", 10, tenant=f"t{event % 7}")
            self.usage.add(10, tenant=f"t{event % 7}")


def redelivery(messages: int, *, overlap: bool = False) -> None:
    app = Billing()
    reset = app.store.reset if overlap else None
    assert_idempotent(app.handle, range(messages), observe=app.usage.total, reset=reset)


def crashes(events: int) -> None:
    app = Billing()
    for fault in faults():
        with fault:
            for event in range(events):
                app.handle(event)
        for event in range(events):
            app.handle(event)
        assert app.usage.total() == 10 * events


def drift(events: int) -> None:
    app = Billing()
    for event in range(events):
        app.handle(event)
    app.usage.rebuild(app.ledger)
    app.usage.assert_matches(app.ledger)


CHECKS: list[tuple[str, Callable[[int], None], int]] = [
    ("assert_idempotent, messages", redelivery, 3),
    ("assert_idempotent with overlap, messages", partial(redelivery, overlap=True), 3),
    ("faults, transactions", crashes, 2),
    ("Filling, rebuilding and matching a Projection, events", drift, 1_000),
]


def measure() -> Iterator[Figure]:
    for label, check, size in CHECKS:
        runs = {"small": partial(check, size), "large": partial(check, 10 * size)}
        small, large = race(runs, rounds=5).values()
        detail = f"{duration(large)} against {duration(small)}"
        yield Figure(f"{label}: cost of {10 * size:,} over {size:,}", large / small, detail=detail)
