"""Each way of enqueueing to RQ: what it would refuse, and what became of its jobs."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from redis.client import Redis

from strictmocks.contract.callsite import CallSite
from strictmocks.contract.scopes import is_allowed
from strictmocks.queues.adapter import Address, Batch, JobRecord
from strictmocks.queues.journal import Holder, current_journal
from strictmocks.queues.matching import snapshot
from strictmocks.queues.originals import original
from strictmocks.queues.rq.internals import (
    Callback,
    DuplicateJobError,
    Queue,
    create_job,
    import_attribute,
)
from strictmocks.server import clients, redirect
from strictmocks.server.current import current_backend
from strictmocks.server.transport import database_of

__tracebackhide__ = True

_ENQUEUE_CALL = inspect.signature(original(Queue, "enqueue_call"))
_FINISHED = {"finished": ("completed", "result_ttl"), "failed": ("failed", "failure_ttl")}


class _Enqueues(Batch):
    def __init__(
        self, site: CallSite, queue: Any, address: Address, args: Any, kwargs: Any
    ) -> None:
        self.jobs = []
        self.runs_jobs = not queue.is_async
        self._site, self._queue, self._address = site, queue, address
        self._args, self._kwargs = args, kwargs
        self._holders: list[Holder | None] = []
        self._drafts: list[Any] = []

    def plan(self, given: dict[str, Any], **schedule: object) -> "_Enqueues":
        """Add the job that RQ would build from these arguments."""
        func, args, kwargs = given.pop("func"), given.pop("args", None), given.pop("kwargs", None)
        draft = create_job(self._queue, func, args=args, kwargs=kwargs, job_id=given.get("job_id"))
        return self.plan_job(draft, {**given, **schedule})

    def plan_job(self, job: Any, opts: dict[str, Any]) -> "_Enqueues":
        job.data  # noqa: B018 - raises what RQ raises if the payload cannot be serialised
        opts = {key: value for key, value in opts.items() if value is not None}
        _refuse_local_functions(job, opts)
        opts["job_timeout"] = opts.get("timeout")  # its name in `enqueue`
        opts |= {"args": snapshot(tuple(job.args)), "kwargs": snapshot(job.kwargs)}
        record = JobRecord(
            opts.get("job_id"), job.func_name, opts["kwargs"], opts, self._address, self._site
        )
        self.jobs.append(record)
        self._drafts.append(job)
        return self

    async def store(self, send: Callable[..., Awaitable[Any]]) -> Any:
        pipeline = self._kwargs.get("pipeline")
        for client in (pipeline, *(draft.connection for draft in self._drafts)):
            if isinstance(client, Redis) and not clients.is_redirected(client):
                redirect.refuse(
                    "a pipeline or job of a real client", "open a Broker around the test"
                )
        self._holders = [self._holder(*pair) for pair in zip(self.jobs, self._drafts, strict=True)]
        try:
            result = await send(*self._args, **self._kwargs)
        except DuplicateJobError:  # unique=True
            if holder := self._holders[0]:
                current_journal().drop_duplicate(self.jobs[0], holder)
            raise
        stored = result if isinstance(result, list) else [result]
        if pipeline is None:
            self._settle(stored, {})
        else:
            self._settle_on_execute(pipeline, stored)
        return result

    def _settle(self, stored: list[Any], earlier: dict[str | None, JobRecord]) -> None:
        """`earlier` has the jobs of the same pipeline, which no holder could show."""
        journal = current_journal()
        # enqueue_many gives its jobs back in another order, so go by id, then by payload.
        chosen = {record.id for record in self.jobs}
        unnamed = [job for job in stored if job.id not in chosen]
        for record, draft, holder in zip(self.jobs, self._drafts, self._holders, strict=True):
            if record.id is None:
                at = next((at for at, job in enumerate(unnamed) if job.data == draft.data), 0)
                record.id = unnamed.pop(at).id
            journal.stored.append(record)
            if record.id in earlier:
                holder = Holder.of(earlier[record.id], record, "queued")
            earlier[record.id] = record
            if holder and holder.state not in ("completed", "failed", "canceled", "stopped"):
                fix = "give each job its own id, or pass unique=True to refuse the second."
                journal.overwrite(record, holder._replace(ways_out=fix))

    def _settle_on_execute(self, pipeline: Any, stored: list[Any]) -> None:
        """Nothing is queued until the caller executes its own pipeline, which it may never do."""
        if "execute" not in vars(pipeline):
            pipeline.execute = _Execute(pipeline.execute)
        pipeline.execute.waiting.append(functools.partial(self._settle_if_stored, stored))

    def _settle_if_stored(self, stored: list[Any], earlier: dict[str | None, JobRecord]) -> None:
        if all(self._exists(job) for job in stored):
            self._settle(stored, earlier)

    def _exists(self, job: Any) -> bool:
        return bool(current_backend().call(self._address.db, "EXISTS", job.key))

    def _holder(self, record: JobRecord, draft: Any) -> Holder | None:
        queue = self._queue
        if not record.id or not self._exists(draft):
            return None
        old = queue.job_class.fetch(record.id, queue.connection, queue.serializer)
        status = old.get_status(refresh=False).value
        if status == "created":  # saved by hand, and only now enqueued
            return None
        state, option = _FINISHED.get(status, (status, "ttl"))
        payload = old.func_name, tuple(old.args), old.kwargs
        same = old.data == draft.data or payload == (record.name, record.opts["args"], record.data)
        ways_out = f"put the attempt in the id, shorten {option}, or delete or requeue the old job."
        return Holder(
            state, payload[0], payload[1:], same, f"its {option} has not run out", ways_out
        )


def _refuse_local_functions(job: Any, opts: dict[str, Any]) -> None:
    """Raise what every worker would for a lambda or a nested function, as job or as callback.

    Any other path may be another codebase's.
    """
    callbacks = [opts[key] for key in ("on_success", "on_failure", "on_stopped") if key in opts]
    names = [(each if isinstance(each, Callback) else Callback(each)).name for each in callbacks]
    for name in (job.func_name, *names):
        if "<" in name and not is_allowed("bad-option"):
            import_attribute(name)


class _Execute:
    def __init__(self, execute: Callable[..., Any]) -> None:
        self._execute = execute
        self.waiting: list[Callable[[dict[str | None, JobRecord]], None]] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        waiting, self.waiting = self.waiting, []
        replies = self._execute(*args, **kwargs)
        earlier: dict[str | None, JobRecord] = {}
        for settle in waiting:
            settle(earlier)
        return replies


def address_of(queue: Any) -> Address:
    return Address(
        "rq",
        queue.key.removeprefix(queue.redis_queue_namespace_prefix),
        db=database_of(queue.connection),
    )


def planner(name: str) -> Callable[..., Batch] | None:
    """The `plan` of the Queue method with this name, if it enqueues."""
    if (fill := _FILLERS.get(name)) is None:
        return None

    def plan(site: CallSite, queue: Any, /, *args: Any, **kwargs: Any) -> Batch:
        batch = _Enqueues(site, queue, address_of(queue), args, kwargs)
        fill(batch, *args, **kwargs)
        return batch

    fill.__qualname__ = f"Queue.{name}"  # so that a wrong argument's TypeError reads as RQ's
    return plan


def _enqueue(batch: _Enqueues, /, f: Any, *args: Any, **kwargs: Any) -> None:
    batch.plan(Queue.parse_args(f, *args, **kwargs)._asdict())


def _enqueue_at(batch: _Enqueues, /, datetime: Any, f: Any, *args: Any, **kwargs: Any) -> None:
    batch.plan(Queue.parse_args(f, *args, **kwargs)._asdict(), datetime=datetime)


def _enqueue_in(batch: _Enqueues, /, time_delta: Any, func: Any, *args: Any, **kwargs: Any) -> None:
    batch.plan(Queue.parse_args(func, *args, **kwargs)._asdict(), time_delta=time_delta)


def _enqueue_call(batch: _Enqueues, /, *args: Any, **kwargs: Any) -> None:
    given = dict(_ENQUEUE_CALL.bind(None, *args, **kwargs).arguments)
    del given["self"]
    batch._args, batch._kwargs = (), dict(given)
    batch.plan(given)


def _enqueue_many(
    batch: _Enqueues, /, job_datas: Iterable[Any], pipeline: Any = None, group_id: Any = None
) -> None:
    given = list(job_datas)
    batch._args, batch._kwargs = (given,), {"pipeline": pipeline, "group_id": group_id}
    for job_data in given:
        batch.plan(job_data._asdict())


def _enqueue_job(
    batch: _Enqueues, /, job: Any, pipeline: Any = None, *args: Any, **kwargs: Any
) -> None:
    batch._args, batch._kwargs = (job,), {"pipeline": pipeline, **kwargs}
    batch._kwargs |= zip(("at_front", "unique"), args, strict=False)
    batch.plan_job(job, {**batch._kwargs, "job_id": job.id})


def _schedule_job(
    batch: _Enqueues, /, job: Any, datetime: Any, pipeline: Any = None, unique: bool = False
) -> None:
    batch._args, batch._kwargs = (job, datetime), {"pipeline": pipeline, "unique": unique}
    batch.plan_job(job, {"job_id": job.id, "datetime": datetime, "unique": unique})


_FILLERS: dict[str, Callable[..., None]] = {
    "enqueue": _enqueue,
    "enqueue_at": _enqueue_at,
    "enqueue_in": _enqueue_in,
    "enqueue_call": _enqueue_call,
    "enqueue_many": _enqueue_many,
    "enqueue_job": _enqueue_job,
    "schedule_job": _schedule_job,
}
