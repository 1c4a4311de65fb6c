"""Each way of adding to BullMQ: its rules, and what became of its jobs."""

import json
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

from strictmocks.contract.callsite import CallSite
from strictmocks.contract.enforce import refuse
from strictmocks.contract.violations import Breach
from strictmocks.queues.adapter import Address, Batch, JobRecord
from strictmocks.queues.bullmq import job_rules, keys
from strictmocks.queues.bullmq.node_rules import Options
from strictmocks.queues.bullmq.options import check_option_names
from strictmocks.queues.journal import Holder, current_journal
from strictmocks.queues.matching import snapshot

__tracebackhide__ = True

checked_queues: weakref.WeakSet[Any] = weakref.WeakSet()
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class _Adds(Batch):
    """`ids` finds the id of each job in the real call's result."""

    def __init__(
        self, jobs: list[JobRecord], args: tuple[Any, ...], ids: Callable[[Any], Iterable[Any]]
    ) -> None:
        self.jobs = jobs
        self._args = args
        self._ids = ids

    async def store(self, send: Callable[..., Awaitable[Any]]) -> Any:
        # Every add reports success, so what was there before is the only evidence.
        holders = keys.holders(self.jobs)
        keepers = [keys.deduplication_keeper(job) for job in self.jobs]
        result = await send(*self._args)
        journal = current_journal()
        added: dict[tuple[Address, str], JobRecord] = {}
        for job, keeper, job_id in zip(self.jobs, keepers, self._ids(result), strict=False):
            asked_for, job.id = job.id, str(job_id)
            earlier = added.get((job.address, job.id))
            holder = Holder.of(earlier, job, "waiting") if earlier else holders.get((job, job.id))
            if holder and asked_for and str(asked_for) == job.id:
                journal.drop_duplicate(job, holder)
            elif job.id == keeper or (earlier and job.opts.get("deduplication")):
                name = job.opts["deduplication"]["id"]
                journal.drop(job, f"the deduplication id {name!r} is held by the job {job.id!r}")
            else:
                added[job.address, job.id] = job
                journal.stored.append(job)
                if holder:
                    fix = "give the custom id a label, so that no automatic id can equal it."
                    journal.overwrite(job, holder._replace(ways_out=fix))
        return result


def plan_add(site: CallSite, queue: Any, /, name: str, data: Any, opts: Any = None) -> Batch:
    address = _address(queue, site)
    merged = {**queue.jobsOpts, **(opts or {})}
    if merged:
        refuse(job_rules.check_add(name, data, merged, has_strategy=_has_strategy(queue)), site)
    jobs = [_record(address, site, name, data, merged)]
    return _Adds(jobs, (name, data) if opts is None else (name, data, opts), lambda job: [job.id])


def plan_bulk(site: CallSite, queue: Any, /, jobs: Iterable[Options]) -> Batch:
    address, given = _address(queue, site), list(jobs)
    merged = [{**job, "opts": {**queue.jobsOpts, **(job.get("opts") or {})}} for job in given]
    refuse(job_rules.check_bulk(merged, has_strategy=_has_strategy(queue)), site)
    records = [_record(address, site, j.get("name"), j.get("data"), j["opts"]) for j in merged]
    return _Adds(records, (given,), lambda added: [job.id for job in added])


def plan_scheduler(
    site: CallSite,
    queue: Any,
    /,
    job_scheduler_id: str,
    repeat_opts: Options,
    job_name: str | None = None,
    job_data: Any = None,
    opts: Options | None = None,
    override: bool = True,
    producer_id: str | None = None,
) -> Batch:
    template = dict(opts or {})
    known = _has_strategy(queue)
    refuse(job_rules.check_scheduler(repeat_opts or {}, template, has_strategy=known), site)
    name, data = job_name or job_scheduler_id, {} if job_data is None else job_data
    record = _record(_address(queue, site), site, name, data, template)
    record.opts["repeat"] = dict(repeat_opts or {})
    args = job_scheduler_id, repeat_opts, job_name, job_data, opts, override, producer_id
    return _Adds([record], args, lambda job: [job.id] if job else [])


def plan_flow(site: CallSite, producer: Any, /, flow: Options, opts: Any = None) -> Batch:
    refuse(check_option_names(opts or {}, ["queuesOptions"]), site)
    defaults = (opts or {}).get("queuesOptions") or {}
    jobs = list(_plan_node(site, producer, flow, defaults, None))
    return _Adds(jobs, (flow, opts or {}), lambda tree: _flow_ids([tree] if tree else []))


def plan_flows(site: CallSite, producer: Any, /, flows: Iterable[Options]) -> Batch:
    given = list(flows)
    jobs = [job for flow in given for job in _plan_node(site, producer, flow, {}, None)]
    return _Adds(jobs, (given,), lambda trees: _flow_ids(trees or []))


for _plan, _name in (
    (plan_add, "Queue.add"),
    (plan_bulk, "Queue.addBulk"),
    (plan_scheduler, "Queue.upsertJobScheduler"),
    (plan_flow, "FlowProducer.add"),
    (plan_flows, "FlowProducer.addBulk"),
):
    _plan.__qualname__ = _name  # so that a wrong argument's TypeError reads as the real one


def _plan_node(
    site: CallSite, producer: Any, node: Options, defaults: Options, parent: Options | None
) -> Iterator[JobRecord]:
    name, prefix = node.get("queueName"), node.get("prefix", producer.prefix)
    opts = {
        **(defaults.get(name or "", {}).get("defaultJobOptions") or {}),
        **(node.get("opts") or {}),
    }
    refuse(job_rules.check_flow_node(node, {**opts, "parent": parent} if parent else opts), site)
    address = keys.address_in_flow(producer, str(name), prefix)
    yield _record(address, site, node.get("name"), node.get("data"), opts)
    for child in node.get("children") or ():
        yield from _plan_node(site, producer, child, defaults, {"id": "id", "queue": address.name})


def _flow_ids(trees: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for tree in trees:
        yield tree["job"].id
        yield from _flow_ids(tree.get("children") or ())


def _address(queue: Any, site: CallSite) -> Address:
    if queue not in checked_queues:  # it was built before the Broker
        refuse(job_rules.check_queue(queue.name, queue.opts), site)
    return keys.address_of(queue)


def _record(address: Address, site: CallSite, name: Any, data: Any, opts: Options) -> JobRecord:
    if (parent := opts.get("parent")) and not keys.parent_exists(address, parent):
        message = f"Missing key for parent job {parent.get('queue')}:{parent.get('id')}. addJob"
        detail = "Nothing is stored. From a bulk, the client raises nothing and gives the id -5."
        refuse(
            [Breach("bad-option", message, detail, "add the parent first, or use a flow.")], site
        )
    # The data as a worker will see it. What JSON cannot hold raises here as it does in the client.
    seen = json.loads(_encode(data))
    return JobRecord(opts.get("jobId") or None, name, seen, snapshot(opts), address, site)


def _has_strategy(queue: Any) -> bool:
    return "settings" in queue.opts or keys.address_of(queue) in keys.traits().with_strategy
