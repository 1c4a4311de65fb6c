"""StrictRQQueue, and the adapter that describes RQ to the shared code."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any
from unittest.mock import MagicMock, NonCallableMock

from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.queues import libraries, working
from strictmocks.queues.adapter import Address, JobRecord, Library, Method, Runner
from strictmocks.queues.enqueue import run_now, surfacing
from strictmocks.queues.journal import current_journal
from strictmocks.queues.originals import public_methods
from strictmocks.queues.rq import batches, internals, workers
from strictmocks.queues.rq.internals import Queue
from strictmocks.queues.strict import Strict, failure, unique_name
from strictmocks.server import clients
from strictmocks.server.patches import Diversion
from strictmocks.server.transport import database_of

__tracebackhide__ = True

# These enqueue on the application's behalf: @job's delay(), a Group, and the cron scheduler.
_PRODUCERS = ("rq.decorators", "rq.group", "rq.cron")


class RQ(Library):
    name = "rq"
    is_async = False
    queue_class = Queue
    id_option = "job_id"
    option_names = (*internals.EnqueueArgs._fields[1:], "job_timeout", "datetime", "time_delta")
    dedupe_errors = (internals.DuplicateJobError,)

    def __init__(self) -> None:
        self.methods = {
            name: Method(self, name, real, batches.planner(name))
            for name, real in public_methods(Queue).items()
        }

    def is_internal(self, module: str) -> bool:
        return module.startswith(("rq.", "strictmocks.queues.rq.")) and module not in _PRODUCERS

    def address(self, queue: Any) -> Address:
        return batches.address_of(queue)

    def open(self, address: Address) -> "StrictRQQueue":
        settings = current_journal().known.get(address, {})
        return StrictRQQueue(address.name, clients.sync_client(address.db), **settings)

    def job_of(self, record: JobRecord) -> Any:
        if job := self.open(record.address).fetch_job(str(record.id)):
            return job
        raise UsageError(
            f"RQ no longer has the job {record.id!r}: read what `work` returned, or its `opts`"
        )

    def runner(self, queue: Any, processor: Any, opts: Mapping[str, Any]) -> Runner:
        return workers.RQRunner(queue, self.address(queue), opts)

    def is_in_process(self, queue: Any) -> bool:
        return clients.is_in_process(queue.connection)

    def settings_of(self, queue: Any) -> dict[str, Any]:
        return {"serializer": queue.serializer, "job_class": queue.job_class}

    def is_named(self, job: JobRecord, name: Any) -> bool:
        if inspect.isroutine(name):
            # A bound method is stored by its bare name.
            return job.name in (internals.resolve_function_reference(name)[1], name.__name__)
        return bool(name == job.name) or job.name.endswith(f".{name}")

    def diversions(self) -> list[Diversion]:
        return [
            Diversion(Queue, "__init__", _build_queue),
            Diversion(internals.BaseWorker, "work", workers.work),
            Diversion(internals.Worker, "execute_job", workers.execute_in_process),
            Diversion(internals.RQScheduler, "start", workers.refuse_scheduler_process),
        ]


LIBRARY = RQ()


def _build_queue(real: Callable[..., None], queue: Any, /, *args: Any, **kwargs: Any) -> None:
    with surfacing(call_site()):
        real(queue, *args, **kwargs)
    current_journal().meet(LIBRARY.address(queue), queue)


class StrictRQQueue(Strict, Queue, library=LIBRARY):
    """A real `rq.Queue` that runs in process, and records its calls like MagicMock.

    Of `connection`, only its database number is used. With no arguments, it shares jobs with none.
    """

    enqueue: MagicMock
    enqueue_at: MagicMock
    enqueue_in: MagicMock
    enqueue_call: MagicMock
    enqueue_many: MagicMock

    def __init__(
        self, name: str | None = None, connection: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if name is None:
            name = unique_name() if connection is None else "default"
        if connection is None or isinstance(connection, NonCallableMock):
            client = clients.sync_client()
        else:
            decode = connection.get_encoder().decode_responses  # breaks RQ here as it does there
            client = clients.sync_client(database_of(connection), decode=decode)
        internals.init_queue(self, name, client, *args, **kwargs)
        self._attach(any_database=connection is None)

    def work(
        self,
        *,
        skip_delays: bool = False,
        raise_errors: bool = True,
        limit: int | None = None,
        worker_opts: Mapping[str, Any] | None = None,
    ) -> working.Worked:
        """Run the jobs that are ready through RQ's real worker. See `StrictQueue.work`."""
        runner = self._runner(None, worker_opts)
        return run_now(
            working.work(runner, skip_delays=skip_delays, raise_errors=raise_errors, limit=limit)
        )

    def complete(
        self, job_id: str, result: object = None, *, worker_opts: Mapping[str, Any] | None = None
    ) -> Any:
        """Complete this job now, without calling its function, and return it."""
        return run_now(self._finish(job_id, result, None, worker_opts))

    def fail(
        self,
        job_id: str,
        error: Exception | type[Exception] | None = None,
        *,
        worker_opts: Mapping[str, Any] | None = None,
    ) -> Any:
        """Fail this job now and for good, whatever retries it has left, and return it."""
        return run_now(self._finish(job_id, None, failure(error), worker_opts))


libraries.adapter_loaded(LIBRARY)
