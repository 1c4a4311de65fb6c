"""The checks that Node's BullMQ makes on options, in its order and in its words."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeGuard

from strictmocks.contract.violations import Breach
from strictmocks.queues.bullmq.id_rules import NODE_ONLY, check_custom_id
from strictmocks.queues.bullmq.options import PARENT_FAILURE_OPTIONS

Options = Mapping[str, Any]

_HIGHEST_PRIORITY = 2**21 - 1
_WORKER_NUMBERS: dict[str, tuple[Callable[[float], bool], str]] = {
    "maxStalledCount": (lambda n: n >= 0, "must be greater or equal than 0"),
    "maxStartedAttempts": (lambda n: n >= 0, "must be greater or equal than 0"),
    "stalledInterval": (lambda n: n > 0, "must be greater than 0"),
    "drainDelay": (lambda n: n > 0, "must be greater than 0"),
    "concurrency": (lambda n: n >= 1, "must be a finite number greater than 0"),
}


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def check_as_node(name: object, data: object, opts: Options) -> Iterator[Breach]:
    """What Node checks on each job of an add, a bulk or a flow."""
    if is_number(limit := opts.get("sizeLimit")) and limit and _size(data) > limit:
        message = f"The size of job {name} exceeds the limit {str(limit).removesuffix('.0')} bytes"
        yield _refused(message, opts, "sizeLimit", "send a key to the data, not the data.")
    exclusive = [key for key in PARENT_FAILURE_OPTIONS if key in opts and _truthy(opts[key])]
    if len(exclusive) > 1:
        message = f"The following options cannot be used together: {', '.join(exclusive)}"
        detail = "Node's BullMQ refuses this, and so do recent Python clients."
        yield Breach("node-option", message, detail, "keep one of them.")
    yield from check_custom_id(opts.get("jobId"))
    if _truthy(priority := opts.get("priority")):
        fix = f"pass a whole number from 0 to {_HIGHEST_PRIORITY}."
        if not is_number(priority) or priority % 1:
            yield _refused("Priority should not be float", opts, "priority", fix)
        elif priority > _HIGHEST_PRIORITY:
            message = f"Priority should be between 0 and {_HIGHEST_PRIORITY}"
            yield _refused(message, opts, "priority", fix)
    if _truthy(opts.get("deduplication")):
        if not _truthy(_field(opts, "deduplication", "id")):
            message = "Deduplication id must be provided"
            yield _refused(message, opts, "deduplication", "pass {'id': ...}.")
        if opts.get("parent"):
            message = "Deduplication and parent options cannot be used together"
            yield _refused(message, opts, "deduplication", "give the child a jobId instead.")
    yield from check_debounce(opts)
    if is_number(jitter := _field(opts, "backoff", "jitter")) and not 0 <= jitter <= 1:
        yield _refused("Jitter should be between 0 and 1", opts, "backoff", "pass a fraction.")


def check_debounce(opts: Options) -> Iterator[Breach]:
    if "debounce" in opts:
        message = "Debounce option has been removed. Use deduplication option instead"
        yield _refused(message, opts, "debounce", "write 'deduplication'.")


def check_flow_deduplication(opts: Options, *, has_children: bool) -> Iterator[Breach]:
    fix = "give the node a jobId instead."
    if opts.get("parent") and _field(opts, "deduplication", "keepLastIfActive"):
        message = "keepLastIfActive deduplication cannot be used on flow nodes with a parent"
        yield _refused(message, opts, "deduplication", fix)
    if has_children and _truthy(opts.get("deduplication")):
        message = "Deduplication options cannot be used on flow nodes with children"
        yield _refused(message, opts, "deduplication", fix)


def check_worker_numbers(opts: Options) -> Iterator[Breach]:
    for key, (is_legal, complaint) in _WORKER_NUMBERS.items():
        if key in opts and not (is_number(opts[key]) and is_legal(opts[key])):
            yield _refused(f"{key} {complaint}", opts, key, "pass such a number, or leave it out.")


def _refused(message: str, opts: Options, key: str, fix: str) -> Breach:
    return Breach("node-option", message, f"{key} is {opts[key]!r}. {NODE_ONLY}", fix)


def _truthy(value: object) -> bool:
    """As in JavaScript, where an empty object or array is true."""
    return bool(value) or isinstance(value, Mapping | list | tuple)


def _field(opts: Options, key: str, field: str) -> object:
    value = opts.get(key)
    return value.get(field) if isinstance(value, Mapping) else None


def _size(data: object) -> int:
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, default=str)
    return len(text.encode(errors="backslashreplace"))  # as JSON.stringify spells a lone surrogate
