"""`assert_idempotent`: however often a message comes, the state is the same as after once."""

from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, TypeVar

from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.delivery import schedules
from strictmocks.delivery.callers import Caller, finish
from strictmocks.delivery.differences import only_in_ids, only_in_order
from strictmocks.delivery.runs import Failure, Runs

__tracebackhide__ = True

M = TypeVar("M")


def assert_idempotent(
    handler: Callable[[M], object],
    messages: Iterable[M],
    *,
    observe: Callable[[], object],
    reset: Callable[[], object] | None = None,
    replay: str | None = None,
) -> None:
    """Deliver each message, then again, at once and late: `observe()` must not change.

    With `reset`, which restores the starting state, two deliveries of each message also overlap,
    and a failing schedule is shrunk. `replay` runs only the schedule that a failure printed.
    """
    caller = Caller(awaits=False, otherwise="write `await assert_idempotent_async(...)`")
    finish(_check(Runs(caller, handler, _listed(messages), observe, reset), replay))


def assert_idempotent_async(
    handler: Callable[[M], object],
    messages: Iterable[M],
    *,
    observe: Callable[[], object],
    reset: Callable[[], object] | None = None,
    replay: str | None = None,
) -> Coroutine[Any, Any, None]:
    """`assert_idempotent`, where the handler, `observe` and `reset` may each be async."""
    runs = Runs(Caller(awaits=True), handler, _listed(messages), observe, reset)
    return must_await("assert_idempotent_async", call_site(), lambda: _check(runs, replay))


def _listed(messages: Iterable[object]) -> list[object]:
    if isinstance(messages, str | bytes | Mapping):
        raise UsageError(f"give the messages as a list, as in [{messages!r}]")
    return list(messages)


async def _check(runs: Runs, replay: str | None) -> None:
    if not runs.messages:
        raise AssertionError("There are no messages to deliver, so the check would prove nothing.")
    if replay is not None:
        schedule = schedules.parse(replay, len(runs.messages))
        if not schedules.has_duplicate(schedule):
            raise UsageError(f"replay={replay!r} delivers no message twice, so it proves nothing")
        if not runs.reset and any(step.switches is not None for step in schedule):
            raise UsageError("replaying an overlap needs reset=, to compare it with one delivery")
        failure = await runs.play(schedule)
    else:
        failure = await runs.play(schedules.redeliveries(len(runs.messages)))
        if runs.reset:
            failure = failure or await runs.explore_overlaps()
            failure = failure and await runs.shrink(failure)
    if failure:
        raise AssertionError(_explain(failure, runs)) from failure.error


def _explain(failure: Failure, runs: Runs) -> str:
    last, schedule = failure.schedule[-1], schedules.show(failure.schedule)
    if last.switches == () and failure.error and not runs.caller.awaits:
        return (
            f"Delivering {last.name} from another thread raised {failure.error!r}.\n"
            "Deliveries overlap in threads, and the handler uses something that is bound to one"
            " thread, such as SQLite in memory.\n"
            "Fix: give each thread its own connection, to a file or to strict_postgres."
            " Or leave out reset=, and nothing overlaps."
        )
    if last.switches is None:
        what = f"Delivering {last.name} again"
    else:
        what = f"Overlapping two deliveries of {last.name}"
    if failure.error:
        outcome = f"raised {failure.error!r}, so the message would never be acknowledged"
    else:
        outcome = "left another state than one delivery does"
    cause, fix = _diagnose(failure)
    lines = [
        f"{what} {outcome}.",
        f"  schedule: {schedule}",
        *(f"    {turn}" for turn in failure.trace),
        f"  {last.name}: {runs.messages[last.message]!r}",
        f"  after one delivery: {failure.once!r}",
        f"  after the schedule: {failure.actual!r}",
        cause,
        f"Fix: {fix}",
        f'To run only this schedule: replay="{schedule}"',
    ]
    return "\n".join(lines)


def _diagnose(failure: Failure) -> tuple[str, str]:
    """The likely cause, and its fix."""
    *earlier, last = failure.schedule
    real = "A queue delivers at least once, so this happens in production."
    if failure.error:
        return real, "treat a message that is already done as a success."
    if only_in_order(failure.once, failure.actual):
        return (
            "The states hold the same rows in another order. With no ORDER BY, an update that"
            " changes nothing can still move a row.",
            "add an ORDER BY to observe, or sort there. If the order is part of the state, make a"
            " duplicate write nothing.",
        )
    if last.switches is None:
        return real, "claim the message under a unique key, in the transaction that applies it."
    if only_in_ids(failure.once, failure.actual):
        return (
            "The states differ only in ids. The delivery that loses a race can use up a serial"
            " number before the winner takes its own.",
            "leave serial ids out of observe. If these ids are no serials, the race is real.",
        )
    if schedules.has_duplicate(earlier):
        return (
            "An earlier duplicate changed something that observe does not show, such as the next"
            f" serial number, and {last.name} brought that to light.",
            "leave serial numbers out of observe. If it was anything else, observe that too.",
        )
    return (
        real,
        "check and mark in one step: an insert under a unique key, or a conditional update.",
    )
