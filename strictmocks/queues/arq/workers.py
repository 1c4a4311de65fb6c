"""arq's real Worker: stepped by `work`, or left to run inside a Broker."""

import contextlib
import dataclasses
import inspect
import time
from asyncio import CancelledError
from collections.abc import Callable, Coroutine, Mapping
from datetime import UTC, datetime
from typing import Any

from strictmocks.contract.enforce import refuse
from strictmocks.contract.errors import UsageError
from strictmocks.queues.adapter import Address, Attempt, Runner
from strictmocks.queues.arq import internals
from strictmocks.queues.arq.rules import check_keywords
from strictmocks.queues.idle import Consumer, current_consumers
from strictmocks.queues.journal import current_journal
from strictmocks.server.current import current_backend
from strictmocks.server.tether import run_tethered
from strictmocks.server.transport import database_of

__tracebackhide__ = True


class ArqRunner(Runner):
    def __init__(self, pool: Any, home: Address, functions: Any, opts: Mapping[str, Any]) -> None:
        if isinstance(functions, type | dict):  # the application's WorkerSettings
            settings = {
                "queue_name": internals.default_queue_name,
                **internals.get_kwargs(functions),
            }
        else:
            settings = {
                "functions": [functions] if callable(functions) else functions,
                "queue_name": home.name,
                "job_serializer": pool.job_serializer,
                "job_deserializer": pool.job_deserializer,
            }
        self._pool = pool
        self._opts = {**settings, **opts, "redis_pool": pool, "handle_signals": False}
        server = self._opts.get("redis_settings")
        if server and server.database != home.db and not pool._any_database:
            raise UsageError(
                f"these settings work database {server.database}, and this queue is in database"
                f" {home.db}, so its jobs would never run"
            )
        self.address = home._replace(name=self._opts["queue_name"] or home.name)
        self._now = 0  # when it last looked for a job, in milliseconds
        self._worker: Any = None
        self._outcome: tuple[object, BaseException | None] | None = None

    async def start(self) -> None:
        self._worker = worker = internals.Worker(**self._opts)
        worker.functions = supervised(worker.functions, self.address, self._note)
        worker.ctx["redis"] = self._pool
        if worker.on_startup:
            await worker.on_startup(worker.ctx)

    async def stop(self) -> None:
        if self._worker.on_shutdown:
            await self._worker.on_shutdown(self._worker.ctx)

    async def run_next(self) -> Attempt | None:
        self._now, skipped = _now(), 0
        while ids := self._ask("ZRANGEBYSCORE", "-inf", str(self._now), "LIMIT", str(skipped), "1"):
            if attempt := await self._run(ids[0].decode()):
                return attempt
            skipped += 1  # another worker has it
        return None

    async def finish(self, job_id: str, result: object, error: Exception | None) -> Attempt:
        async def outcome(*args: object, **kwargs: object) -> object:
            if error:
                raise error
            return result

        if record := current_journal().latest(job_id):
            self.address = record.address
        if (job := self._definition(job_id)) is None or self._ask("ZSCORE", job_id) is None:
            raise UsageError(f"cannot finish the job {job_id!r}, which is not in the queue")
        function = internals.func(outcome, name=job.function)
        self._opts |= {
            "functions": [function],
            "retry_jobs": False,
            "queue_name": self.address.name,
        }
        await self.start()
        self._ask("ZADD", "1", job_id)  # due since long ago
        if attempt := await self._run(job_id):
            return attempt
        raise UsageError(f"cannot finish the job {job_id!r}, which is running")

    def next_due(self) -> float | None:
        first = self._ask("ZRANGEBYSCORE", str(self._now), "+inf", "WITHSCORES", "LIMIT", "0", "1")
        return (max(float(first[1]) - _now(), 0) + 1) / 1000 if first else None

    async def _run(self, job_id: str) -> Attempt | None:
        worker, job = self._worker, self._definition(job_id)
        self._outcome, completed, failed = None, worker.jobs_complete, worker.jobs_failed
        await worker.start_jobs([job_id.encode()])
        if job_id not in worker.tasks:
            return None
        await worker.tasks.pop(job_id)
        value, error = self._outcome or (None, None)
        if worker.jobs_complete > completed:
            success = await self._has_readable_result(job_id)
            return Attempt(_result(job, job_id, self.address, value, success=success), "completed")
        if worker.jobs_failed == failed:  # the function raised Retry, which is no error
            return Attempt(_result(job, job_id, self.address, error, success=False), "retried")
        if not isinstance(error, Exception):  # the worker's own: unknown, expired, aborted...
            kept = await self._kept(job_id)
            error = kept.result if kept else RuntimeError(f"arq could not run the job {job_id!r}")
        result = _result(job, job_id, self.address, error, success=False)
        return Attempt(result, "failed", None if isinstance(error, CancelledError) else error)

    async def _has_readable_result(self, job_id: str) -> bool:
        """False if `Job.result()` would raise, since the serializer could not carry it."""
        try:
            return (kept := await self._kept(job_id)) is None or bool(kept.success)
        except internals.DeserializationError:
            return False

    async def _kept(self, job_id: str) -> Any:
        deserializer = self._worker.job_deserializer
        return await internals.Job(job_id, self._pool, _deserializer=deserializer).result_info()

    def _note(self, value: object, error: BaseException | None) -> None:
        self._outcome = value, error

    def _definition(self, job_id: str) -> Any:
        stored = current_backend().call(self.address.db, "GET", internals.job_key_prefix + job_id)
        deserializer = self._opts.get("job_deserializer")
        with contextlib.suppress(internals.DeserializationError):  # the worker will fail it
            return stored and internals.deserialize_job(stored, deserializer=deserializer)
        return None

    def _ask(self, command: str, *args: str) -> Any:
        return current_backend().call(self.address.db, command, self.address.name, *args)


def _now() -> int:
    return round(time.time() * 1000)


def _result(job: Any, job_id: str, address: Address, value: object, *, success: bool) -> Any:
    """Built here, since arq keeps none when keep_result is 0."""
    now = datetime.now(UTC)
    unknown: dict[str, Any] = {
        "function": "<unknown>",
        "args": (),
        "kwargs": {},
        "job_try": None,
        "score": None,
    }
    fields = {**unknown, "enqueue_time": now, **(vars(job) if job else {}), "job_id": job_id}
    times = {"start_time": now, "finish_time": now}
    return internals.JobResult(
        **fields, **times, success=success, result=value, queue_name=address.name
    )


def supervised(
    functions: Mapping[str, Any],
    address: Address,
    note: Callable[[object, BaseException | None], None] = lambda value, error: None,
) -> dict[str, Any]:
    """The worker's functions, each behind the checks that can only be made when a job runs."""

    def supervise(function: Any) -> Any:
        async def run(ctx: dict[str, Any], /, *args: Any, **kwargs: Any) -> object:
            claim = internals.in_progress_key_prefix + ctx["job_id"]
            stalls = current_journal().take_fault("job", address) is not None
            try:
                _check_keywords(function.coroutine, kwargs, ctx["job_id"])
                with current_backend().pinning(address.db, claim):
                    value = await function.coroutine(ctx, *args, **kwargs)
            except BaseException as error:
                note(None, error)
                if not stalls:
                    raise
            if stalls:
                raise internals.RetryJob  # as when a dead worker's claim runs out
            note(value, None)
            return value

        return dataclasses.replace(function, coroutine=run)

    return {name: supervise(function) for name, function in functions.items()}


def _check_keywords(coroutine: Callable[..., Any], kwargs: Mapping[str, Any], job_id: str) -> None:
    if any(check_keywords(kwargs)):
        parameters = inspect.signature(coroutine).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            record = current_journal().latest(job_id)
            refuse(
                check_keywords(kwargs.keys() - parameters.keys()), record.site if record else None
            )


def main(real: Callable[..., Any], worker: Any) -> Coroutine[Any, Any, None]:
    db = worker.redis_settings.database if worker.redis_settings else database_of(worker.pool)
    address = Address("arq", worker.queue_name, db=db)

    def has_work() -> bool:
        return bool(current_backend().call(db, "ZCOUNT", address.name, "-inf", str(_now())))

    async def run() -> None:
        functions = worker.functions
        worker.functions = supervised(functions, address)
        try:
            with current_consumers().running(Consumer(address, has_work)):
                await real(worker)
        finally:
            worker.functions = functions

    return run_tethered(
        current_backend(), run, lambda: [*worker.tasks.values(), *worker.job_tasks.values()]
    )
