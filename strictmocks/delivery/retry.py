"""Can a job be enqueued again once it has finished?"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.contract.scopes import Scope
from strictmocks.queues.adapter import JobRecord
from strictmocks.queues.enqueue import resolved, run_now
from strictmocks.queues.handle import QueueHandle

__tracebackhide__ = True


def assert_retryable(
    enqueue: Callable[[], object],
    queue: QueueHandle,
    *,
    between: Callable[[], object] | None = None,
    worker_opts: Mapping[str, Any] | None = None,
) -> Any:
    """Enqueue, fail the job, enqueue again, complete that, and enqueue again: each must be stored.

    `between` undoes whatever would stop the application from trying again. Await the result,
    unless the queue is RQ's. Give `worker_opts` if it is the worker that removes finished jobs.
    """
    libraries = queue._libraries()
    first = _Call(enqueue, queue)
    if len({library.is_async for library in libraries}) != 1:
        first.begin()  # the queue is not built yet, so only the call can tell its library
        libraries = queue._libraries()
    start = functools.partial(_check, first, queue, between, worker_opts)
    if first.is_pending or any(library.is_async for library in libraries):
        return must_await("assert_retryable", call_site(), start)
    return run_now(start())


class _Call:
    """One call of the application, and the jobs that it adds."""

    def __init__(self, enqueue: Callable[[], object], queue: QueueHandle) -> None:
        self.enqueue = enqueue
        self._queue = queue
        self._before: tuple[int, int] | None = None
        self._result: object = None

    @property
    def is_pending(self) -> bool:
        return inspect.isawaitable(self._result)

    def begin(self) -> tuple[int, int]:
        if self._before is None:
            self._before = len(self._queue.enqueued), len(self._queue.dropped)
            self._result = self.enqueue()
        return self._before

    async def new_jobs(self, name: str, hint: str) -> list[JobRecord]:
        with Scope(allow=["retained-id"]):  # reported below, with more to say
            stored, dropped = self.begin()
            await resolved(self._result)
        new = self._queue.enqueued[stored:]
        for job in self._queue.dropped[dropped:]:
            # An add that a job of this same call swallowed is plain dedupe.
            if job.id not in {added.id for added in new}:
                raise AssertionError(
                    f"[retained-id] {name} was dropped, at {job.site}: {job.reason}"
                )
        if not new:
            raise AssertionError(f"{name} enqueued nothing, {hint}")
        return new


async def _check(
    first: _Call,
    queue: Any,
    between: Callable[[], object] | None,
    worker_opts: Mapping[str, Any] | None,
) -> None:
    jobs = await first.new_jobs("The first call", "so there is nothing to retry.")
    for verb, ended in (("fail", "failed"), ("complete", "completed")):
        await _finish_all(jobs, functools.partial(getattr(queue, verb), worker_opts=worker_opts))
        if between:
            await resolved(between())
        hint = "and did not try to. If a mark stops the application, clear it in `between`."
        again = _Call(first.enqueue, queue)
        jobs = await again.new_jobs(f"After the job {ended}, the next call", hint)


async def _finish_all(jobs: list[JobRecord], finish: Callable[[Any], object]) -> None:
    """A job that waits for another can only follow it, and may wait for ever if that one fails."""
    waiting, is_first_pass = jobs, True
    while waiting:
        blocked = []
        for job in waiting:
            try:
                await resolved(finish(job.id))
            except UsageError as error:
                blocked.append((job, error))
        if len(blocked) == len(waiting):
            if is_first_pass:
                raise blocked[0][1]
            return
        waiting, is_first_pass = [job for job, _ in blocked], False
