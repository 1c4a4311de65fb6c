"""Running a queue's jobs through its library's real worker."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.queues.adapter import Runner
from strictmocks.queues.idle import QueueNeverEmptied, current_consumers
from strictmocks.queues.journal import current_journal
from strictmocks.server.current import current_backend

__tracebackhide__ = True

_SPARE_DELIVERIES = 1000
_DELIVERIES_PER_JOB = 10


@dataclass
class Worked:
    """The library's own job objects, in the order that they ran."""

    completed: list[Any] = field(default_factory=list)
    failed: list[Any] = field(default_factory=list)  # for good
    retried: list[Any] = field(default_factory=list)  # once for each delivery that will be repeated
    errors: list[BaseException] = field(default_factory=list)


async def work(
    runner: Runner, *, skip_delays: bool, raise_errors: bool, limit: int | None
) -> Worked:
    if limit is None:
        limit = _SPARE_DELIVERIES + _DELIVERIES_PER_JOB * len(current_journal().stored)
    worked, deliveries = Worked(), 0
    async with _running(runner):
        while True:
            if attempt := await runner.run_next():
                deliveries += 1
                getattr(worked, attempt.outcome).append(attempt.job)
                if attempt.error is not None:
                    worked.errors.append(attempt.error)
                    if raise_errors or not isinstance(attempt.error, Exception):
                        raise attempt.error
            elif skip_delays and (seconds := runner.next_due()) is not None:
                current_backend().advance(seconds)
            elif not deliveries and current_consumers().serve(runner.address):
                raise UsageError(
                    f"the application's own worker is taking the jobs of {runner.address.name!r},"
                    " so `work` found none. Wait for it with `await broker.idle()`."
                )
            else:
                return worked
            if deliveries > limit:
                raise QueueNeverEmptied(
                    f"The queue was not empty after {limit} deliveries. A job may be adding itself"
                    " again, or repeating on a schedule.\nFix: for a scheduler, call"
                    " broker.advance() and work() without skip_delays. If there really are more"
                    " jobs, pass limit=."
                )


@contextlib.asynccontextmanager
async def _running(runner: Runner) -> AsyncIterator[None]:
    await runner.start()
    try:
        yield
    finally:
        await runner.stop()
