"""Partial matches against recorded jobs, and failures that show the near misses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from strictmocks.contract.errors import UsageError
from strictmocks.contract.rules import did_you_mean
from strictmocks.queues.adapter import ADAPTERS, JobRecord

__tracebackhide__ = True

_MOST_SHOWN = 5


class _Anything:
    def __repr__(self) -> str:
        return "..."


ANYTHING: Any = _Anything()


class Pattern(NamedTuple):
    name: Any
    data: Any
    opts: dict[str, Any]

    def __str__(self) -> str:
        parts = [] if self.data is ANYTHING else [f"data {self.data!r}"]
        parts += [f"{key}={value!r}" for key, value in self.opts.items()]
        name = getattr(self.name, "__name__", self.name)
        label = "job" if self.name is ANYTHING else f"{name!r} job"
        return label + (f" with {', '.join(parts)}" if parts else "")

    def check_options(self, known: set[str]) -> None:
        """A misspelt option would match nothing, and `assert_not_enqueued` would always pass."""
        for key in self.opts.keys() - known:
            raise UsageError(f"no job has an option {key!r}.{did_you_mean(key, known)}")

    def matches(self, job: JobRecord) -> bool:
        return next(self.differences(job), None) is None

    def differences(self, job: JobRecord) -> Iterator[str]:
        if self.name is not ANYTHING and not job.address.library.is_named(job, self.name):
            yield f"its name is {job.name!r}"
        if isinstance(self.data, list | tuple) and "args" in job.opts:
            yield from _differences("args", self.data, job.opts["args"])
        elif self.data is not ANYTHING:
            yield from _differences("data", self.data, job.data)
        if self.opts:
            opts = {**job.opts, job.address.library.id_option: job.id}
            yield from _differences("opts", self.opts, opts)


def explain_count(
    pattern: Pattern, wanted: str, stored: Sequence[JobRecord], dropped: Sequence[JobRecord]
) -> str:
    found = [job for job in stored if pattern.matches(job)]
    lines = [f"Expected {wanted} {pattern}, and found {len(found)}."]
    lines += _section("Matching", [f"{job!r} at {job.site}" for job in found])
    lost = [f"{job!r} at {job.site}: {job.reason}" for job in dropped if pattern.matches(job)]
    lines += _section("Matching, but dropped", lost)
    if not found:
        ranked = sorted(((list(pattern.differences(job)), job) for job in stored), key=_distance)
        misses = ["\n    ".join([repr(job), *differences]) for differences, job in ranked]
        lines += _section("Nearest", misses) or ["Nothing was enqueued."]
    return "\n".join(lines)


def explain_elsewhere(pattern: Pattern, others: Iterable[JobRecord]) -> list[str]:
    found = [job for job in others if pattern.matches(job)]
    places = [":".join(filter(None, (job.address.prefix, job.address.name))) for job in found]
    entries = [f"{job!r} in {place!r}" for job, place in zip(found, places, strict=True)]
    return _section("Matching, but in another queue", entries)


def _distance(miss: tuple[list[str], JobRecord]) -> tuple[bool, int]:
    return miss[0][0].startswith("its name"), len(miss[0])


def _section(title: str, entries: list[str]) -> list[str]:
    more = [f"  ... and {len(entries) - _MOST_SHOWN} more"] if len(entries) > _MOST_SHOWN else []
    return (
        [f"{title}:", *(f"  {entry}" for entry in entries[:_MOST_SHOWN]), *more] if entries else []
    )


def _differences(path: str, expected: Any, actual: Any) -> Iterator[str]:
    """A mapping may have further keys, at any depth. All else must be equal."""
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        for key, value in expected.items():
            if key in actual:
                yield from _differences(f"{path}[{key!r}]", value, actual[key])
            else:
                yield f"{path} has no {key!r}"
    elif _is_sequence(expected) and _is_sequence(actual) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif _is_option_object(expected) and type(actual) is type(expected):
        yield from _differences(path, vars(expected), vars(actual))
    elif expected is not actual and expected != actual:
        yield f"{path} is {actual!r}, not {expected!r}"


def _is_option_object(value: object) -> bool:
    """Such as RQ's Retry and Callback, which compare by identity."""
    kind = type(value)
    return kind.__module__.partition(".")[0] in ADAPTERS and kind.__eq__ is object.__eq__


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple)


def snapshot(value: Any) -> Any:
    """Copy the containers, so that the caller's later changes do not rewrite what was recorded."""
    if type(value) is dict:
        return {key: snapshot(item) for key, item in value.items()}
    return type(value)(map(snapshot, value)) if type(value) in (list, tuple, set) else value
