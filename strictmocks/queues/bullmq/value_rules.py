"""`bad-option`: values that the Python client accepts, and that break or lose the job."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from strictmocks.contract.rules import closest
from strictmocks.contract.violations import Breach
from strictmocks.queues.bullmq.node_rules import Options, is_number

_BUILT_IN_BACKOFFS = ("fixed", "exponential")
# Other libraries have these built in, so they are seldom the name of a custom strategy.
_ASSUMED_BACKOFFS = ("linear", "constant")


def is_whole(value: object) -> bool:
    return is_number(value) and value % 1 == 0


def _as_lua_number(value: object) -> object:
    """The scripts pass some options through `tonumber`, so digits in a string work there."""
    with contextlib.suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _is_backoff(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return type(value) is int
    kind = value.get("type")
    if kind in _BUILT_IN_BACKOFFS:
        return is_number(value.get("delay"))
    return isinstance(kind, str) and bool(kind)


def _is_retention(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return isinstance(value, int)
    age, count = value.get("age"), value.get("count")
    return (age is None or is_number(age)) and (count is None or is_whole(count))


def _is_deduplication(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and bool(value.get("id"))
        and (value.get("ttl") is None or is_whole(value["ttl"]))
    )


def _is_parent(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value.get("id")) and bool(value.get("queue"))


_RETENTION = _is_retention, "a bool, a whole number, or {'count': int, 'age': seconds}"
_SHAPES: Mapping[str, tuple[Callable[[Any], bool], str]] = {
    "attempts": (lambda value: bool(is_number(value)), "a number"),
    "backoff": (_is_backoff, "an int of milliseconds, or {'type': 'fixed', 'delay': milliseconds}"),
    "deduplication": (_is_deduplication, "{'id': str, 'ttl': whole milliseconds}"),
    "delay": (lambda value: is_number(_as_lua_number(value)), "a number of milliseconds"),
    "keepLogs": (lambda value: type(value) is int, "an int"),
    "parent": (_is_parent, "{'id': the parent's id, 'queue': its queue's qualifiedName}"),
    "priority": (lambda value: is_whole(_as_lua_number(value)), "a whole number"),
    "removeOnComplete": _RETENTION,
    "removeOnFail": _RETENTION,
    "stackTraceLimit": (lambda value: type(value) is int, "an int"),
    "timestamp": (is_whole, "a whole number of milliseconds"),
}


def check_values(opts: Options, *, has_strategy: bool = False) -> Iterator[Breach]:
    for key, value in opts.items():
        # Both clients read a falsy value as "not set".
        if value and key in _SHAPES and not _SHAPES[key][0](value):
            yield bad_value(key, value, _SHAPES[key][1])
    backoff = opts.get("backoff")
    kind = backoff.get("type") if isinstance(backoff, Mapping) else None
    is_custom = isinstance(kind, str) and kind not in _BUILT_IN_BACKOFFS
    if is_custom and not has_strategy and _seems_built_in(str(kind)):
        yield unknown_backoff(kind)


def bad_value(key: str, value: object, shape: str) -> Breach:
    detail = (
        f"{key} is {value!r}. The Python client sends it on, and the job then breaks or is lost."
    )
    return Breach("bad-option", f"{key} must be {shape}", detail, "convert the value.")


def unknown_backoff(kind: object) -> Breach:
    return Breach(
        "bad-option",
        f"Unknown backoff strategy {kind}.",
        "A worker without a strategy of its own leaves the job active at its first failure.",
        "use 'fixed' or 'exponential'. If the worker has settings.backoffStrategy, use 'custom'.",
    )


def _seems_built_in(kind: str) -> bool:
    return bool(closest(kind, _BUILT_IN_BACKOFFS + _ASSUMED_BACKOFFS, cutoff=0.85))
