"""BullMQ's real Worker: stepped by `work`, or left to run inside a Broker."""

import asyncio
import itertools
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from strictmocks.contract.enforce import refuse
from strictmocks.contract.errors import UsageError
from strictmocks.queues.adapter import Address, Attempt, Runner
from strictmocks.queues.bullmq import internals, job_rules, keys
from strictmocks.queues.idle import Consumer, Consumers
from strictmocks.queues.journal import current_journal
from strictmocks.server import clients
from strictmocks.server.backend import Backend
from strictmocks.server.current import current_backend
from strictmocks.server.tether import run_tethered

__tracebackhide__ = True

_TURNS_TO_WIND_DOWN = 5
_DELAY_SCALE = 0x1000  # a delayed job's score is its time in milliseconds, then a counter


class BullRunner(Runner):
    def __init__(self, queue: Any, processor: Any, opts: Mapping[str, Any]) -> None:
        refuse(job_rules.check_worker("any", opts))
        self.address = address = keys.address_of(queue)
        client = clients.async_client(address.db, decode=True)
        own = {"connection": client, "prefix": address.prefix, "autorun": False}
        self._worker = worker = object.__new__(internals.Worker)
        with internals.scripts_from_cache():
            internals.init_worker(worker, address.name, processor, {**opts, **own})
        self._tokens = (f"{worker.id}:{number}" for number in itertools.count(1))
        self._events: dict[str, Any] = {}
        worker.on("completed", lambda job, result: self._events.update(completed=result))
        worker.on("failed", lambda job, error: self._events.update(failed=error))
        worker.on("stalled", lambda job_id: self._events.update(stalled=job_id))
        worker.on("error", lambda error, *_: self._events.update(error=error))

    async def run_next(self) -> Attempt | None:
        job = await self._worker.moveToActive(next(self._tokens))
        return await self._process(job) if job else None

    async def finish(self, job_id: str, result: object, error: Exception | None) -> Attempt:
        async def processor(job: Any, token: str) -> object:
            job.discarded = True  # no retry
            if error:
                raise error
            return result

        self._worker.processor = processor
        return await self._process(await self._activate(job_id))

    def next_due(self) -> float | None:
        address = self.address
        if _is_queued(address) and self._worker.limitUntil:
            return float(self._worker.limitUntil + 1) / 1000
        if first := keys.ask(address, "ZRANGE", "delayed", "0", "0", "WITHSCORES"):
            return max((float(first[1]) // _DELAY_SCALE + 1) / 1000 - time.time(), 0.001)
        return None

    async def _process(self, job: Any) -> Attempt:
        events = self._events
        events.clear()
        await supervise_job(internals.process_job, self._worker, job, job.token)
        if "error" in events and "stalled" not in events:
            raise events["error"]  # the worker's own, which leaves the job active
        if "failed" in events:
            error = None if job.deferredFailure else events["failed"]
            return Attempt(job, "failed" if job.finishedOn else "retried", error)
        return Attempt(job, "completed" if "completed" in events else "retried")

    async def _activate(self, job_id: str) -> Any:
        """Bring one job to the front, and have the worker fetch it."""
        address = self.address
        job = await internals.Job.fromId(self._worker, job_id)
        state = await job.getState() if job else "not in the queue"
        if state not in ("waiting", "delayed", "prioritized"):
            raise UsageError(f"cannot finish the job {job_id!r}, which is {state}")
        if keys.ask(address, "HEXISTS", "meta", "paused"):
            raise UsageError(f"cannot finish the job {job_id!r} while its queue is paused")
        if state == "delayed":
            await job.promote()
        # By hand, since `changePriority` fails in the 2.x clients.
        keys.ask(address, "ZREM", "prioritized", job_id)
        keys.ask(address, "LREM", "wait", "0", job_id)
        keys.ask(address, "RPUSH", "wait", job_id)
        if job := await self._worker.moveToActive(next(self._tokens)):
            return job
        raise UsageError(
            f"cannot finish the job {job_id!r}: its queue is at a rate or concurrency limit"
        )


async def supervise_job(real: Callable[..., Any], worker: Any, job: Any, token: str) -> None:
    """Keep the job's lock whatever the clock does, or lose it if the test asked for a stall."""
    backend, address = current_backend(), keys.address_of(worker)
    lock = keys.key(address, f"{job.id}:lock")
    journal = current_journal()
    if record := journal.latest(job.id, address):
        record.delivered = job
    if journal.take_fault("job", address) is None:
        with backend.pinning(address.db, lock):
            await real(worker, job, token)
        return
    backend.call(address.db, "DEL", lock)
    await real(worker, job, token)
    for _ in ("mark the active jobs", "recover those that have no lock"):
        keys.ask(address, "DEL", "stalled-check")
        await worker.runStalledJobsCheck()


def run(real: Callable[..., Any], worker: Any) -> Coroutine[Any, Any, None]:
    async def start() -> None:
        consumer = Consumer(keys.address_of(worker), lambda: _has_work(worker))
        with backend.companion(Consumers).running(consumer):
            await real(worker)

    backend = current_backend()
    backend.companion(_wake_on_advance)
    return run_tethered(backend, start, lambda: internals.tasks_of(worker))


def run_events(real: Callable[..., Any], events: Any) -> Coroutine[Any, Any, None]:
    return run_tethered(current_backend(), lambda: real(events), list)


async def process_job(real: Callable[..., Any], worker: Any, job: Any, token: str) -> None:
    """For the application's own worker, which keeps its processor's errors to itself."""
    journal, known = current_journal(), job.stacktrace[-1:]
    await supervise_job(real, worker, job, token)
    if (latest := job.stacktrace[-1:]) and not (known and known[0] is latest[0]):
        entry = f"{job.name!r} id={job.id!r} in {worker.name!r}:\n{latest[0].rstrip()}"
        journal.remark("Errors in the application's workers", lambda: entry)


async def close(real: Callable[..., Any], worker: Any, /, *args: Any, **kwargs: Any) -> None:
    # Older workers sit out their blocking read, which takes five seconds.
    worker.closing = True
    backend = current_backend()
    await asyncio.sleep(0)  # a read that is about to start must be there to release
    backend.release_waits(keys.key(keys.address_of(worker), "marker").encode())
    await real(worker, *args, **kwargs)
    for _ in range(_TURNS_TO_WIND_DOWN):  # or the Broker would take it for one left running
        await asyncio.sleep(0)


def _has_work(worker: Any) -> bool:
    address = keys.address_of(worker)
    if keys.ask(address, "LLEN", "active"):
        return True
    due = keys.ask(address, "ZCOUNT", "delayed", "0", str(time.time() * 1000 * _DELAY_SCALE))
    return bool(due or _is_queued(address)) and not _is_held(worker, address)


def _is_held(worker: Any, address: Address) -> bool:
    """By a pause, or by the queue's or the worker's rate limit."""
    paused, most = keys.ask(address, "HMGET", "meta", "paused", "max")
    most = most or (worker.opts.get("limiter") or {}).get("max")
    is_limited = most and float(keys.ask(address, "GET", "limiter") or 0) >= float(most)
    return bool(paused or getattr(worker, "paused", False) or is_limited)


def _is_queued(address: Address) -> bool:
    return bool(keys.ask(address, "LLEN", "wait") or keys.ask(address, "ZCARD", "prioritized"))


def _wake_on_advance(backend: Backend) -> None:
    # A rate-limited worker blocks for longer than the limit lasts.
    backend.on_advance.append(lambda: backend.release_waits(b":marker"))
