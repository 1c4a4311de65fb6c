"""StrictQueue, and the adapter that describes BullMQ to the shared code."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any
from unittest.mock import AsyncMock

from strictmocks.contract.enforce import refuse
from strictmocks.queues import libraries
from strictmocks.queues.adapter import Address, JobRecord, Library, Method, Runner
from strictmocks.queues.bullmq import batches, constructors, internals, job_rules, keys, workers
from strictmocks.queues.bullmq.internals import FlowProducer, Job, Queue, Worker
from strictmocks.queues.bullmq.options import NODE_JOB_OPTIONS
from strictmocks.queues.bullmq.value_rules import check_values
from strictmocks.queues.strict import AsyncStrict, unique_name
from strictmocks.server import link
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
    option_names = NODE_JOB_OPTIONS

    def __init__(self) -> None:
        self.methods = {
            name: Method(self, name, real, _PLANS.get(name))
            for name, real in vars(Queue).items()
            if inspect.isfunction(real) and not name.startswith("_") and name not in _NOT_AWAITED
        }
        self._flow_methods = (
            Method(self, "add", FlowProducer.add, batches.plan_flow),
            Method(self, "addBulk", FlowProducer.addBulk, batches.plan_flows),
        )

    def is_internal(self, module: str) -> bool:
        return module.startswith(("bullmq.", "strictmocks.queues.bullmq."))

    def address(self, queue: Any) -> Address:
        return keys.address_of(queue)

    def open(self, address: Address) -> "StrictQueue":
        opts = {"prefix": address.prefix or "bull", "connection": {"db": address.db}}
        return StrictQueue(address.name, opts)

    def job_of(self, record: JobRecord) -> Any:
        job = Job(self.open(record.address), record.name, record.data, record.opts)
        job.id = record.id
        return job

    def runner(self, queue: Any, processor: Any, opts: Mapping[str, Any]) -> Runner:
        return workers.BullRunner(queue, processor, opts)

    def diversions(self) -> list[Diversion]:
        events = internals.QueueEvents
        return [
            Diversion(*internals.SCRIPT_READER, lambda real, *args: internals.read_script(*args)),
            Diversion(Queue, "__init__", constructors.build_queue),
            Diversion(Worker, "__init__", constructors.build_worker),
            Diversion(Worker, "run", workers.run),
            Diversion(Worker, "processJob", workers.supervise_job),
            Diversion(Worker, "close", workers.close),
            Diversion(FlowProducer, "__init__", constructors.build_flow_producer),
            *(libraries.spy_before(FlowProducer, method) for method in self._flow_methods),
            *([Diversion(events, "run", workers.run)] if events else []),
        ]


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
        self._attach()


def _check_new_priority(args: list[bytes]) -> None:
    refuse(check_values({"priority": args[0].decode()}))


# A Job calls this script itself, and its class is not ours to change outside a Broker.
link.script_checks[internals.script_sha("changePriority")] = _check_new_priority
libraries.adapter_loaded(LIBRARY)
