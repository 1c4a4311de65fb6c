"""`assert_dead_letters`: a message that always fails is set aside in the end."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.delivery.callers import Caller, finish
from strictmocks.delivery.schedules import Step, show

__tracebackhide__ = True

M = TypeVar("M")


def assert_dead_letters(
    handler: Callable[[M], object], poison: M, *, within: int, observe: Callable[[], object]
) -> int:
    """Deliver `poison` until `observe()`, the dead letters, changes. Gives how often that took.

    The handler may raise. It fails if `within` deliveries are not enough.
    """
    caller = Caller(awaits=False, otherwise="write `await assert_dead_letters_async(...)`")
    return finish(_check(caller, handler, poison, within, observe))


def assert_dead_letters_async(
    handler: Callable[[M], object], poison: M, *, within: int, observe: Callable[[], object]
) -> Coroutine[Any, Any, int]:
    """`assert_dead_letters`, where the handler and `observe` may each be async."""
    caller = Caller(awaits=True)
    return must_await(
        "assert_dead_letters_async",
        call_site(),
        lambda: _check(caller, handler, poison, within, observe),
    )


async def _check(
    caller: Caller,
    handler: Callable[[M], object],
    poison: M,
    within: int,
    observe: Callable[[], object],
) -> int:
    if not isinstance(within, int) or within < 1:
        raise UsageError(f"within is a number of deliveries, at least 1, not {within!r}")
    before = after = await caller.look_twice(observe)
    error = None
    for deliveries in range(1, within + 1):
        error = await caller.attempt(handler, poison)
        after = await caller.look(observe)
        if after and after != before:
            return deliveries
    lines = [
        f"No dead letter came of {within} {'delivery' if within == 1 else 'deliveries'}.",
        f"  schedule: {show([Step(0)] * within)}",
        f"  m1: {poison!r}",
        f"  before: {before!r}",
        f"  after:  {after!r}",
        f"  the last delivery {f'raised {error!r}' if error else 'raised nothing'}",
        "In production this message is retried for ever, or dropped without a trace.",
        "Fix: count each failure under the message's unique key, outside the transaction that"
        " rolls back, and set the message aside at the limit.",
    ]
    raise AssertionError("\n".join(lines)) from error
