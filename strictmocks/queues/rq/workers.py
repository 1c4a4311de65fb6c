"""RQ's real worker: stepped by `work`, or left to run inside a Broker."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.queues import libraries
from strictmocks.queues.adapter import Address, Attempt, Runner
from strictmocks.queues.idle import Consumer, current_consumers
from strictmocks.queues.journal import current_journal
from strictmocks.queues.rq import internals
from strictmocks.queues.rq.batches import address_of
from strictmocks.server import patches, redirect
from strictmocks.server.current import current_backend
from strictmocks.server.tether import tethered

__tracebackhide__ = True


class RQRunner(Runner):
    def __init__(self, queue: Any, address: Address, opts: Mapping[str, Any]) -> None:
        self._queue, self.address = queue, address
        own = {"serializer": queue.serializer, "job_class": queue.job_class, **opts}
        own["exception_handlers"] = [self._note_error, *opts.get("exception_handlers", ())]
        self._worker = internals.SteppedWorker(
            [queue], connection=queue.connection, prepare_for_work=False, **own
        )
        self._error: BaseException | None = None

    async def run_next(self) -> Attempt | None:
        queue = self._queue
        if (due := self._first_scheduled()) is not None and due <= time.time():
            internals.enqueue_due_jobs(queue)
        found = queue.dequeue_any(
            [queue], None, queue.connection, job_class=queue.job_class, serializer=queue.serializer
        )
        return self._run(found[0]) if found else None

    async def finish(self, job_id: str, result: object, error: Exception | None) -> Attempt:
        def outcome() -> object:
            if error:
                raise error
            return result

        job = self._queue.fetch_job(job_id)
        state = job.get_status().value if job else "not in the queue"
        if state not in ("queued", "scheduled"):
            raise UsageError(f"cannot finish the job {job_id!r}, which is {state}")
        self._queue.remove(job)
        self._queue.scheduled_job_registry.remove(job)
        job.retries_left = None
        internals.run_instead(job, outcome)
        return self._run(job)

    def next_due(self) -> float | None:
        due = self._first_scheduled()
        return None if due is None else max(due - time.time(), 0) + 0.001

    def _first_scheduled(self) -> float | None:
        key = self._queue.scheduled_job_registry.key
        first = current_backend().call(self.address.db, "ZRANGE", key, "0", "0", "WITHSCORES")
        return float(first[1]) if first else None

    def _run(self, job: Any) -> Attempt:
        self._error, self._worker.has_completed = None, False
        self._worker.is_stalled = current_journal().take_fault("job", self.address) is not None
        with patches.held(), _no_running_loop():
            libraries.divert(self.address.library)  # a job may build a queue on its own connection
            self._worker.execute_job(job, self._queue)
        if self._worker.is_stalled:  # RQ retries an abandoned job only if it has retries left
            self._queue.started_job_registry.cleanup(math.inf)
            job.refresh()
        if self._worker.has_completed:  # a repeating job is queued again by now
            return Attempt(job, "completed")
        has_failed = job.get_status(refresh=False) == "failed"
        return Attempt(job, "failed" if has_failed else "retried", self._error)

    def _note_error(self, job: object, kind: object, error: BaseException, trace: object) -> None:
        self._error = error


def work(real: Callable[..., Any], worker: Any, /, *args: Any, **kwargs: Any) -> Any:
    consumers = [Consumer(address_of(queue), partial(_has_work, queue)) for queue in worker.queues]
    with tethered(current_backend()), current_consumers().running(*consumers), _no_running_loop():
        return real(worker, *args, **kwargs)


def _has_work(queue: Any) -> bool:
    keys = queue.key, queue.intermediate_queue_key, queue.started_job_registry.key
    return bool(current_backend().call(address_of(queue).db, "EXISTS", *keys))


@contextmanager
def _no_running_loop() -> Iterator[None]:
    """A real worker has none, so its jobs may call asyncio.run. An async test's loop is blocked."""
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop:
            asyncio.set_event_loop(loop)


def execute_in_process(real: Callable[..., Any], worker: Any, job: Any, queue: Any) -> None:
    """A work horse would change its own copy of the in-process Redis, or reach a real one."""
    internals.SimpleWorker.execute_job(worker, job, queue)


def refuse_scheduler_process(*args: object) -> None:
    redirect.refuse("RQ's scheduler process", "use burst=True, or queue.work(skip_delays=True)")
