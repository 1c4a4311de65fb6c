"""StrictQueue, and the adapter that describes BullMQ to the shared code."""

from collections.abc import Callable, Mapping
from typing import Any
from unittest.mock import AsyncMock

from strictmocks.contract.callsite import call_site
from strictmocks.contract.enforce import refuse
from strictmocks.queues import enqueue, libraries
from strictmocks.queues.adapter import Address, JobRecord, Library, Method, Runner
from strictmocks.queues.bullmq import batches, constructors, internals, job_rules, keys, workers
from strictmocks.queues.bullmq.internals import FlowProducer, Job, Queue, Worker
from strictmocks.queues.bullmq.options import NODE_JOB_OPTIONS
from strictmocks.queues.bullmq.value_rules import check_values
from strictmocks.queues.journal import current_journal
from strictmocks.queues.originals import original, public_methods
from strictmocks.queues.strict import AsyncStrict, unique_name
from strictmocks.server import link, redirect
from strictmocks.server.patches import Diversion

__tracebackhide__ = True

_NOT_AWAITED = ("toKey", "sanitizeJobTypes")  # the other plain methods return awaitables
_PLANS: dict[str, Callable[..., Any]] = {
    "add": batches.plan_add,
    "addBulk": batches.plan_bulk,
    "upsertJobScheduler": batches.plan_scheduler,
}


class BullMQ(Library):
    name = "bullmq"
    is_async = True
    queue_class = Queue
    id_option = "jobId"
    option_names = NODE_JOB_OPTIONS

    def __init__(self) -> None:
        self.methods = {
            name: Method(self, name, real, _PLANS.get(name))
            for name, real in public_methods(Queue).items()
            if name not in _NOT_AWAITED
        }
        self._flow_methods = (
            Method(self, "add", original(FlowProducer, "add"), batches.plan_flow),
            Method(self, "addBulk", original(FlowProducer, "addBulk"), batches.plan_flows),
        )

    def is_internal(self, module: str) -> bool:
        return module.startswith(("bullmq.", "strictmocks.queues.bullmq."))

    def address(self, queue: Any) -> Address:
        return keys.address_of(queue)

    def open(self, address: Address) -> "StrictQueue":
        opts = {"prefix": address.prefix or "bull", "connection": {"db": address.db}}
        return StrictQueue(address.name, opts)

    def twin(self, queue: Any) -> "StrictQueue":
        return StrictQueue(queue.name, queue.opts)

    def job_of(self, record: JobRecord) -> Any:
        queue, fields = self.open(record.address), keys.fields_of(record)
        is_reused = current_journal().latest(record.id, record.address) is not record
        if record.delivered and (is_reused or not fields):
            return record.delivered
        if fields:
            return Job.fromJSON(queue, fields, record.id)
        job = Job(queue, record.name, record.data, record.opts)  # it was removed before it ran
        job.id = record.id
        return job

    def runner(self, queue: Any, processor: Any, opts: Mapping[str, Any]) -> Runner:
        return workers.BullRunner(queue, processor, opts)

    def diversions(self) -> list[Diversion]:
        events = internals.QueueEvents
        return [
            Diversion(*internals.SCRIPT_READER, lambda real, *args: internals.read_script(*args)),
            Diversion(Queue, "__init__", constructors.build_queue),
            Diversion(internals.Scripts, "addJob", self._add_unspied),
            Diversion(Worker, "__init__", constructors.build_worker),
            Diversion(Worker, "run", workers.run),
            Diversion(Worker, "processJob", workers.process_job),
            Diversion(Worker, "close", workers.close),
            Diversion(FlowProducer, "__init__", constructors.build_flow_producer),
            *(libraries.spy_before(FlowProducer, method) for method in self._flow_methods),
            *([Diversion(events, "run", workers.run_events)] if events else []),
        ]

    async def _add_unspied(self, real: Any, scripts: Any, job: Any, pipe: Any = None) -> Any:
        """An add through a method that was bound before the Broker, as by `partial(queue.add)`."""
        if enqueue.is_storing.get():
            return await real(scripts, job, pipe)
        if pipe is not None:
            redirect.refuse(
                "a bulk method that was bound before the Broker", "call it on its queue"
            )

        async def add(*args: object) -> Any:
            job.id = await real(scripts, job)
            return job

        batch = batches.plan_add(site := call_site(), job.queue, job.name, job.data, job.opts)
        return (await enqueue.store(Method(self, "add", add), job.queue, batch, site)).id


LIBRARY = BullMQ()

_UNNAMED: Any = object()


class StrictQueue(AsyncStrict, Queue, library=LIBRARY):  # type: ignore[misc]
    """A real `bullmq.Queue` that runs in process, refuses what breaks, and records like AsyncMock.

    Queues with the same prefix and name have the same jobs. An unnamed one shares with none.
    """

    add: AsyncMock
    addBulk: AsyncMock
    close: AsyncMock

    def __init__(self, name: str = _UNNAMED, opts: Mapping[str, Any] | None = None) -> None:
        name, opts = unique_name() if name is _UNNAMED else name, opts or {}
        constructors.refuse_postgres(opts)
        refuse(job_rules.check_queue(name, opts))
        with internals.scripts_from_cache():
            client = constructors.local_client(opts.get("connection"))
            internals.init_queue(self, name, {**opts, "connection": client})
        self.opts = opts
        batches.checked_queues.add(self)
        self._attach(any_database=not opts.get("connection"))


def _check_new_priority(args: list[bytes]) -> None:
    refuse(check_values({"priority": args[0].decode()}))


# A Job calls this script itself, and its class is not ours to change outside a Broker.
link.script_checks[internals.script_sha("changePriority")] = _check_new_priority
libraries.adapter_loaded(LIBRARY)
