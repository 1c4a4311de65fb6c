"""Can a job be enqueued again once it has finished?"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.scopes import Scope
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
    start = functools.partial(_check, enqueue, queue, between, worker_opts)
    if any(library.is_async for library in queue._libraries()) or not queue._libraries():
        return must_await("assert_retryable", call_site(), start)
    return run_now(start())


async def _check(
    enqueue: Callable[[], object],
    queue: Any,
    between: Callable[[], object] | None,
    worker_opts: Mapping[str, Any] | None,
) -> None:
    jobs = await _new_jobs(enqueue, queue, "The first call", "so there is nothing to retry.")
    for verb, ended in (("fail", "failed"), ("complete", "completed")):
        for job in jobs:
            await resolved(getattr(queue, verb)(job.id, worker_opts=worker_opts))
        if between:
            await resolved(between())
        hint = "and did not try to. If a mark stops the application, clear it in `between`."
        jobs = await _new_jobs(enqueue, queue, f"After the job {ended}, the next call", hint)


async def _new_jobs(enqueue: Callable[[], object], queue: QueueHandle, call: str, hint: str) -> Any:
    stored, dropped = len(queue.enqueued), len(queue.dropped)
    with Scope(allow=["retained-id"]):  # reported below, with more to say
        await resolved(enqueue())
    # An add that a job of this same call swallowed is plain dedupe.
    new = queue.enqueued[stored:]
    for job in queue.dropped[dropped:]:
        if job.id not in {added.id for added in new}:
            raise AssertionError(f"[retained-id] {call} was dropped, at {job.site}: {job.reason}")
    if not new:
        raise AssertionError(f"{call} enqueued nothing, {hint}")
    return new
