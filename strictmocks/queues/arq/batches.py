"""arq's one way of enqueueing: what it would refuse, and what became of the job."""

from collections.abc import Awaitable, Callable
from typing import Any

from strictmocks.contract.callsite import CallSite
from strictmocks.queues.adapter import Address, Batch, JobRecord
from strictmocks.queues.arq import internals
from strictmocks.queues.arq.rules import OPTIONS
from strictmocks.queues.journal import Holder, current_journal
from strictmocks.queues.matching import snapshot
from strictmocks.server.current import current_backend

__tracebackhide__ = True


class Enqueue(Batch):
    def __init__(
        self, site: CallSite, pool: Any, home: Address, /, function: str, *args: Any, **kwargs: Any
    ) -> None:
        self._pool = pool
        self._call = (function, *args), kwargs
        opts = {key: kwargs[key] for key in OPTIONS if kwargs.get(key) is not None}
        payload = {key: value for key, value in kwargs.items() if key not in OPTIONS}
        internals.serialize_job(function, args, payload, None, 0, serializer=pool.job_serializer)
        address = home._replace(name=opts.setdefault("_queue_name", home.name))
        opts |= {"args": snapshot(args), "kwargs": snapshot(payload)}
        self.jobs = [JobRecord(opts.get("_job_id"), function, opts["kwargs"], opts, address, site)]

    async def store(self, send: Callable[..., Awaitable[Any]]) -> Any:
        (record,), (args, kwargs) = self.jobs, self._call
        job = await send(*args, **kwargs)
        if job is None:
            current_journal().drop_duplicate(record, self._holder(record))
        else:
            record.id = job.job_id
            current_journal().stored.append(record)
        return job

    def _holder(self, record: JobRecord) -> Holder:
        def read(prefix: str) -> Any:
            return current_backend().call(record.address.db, "GET", f"{prefix}{record.id}")

        deserializer = self._pool.job_deserializer
        if kept := read(internals.result_key_prefix):
            old = internals.deserialize_result(kept, deserializer=deserializer)
            state = "completed" if old.success else "failed"
        elif queued := read(internals.job_key_prefix):
            old, state = internals.deserialize_job(queued, deserializer=deserializer), "unfinished"
        else:
            return Holder("racing", record.name, record.data, same_payload=True)
        payload = tuple(old.args), old.kwargs
        same = (old.function, *payload) == (record.name, record.opts["args"], record.data)
        ways_out = (
            "leave out _job_id, or put the attempt in it; or set keep_result=0 on the worker."
        )
        return Holder(
            state, old.function, payload, same, "its keep_result has not run out", ways_out
        )
