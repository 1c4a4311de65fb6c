"""StrictArqRedis, and the adapter that describes arq to the shared code."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any
from unittest.mock import AsyncMock, NonCallableMock

from strictmocks.contract.callsite import CallSite
from strictmocks.queues import libraries
from strictmocks.queues.adapter import Address, Batch, JobRecord, Library, Method, Runner
from strictmocks.queues.arq import batches, workers
from strictmocks.queues.arq.internals import ArqRedis, Job, Worker, connections
from strictmocks.queues.arq.rules import OPTIONS
from strictmocks.queues.enqueue import is_storing
from strictmocks.queues.journal import current_journal
from strictmocks.queues.originals import original
from strictmocks.queues.strict import AsyncStrict
from strictmocks.server import clients, redirect, transport
from strictmocks.server.patches import Diversion

__tracebackhide__ = True

_SPIED = ("enqueue_job", "queued_jobs", "all_job_results", "ping", "close", "aclose")
_OWN_ARGUMENTS = ("job_serializer", "job_deserializer", "default_queue_name", "expires_extra_ms")


class Arq(Library):
    name = "arq"
    is_async = True
    queue_class = ArqRedis
    id_option = "_job_id"
    option_names = (*OPTIONS, "args", "kwargs")

    def __init__(self) -> None:
        plans = {"enqueue_job": self._plan}
        self.methods = {n: Method(self, n, original(ArqRedis, n), plans.get(n)) for n in _SPIED}

    def is_internal(self, module: str) -> bool:
        own = module.startswith(("arq.", "redis.", "strictmocks.queues.arq."))
        return own and module != "arq.worker"  # which enqueues the application's cron jobs

    def address(self, queue: Any) -> Address:
        return Address("arq", queue.default_queue_name, db=transport.database_of(queue))

    def open(self, address: Address) -> "StrictArqRedis":
        settings = current_journal().known.get(address, {})
        pool = StrictArqRedis(default_queue_name=address.name, db=address.db, **settings)
        pool._is_one_queue = True
        return pool

    def job_of(self, record: JobRecord) -> Any:
        pool = self.open(record.address)
        return Job(record.id, pool, record.address.name, pool.job_deserializer)

    def runner(self, queue: Any, processor: Any, opts: Mapping[str, Any]) -> Runner:
        return workers.ArqRunner(queue, self.address(queue), processor, opts)

    def settings_of(self, queue: Any) -> dict[str, Any]:
        return {"job_serializer": queue.job_serializer, "job_deserializer": queue.job_deserializer}

    def is_named(self, job: JobRecord, name: Any) -> bool:
        return bool((name.__qualname__ if inspect.isroutine(name) else name) == job.name)

    def diversions(self) -> list[Diversion]:
        return [
            Diversion(Worker, "main", workers.main),
            Diversion(connections, "serialize_job", _refuse_unspied),
        ]

    def _plan(self, site: CallSite, pool: Any, /, *args: Any, **kwargs: Any) -> Batch:
        return batches.Enqueue(site, pool, self.address(pool), *args, **kwargs)


LIBRARY = Arq()


def _refuse_unspied(real: Callable[..., bytes], /, *args: Any, **kwargs: Any) -> bytes:
    if not is_storing.get():
        redirect.refuse("an enqueue_job that was bound before the Broker", "call it on its pool")
    return real(*args, **kwargs)


class StrictArqRedis(AsyncStrict, transport.AsyncClient, ArqRedis, library=LIBRARY):  # type: ignore[misc]
    """A real `ArqRedis` that runs in process, and records its calls like AsyncMock.

    It answers for every arq queue in its database. Of the connection arguments, only `db` is used.
    """

    enqueue_job: AsyncMock
    close: AsyncMock
    aclose: AsyncMock

    _is_one_queue = False

    def __init__(
        self, pool_or_conn: Any = None, *args: Any, db: int | None = None, **kwargs: Any
    ) -> None:
        if (given := pool_or_conn or kwargs.get("connection_pool")) and not isinstance(
            given, NonCallableMock
        ):
            db = given.connection_kwargs.get("db") or 0
        own = {name: kwargs[name] for name in _OWN_ARGUMENTS if name in kwargs}
        ArqRedis.__init__(self, clients.async_pool(int(db or 0)), *args, **own)
        self._attach(any_database=db is None)

    def _is_at(self, address: Address, own: Address) -> bool:
        return address == (own if self._is_one_queue else own._replace(name=address.name))

    def _operand(self) -> Any:
        return super()._operand() if self._stands_for_all else self


libraries.adapter_loaded(LIBRARY)
