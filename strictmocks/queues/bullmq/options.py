"""Which option names the installed bullmq acts on. Its source is read, never imported."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from strictmocks.contract.rules import closest
from strictmocks.contract.violations import Breach

PARENT_FAILURE_OPTIONS = (
    "removeDependencyOnFailure",
    "failParentOnFailure",
    "continueParentOnFailure",
    "ignoreDependencyOnFailure",
)
_IN_EVERY_VERSION = frozenset(
    {"jobId", "timestamp", "delay", "priority", "lifo", "attempts", "backoff", "parent"}
    | {"removeOnComplete", "removeOnFail", "keepLogs", "stackTraceLimit"}
    | {"sizeLimit"}  # the Python client ignores it, but `node-option` enforces it
)
_IN_SOME_VERSIONS = frozenset({"deduplication", *PARENT_FAILURE_OPTIONS})

# Every major version together, since a Node service's own is not known here.
NODE_JOB_OPTIONS = (
    _IN_EVERY_VERSION
    | _IN_SOME_VERSIONS
    | {"repeat", "repeatJobKey", "prevMillis", "debounce", "telemetry"}
)
BACKOFF_OPTIONS = frozenset({"type", "delay", "jitter"})
RETENTION_OPTIONS = frozenset({"age", "count", "limit"})
LIMITER_OPTIONS = frozenset({"max", "duration"})
PARENT_OPTIONS = frozenset({"id", "queue"})
REPEAT_OPTIONS = frozenset(
    {"pattern", "every", "limit", "startDate", "endDate", "tz", "offset", "immediately", "count"}
)
# Applications often give one dict to a Queue and its Worker, so each takes the other's names.
CONSTRUCTOR_OPTIONS = frozenset(
    {"connection", "prefix", "defaultJobOptions", "skipVersionCheck", "skipWaitingForReady"}
    | {"backend", "name", "autorun", "concurrency", "limiter", "settings", "metrics"}
    | {"lockDuration", "lockRenewTime", "maxStalledCount", "stalledInterval", "drainDelay"}
    | {"runRetryDelay", "maxStartedAttempts"}
)
_WORKER_RETENTION = ("removeOnComplete", "removeOnFail")

_INSTEAD = {
    "repeat": "use upsertJobScheduler: given to add, the job runs once, at once.",
    "timeout": "time the work out in the processor.",
    "retries": "write 'attempts', which counts the first run too.",
    "cron": "write 'pattern'.",
    "redis": "write 'connection'.",
    "host": "move it into 'connection'.",
    "port": "move it into 'connection'.",
    **dict.fromkeys(
        (*_IN_SOME_VERSIONS, *_WORKER_RETENTION), "upgrade bullmq: this version lacks the option."
    ),
}


@functools.cache
def python_job_options() -> frozenset[str]:
    files = ("scripts.py", "types/job_options.py")
    return _IN_EVERY_VERSION | _mentioned(_IN_SOME_VERSIONS, files, r"\b{}\b")


@functools.cache
def constructor_options() -> frozenset[str]:
    return CONSTRUCTOR_OPTIONS | _mentioned(_WORKER_RETENTION, ["worker.py"], r"self\.opts\[.{}.\]")


@functools.cache
def deduplication_options() -> frozenset[str]:
    names = ("id", "ttl", "extend", "replace", "reschedule", "keepLastIfActive")
    return _mentioned(names, ["commands/add*.lua"], r"Opts\[.{}.\]")


def check_option_names(names: Iterable[object], known: Collection[str]) -> Iterator[Breach]:
    for name in names:
        if name not in known:
            match = None if name in _INSTEAD else closest(str(name), known)
            yield Breach(
                "unknown-option",
                f"Unknown option {name!r}" + (f". Did you mean {match!r}?" if match else ""),
                "The client ignores it without a word.",
                f"write {match!r}." if match else _INSTEAD.get(str(name), "remove it."),
            )


def _mentioned(names: Collection[str], files: Iterable[str], pattern: str) -> frozenset[str]:
    """The names that these files of the installed bullmq use. All of them, if there is none."""
    spec = PathFinder.find_spec("bullmq")
    if spec is None or spec.origin is None:
        return frozenset(names)
    package = Path(spec.origin).parent
    source = "".join(path.read_text("utf-8") for glob in files for path in package.glob(glob))
    return frozenset(name for name in names if re.search(pattern.format(name), source))
