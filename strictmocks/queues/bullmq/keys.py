"""Reading BullMQ's keys, to tell what an add did."""

import json
from collections.abc import Mapping
from typing import Any

from strictmocks.queues.adapter import Address, JobRecord
from strictmocks.queues.journal import Holder
from strictmocks.server.backend import Backend
from strictmocks.server.current import current_backend
from strictmocks.server.transport import database_of


class Traits:
    """What has been learnt about one backend's queues."""

    def __init__(self, backend: Backend) -> None:
        self.with_strategy: set[Address] = set()  # a worker has its own backoff strategy
        self.numbered: set[Address] = set()  # a custom id is all digits, like an automatic one


def traits() -> Traits:
    return current_backend().companion(Traits)


def address_of(queue: Any) -> Address:
    # Not `queue.name`: a test may set that, as on a mock, and the keys do not follow.
    name = queue.qualifiedName.removeprefix(f"{queue.prefix}:")
    return Address("bullmq", name, queue.prefix, database_of(queue.client))


def address_in_flow(producer: Any, name: str, prefix: str) -> Address:
    client = producer.backend.conn if hasattr(producer, "backend") else producer.client
    return Address("bullmq", name, prefix, database_of(client))


def key(address: Address, suffix: object) -> str:
    return f"{address.prefix}:{address.name}:{suffix}"


def ask(address: Address, command: str, suffix: object, *args: str | bytes) -> Any:
    return current_backend().call(address.db, command, key(address, suffix), *args)


def parent_exists(address: Address, parent: Mapping[str, Any]) -> bool:
    return bool(
        current_backend().call(address.db, "EXISTS", f"{parent.get('queue')}:{parent.get('id')}")
    )


def fields_of(job: JobRecord) -> dict[str, str]:
    words = [word.decode() for word in ask(job.address, "HGETALL", job.id)]
    return dict(zip(words[::2], words[1::2], strict=True))


def deduplication_keeper(job: JobRecord) -> str | None:
    """The id of the job that now holds this one's deduplication id."""
    option = job.opts.get("deduplication")
    keeper = isinstance(option, dict) and ask(job.address, "GET", f"de:{option.get('id')}")
    return keeper.decode() if keeper else None


def holders(jobs: list[JobRecord]) -> dict[tuple[JobRecord, str], Holder]:
    """For each job, those that already have an id that it may get."""
    found = {}
    numbered = traits().numbered
    numbered.update(job.address for job in jobs if job.id and str(job.id).isdigit())
    counters: dict[Address, int] = {}
    for job in jobs:
        job_id = str(job.id or "")
        if job.address in numbered:  # each add takes a number, even one with its own id
            address = job.address
            counters[address] = (counters.get(address) or int(ask(address, "GET", "id") or 0)) + 1
            job_id = job_id or str(counters[address])
        if job_id and ask(job.address, "TYPE", job_id) == b"hash":
            found[job, job_id] = _holder(job, job_id)
    return found


def _holder(job: JobRecord, job_id: str) -> Holder:
    name, data, opts = ask(job.address, "HMGET", job_id, "name", "data", "opts")
    name, data = (name or b"").decode(), json.loads(data or "null")
    same_payload = (name, data) == (job.name, job.data)
    for state, option in (("failed", "removeOnFail"), ("completed", "removeOnComplete")):
        if ask(job.address, "ZSCORE", state, job_id) is not None:
            value = json.loads(opts or "{}").get(option)
            kept_by = f"{option} is {'not set' if value is None else repr(value)}"
            ways_out = (
                "leave out jobId, or put the attempt in it; set removeOnComplete and removeOnFail"
                " to True; or remove or retry the old job."
            )
            return Holder(state, name, data, same_payload, kept_by, ways_out)
    return Holder("unfinished", name, data, same_payload)
