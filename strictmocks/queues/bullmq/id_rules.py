"""What BullMQ asks of a job id and of a queue name."""

import re
from collections.abc import Iterator
from decimal import Decimal

from strictmocks.contract.violations import Breach

# A job's hash shares the namespace PREFIX:QUEUE: with these.
QUEUE_KEYS = frozenset(
    {"wait", "paused", "active", "delayed", "prioritized", "waiting-children", "completed"}
    | {"failed", "stalled", "id", "pc", "meta", "events", "marker", "limiter", "repeat"}
)
_KEY_PREFIXES = ("de:", "dn:", "repeat:", "metrics:")
_KEY_SUFFIXES = (":lock", ":logs", ":dependencies", ":processed", ":failed", ":unsuccessful")

# JavaScript prints 22 digits or more with an exponent, so those never come back unchanged.
_SHORT_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,20}")
_NEGATIVE = re.compile(r"\s*-(Infinity|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)\s*", re.ASCII)

_ZERO = "JobId cannot be '0' or start with '0:'"
_USE_JOB_ID = 'join its parts with hyphens. In Python, job_id("label", value) does.'
_ADD_A_LABEL = 'give it a label, as in "label-123".'
NODE_ONLY = "Node's BullMQ refuses this; the Python client does not check it."


def reads_as_integer(text: str) -> bool:
    """Whether `${parseInt(text, 10)}` gives `text` back in JavaScript, by way of a double."""
    if not _SHORT_INTEGER.fullmatch(text):
        return text == "NaN"
    return format(Decimal(repr(float(text))).to_integral_value(), "f") == text


def check_job_id(job_id: object) -> Iterator[Breach]:
    """Every breach in the id of a single add, in the order that Node would find them."""
    yield from check_before_add(job_id)
    yield from check_custom_id(job_id)
    yield from check_after_add(job_id)
    yield from check_reserved(job_id)


def check_before_add(job_id: object) -> Iterator[Breach]:
    """What Node's `Queue.add` checks first, and its addBulk and flows do not."""
    yield from _check_type(job_id)
    if job_id == "0":
        yield Breach("integer-id", _ZERO, f"The job id is '0'. {NODE_ONLY}", _USE_JOB_ID)
    yield from _check_marker(job_id)


def check_custom_id(job_id: object) -> Iterator[Breach]:
    """What Node checks on every job."""
    yield from _check_type(job_id)
    if not isinstance(job_id, str):
        return
    if reads_as_integer(job_id):
        detail = f"The job id is {job_id!r}. {NODE_ONLY} It can collide with an automatic id."
        yield Breach("integer-id", "Custom Id cannot be integers", detail, _ADD_A_LABEL)
    if job_id.count(":") not in (0, 2):
        detail = f"The job id is {job_id!r}. {NODE_ONLY}"
        yield Breach("colon-id", "Custom Id cannot contain :", detail, _USE_JOB_ID)


def check_after_add(job_id: object) -> Iterator[Breach]:
    """Node's `Queue.add` takes any reply that reads as a negative number for an error code."""
    if isinstance(job_id, str) and _NEGATIVE.fullmatch(job_id) and float(job_id) < 0:
        message = f"Unknown code {job_id} error for undefined. addJob"
        detail = f"The job id is {job_id!r}. Node's BullMQ stores the job, and then raises this."
        yield Breach("integer-id", message, detail, _ADD_A_LABEL)


def check_reserved(job_id: object, *, in_flow: bool = False) -> Iterator[Breach]:
    """Ids that no client refuses, and that lose a job or break the queue."""
    yield from _check_marker(job_id)
    if not isinstance(job_id, str):
        return
    if job_id in QUEUE_KEYS or job_id.startswith(_KEY_PREFIXES) or _is_job_subkey(job_id):
        detail = "No client refuses it. The job is lost, or the queue breaks for other jobs."
        message = f"The job id {job_id!r} collides with BullMQ's own keys"
        yield Breach("reserved-id", message, detail, _USE_JOB_ID)
    if in_flow and ":" in job_id:
        detail = "No client refuses it. Removing one node of the flow strands or empties the other."
        message = f"The job id {job_id!r} has a colon, and is part of a flow"
        yield Breach("reserved-id", message, detail, _USE_JOB_ID)


def check_queue_name(name: object) -> Iterator[Breach]:
    detail = f"The queue name is {name!r}. {NODE_ONLY}"
    if not name:
        yield Breach("queue-name", "Queue name must be provided", detail, "name the queue.")
    elif isinstance(name, str) and ":" in name:
        fix = "use hyphens, or move the first part into the `prefix` option."
        yield Breach("queue-name", "Queue name cannot contain :", detail, fix)


def _is_job_subkey(job_id: str) -> bool:
    # A three-part id could only be the subkey of a two-part one, which Node refuses.
    return job_id.endswith(_KEY_SUFFIXES) and job_id.count(":") != 2


def _check_type(job_id: object) -> Iterator[Breach]:
    if job_id is not None and not isinstance(job_id, str):
        yield Breach(
            "id-type",
            f"The job id must be a string, not {type(job_id).__name__}",
            f"The job id is {job_id!r}. Node's BullMQ refuses it. The Python client raises on some"
            " types, and loses the payload of a long integer.",
            'pass text, such as "label-123".',
        )


def _check_marker(job_id: object) -> Iterator[Breach]:
    if isinstance(job_id, str) and job_id.startswith("0:"):
        detail = (
            f"The job id is {job_id!r}. Node's Queue.add refuses it. Added any other way, workers"
            " discard it as a marker."
        )
        yield Breach("reserved-id", _ZERO, detail, _USE_JOB_ID)
