"""Every rule for each way into BullMQ: Node's checks first, then what loses or breaks a job."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from strictmocks.contract.violations import Breach
from strictmocks.queues.bullmq import id_rules, node_rules, options, value_rules
from strictmocks.queues.bullmq.node_rules import Options
from strictmocks.queues.bullmq.options import check_option_names


def check_add(
    name: object, data: object, opts: Options | None, *, has_strategy: bool = False
) -> Iterator[Breach]:
    """`has_strategy` says that a custom backoff strategy is known to exist."""
    if opts:
        yield from id_rules.check_before_add(opts.get("jobId"))
        yield from node_rules.check_as_node(name, data, opts)
        yield from id_rules.check_after_add(opts.get("jobId"))
        yield from _check_damage(opts, has_strategy)


def check_bulk(jobs: Iterable[Options], *, has_strategy: bool = False) -> Iterator[Breach]:
    jobs = list(jobs)
    for job in jobs:
        yield from node_rules.check_as_node(job.get("name"), job.get("data"), job.get("opts") or {})
    for job in jobs:
        yield from _check_damage(job.get("opts") or {}, has_strategy)
        yield from check_option_names(job, ("name", "data", "opts"))


def check_flow_node(node: Options, opts: Options) -> Iterator[Breach]:
    """`opts` are the node's own over its queue's defaults, with its parent filled in."""
    has_children = bool(node.get("children"))
    yield from node_rules.check_flow_deduplication(opts, has_children=has_children)
    yield from node_rules.check_as_node(node.get("name"), node.get("data"), opts)
    yield from _check_damage(opts, has_strategy=False, has_children=has_children)
    yield from check_option_names(node, ("name", "queueName", "data", "opts", "children", "prefix"))


def check_scheduler(repeat: Options, opts: Options, *, has_strategy: bool) -> Iterator[Breach]:
    if _has_passed(end := repeat.get("endDate")):
        detail = f"endDate is {end!r}. Node refuses it; the Python client schedules nothing."
        message = "End date must be greater than current timestamp"
        yield Breach("bad-option", message, detail, "pass a future time, in milliseconds.")
    for key in ("startDate", "endDate"):
        if repeat.get(key) and _milliseconds(repeat[key]) is None:
            yield value_rules.bad_value(key, repeat[key], "milliseconds, or an ISO 8601 string")
    yield from node_rules.check_debounce(opts)
    yield from value_rules.check_values(opts, has_strategy=has_strategy)
    yield from check_option_names(repeat, options.REPEAT_OPTIONS)
    yield from _check_names(opts, overridden={"jobId", "delay", "timestamp"})


def check_queue(name: object, opts: Options) -> Iterator[Breach]:
    yield from id_rules.check_queue_name(name)
    yield from check_constructor(opts)
    defaults = opts.get("defaultJobOptions") or {}
    if defaults.get("jobId"):
        detail = "Every job then has that id, and all but the first are dropped."
        yield Breach("bad-option", "defaultJobOptions has a jobId", detail, "pass it to each add.")
    yield from _check_names(defaults)


def check_worker(name: object, opts: Options) -> Iterator[Breach]:
    yield from id_rules.check_queue_name(name)
    yield from node_rules.check_worker_numbers(opts)
    yield from value_rules.check_values(opts)
    yield from check_constructor(opts)


def check_constructor(opts: Options) -> Iterator[Breach]:
    yield from check_option_names(opts, options.constructor_options())
    yield from check_option_names(opts.get("limiter") or (), options.LIMITER_OPTIONS)


def _check_damage(
    opts: Options, has_strategy: bool, has_children: bool = False
) -> Iterator[Breach]:
    in_flow = has_children or bool(opts.get("parent"))
    yield from id_rules.check_reserved(opts.get("jobId"), in_flow=in_flow)
    yield from value_rules.check_values(opts, has_strategy=has_strategy)
    yield from _check_names(opts)


def _check_names(opts: Options, overridden: Iterable[str] = ()) -> Iterator[Breach]:
    known = options.python_job_options()
    yield from check_option_names(opts, known.difference(overridden) if overridden else known)
    for key, value in opts.items():
        if isinstance(value, dict) and (inner := _inner_options(key)):
            yield from check_option_names(value, inner)


def _inner_options(key: str) -> frozenset[str] | None:
    if key == "deduplication":
        return options.deduplication_options()
    if key in ("removeOnComplete", "removeOnFail"):
        return options.RETENTION_OPTIONS
    return {"backoff": options.BACKOFF_OPTIONS, "parent": options.PARENT_OPTIONS}.get(key)


def _has_passed(date: object) -> bool:
    milliseconds = _milliseconds(date)
    return milliseconds is not None and 0 < milliseconds < time.time() * 1000


def _milliseconds(date: Any) -> float | None:
    if isinstance(date, str):
        with contextlib.suppress(ValueError):
            return int(date) if date.isdigit() else datetime.fromisoformat(date).timestamp() * 1000
    return date if node_rules.is_number(date) else None
