"""The one file that imports rq, and says what strictmocks relies on beyond its public API.

A job runs through `Job._execute`, a worker reports a success through `_finalize_success` and a
failure through `_finalize_failure`, and a scheduler keeps its client in `_connection`.
"""

from collections.abc import Callable
from typing import Any

from strictmocks.contract.errors import MissingDependency
from strictmocks.contract.extras import require
from strictmocks.queues.originals import original

require("rq", extra="rq")

try:
    from rq.callbacks import Callback
    from rq.exceptions import DuplicateJobError
    from rq.job import Retry
    from rq.queue import EnqueueArgs, Queue
    from rq.scheduler import RQScheduler
    from rq.timeouts import TimerDeathPenalty
    from rq.utils import import_attribute, resolve_function_reference
    from rq.worker import BaseWorker, SimpleWorker, Worker
except ImportError:
    raise MissingDependency("this version of rq is not supported: pip install 'rq>=3.1'") from None

__all__ = [
    "BaseWorker",
    "Callback",
    "DuplicateJobError",
    "EnqueueArgs",
    "Queue",
    "RQScheduler",
    "SimpleWorker",
    "Worker",
    "import_attribute",
    "resolve_function_reference",
]

# Unpatched, for the objects that strictmocks builds itself.
init_queue, create_job = original(Queue, "__init__"), original(Queue, "create_job")


class SteppedWorker(SimpleWorker):
    death_penalty_class = TimerDeathPenalty  # the default needs the main thread, and its SIGALRM
    is_stalled = False
    has_completed = False

    def _finalize_success(self, *args: Any) -> None:
        if not self.is_stalled:
            super()._finalize_success(*args)
            self.has_completed = not isinstance(args[-1], Retry)

    def _finalize_failure(self, *args: Any) -> None:
        if not self.is_stalled:
            super()._finalize_failure(*args)


def run_instead(job: Any, function: Callable[[], object]) -> None:
    job._execute = function


def enqueue_due_jobs(queue: Any) -> None:
    scheduler: Any = RQScheduler(
        [queue.name],
        queue.connection,
        logging_level=None,  # type: ignore[arg-type]
        serializer=queue.serializer,
        job_class=queue.job_class,
    )
    scheduler._connection = queue.connection
    scheduler.prepare_registries([queue.name])
    scheduler.enqueue_scheduled_jobs()
