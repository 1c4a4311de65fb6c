"""The one file that imports bullmq, and says what strictmocks relies on beyond its public API.

Classes come from their own modules, so that `patch("bullmq.Queue")` does not reach them. Scripts
are read by `loadScript`, or in early versions by `Scripts.getScript`. A Worker fetches with
`moveToActive`, runs with `processJob`, and keeps its tasks in `processing` and its timers.
"""

import asyncio
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from strictmocks.contract.errors import MissingDependency
from strictmocks.contract.extras import require
from strictmocks.queues.originals import original
from strictmocks.server.backend import LOCK
from strictmocks.server.fakeredis_adapter import preload

_OLDEST, _NEWEST_MAJOR = (2, 15), 3

_package = require("bullmq", extra="bullmq")
_version = tuple(int(part) for part in _package.__version__.split(".")[:2])
if _version < _OLDEST or _version[0] > _NEWEST_MAJOR:
    raise MissingDependency(
        f"bullmq {_package.__version__} is not supported: pip install 'bullmq>=2.15,<4'"
    )

from bullmq import redis_connection  # noqa: E402
from bullmq.flow_producer import FlowProducer  # noqa: E402
from bullmq.job import Job  # noqa: E402
from bullmq.queue import Queue  # noqa: E402
from bullmq.scripts import Scripts  # noqa: E402
from bullmq.worker import Worker  # noqa: E402

__all__ = ["FlowProducer", "Job", "Queue", "Scripts", "Worker"]

QueueEvents: Any = getattr(getattr(_package, "queue_events", None), "QueueEvents", None)
RedisConnection: Any = redis_connection.RedisConnection

# Unpatched, for the objects that strictmocks builds itself.
init_queue, init_worker = original(Queue, "__init__"), original(Worker, "__init__")
process_job = original(Worker, "processJob")

_COMMANDS = Path(redis_connection.__file__).parent / "commands"
SCRIPT_READER: tuple[Any, str] = (
    (redis_connection, "loadScript")
    if hasattr(redis_connection, "loadScript")
    else (Scripts, "getScript")
)


def read_script(*args: Any) -> str:
    """Stands in for either reader: every constructor reads some 35 files otherwise."""
    return _load(args[-1])[0]


@contextmanager
def scripts_from_cache() -> Iterator[None]:
    owner, name = SCRIPT_READER
    with LOCK:
        reader = vars(owner)[name]
        setattr(owner, name, read_script)
        try:
            yield
        finally:
            setattr(owner, name, reader)


def script_sha(name: str) -> bytes:
    return _load(next(_COMMANDS.glob(f"{name}-*.lua")).name)[1]


@functools.cache
def _load(file_name: str) -> tuple[str, bytes]:
    source = (_COMMANDS / file_name).read_text("utf-8")
    return source, preload(source.encode())


def tasks_of(worker: Any) -> list["asyncio.Future[Any]"]:
    timers = [getattr(worker, name, None) for name in ("timer", "stalledCheckTimer")]
    renewal = getattr(getattr(worker, "lockManager", None), "_renewal_task", None)
    tasks = [*getattr(worker, "processing", ()), *(t._task for t in timers if t), renewal]
    return [task for task in tasks if task]
