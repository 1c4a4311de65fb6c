"""What `--auto` puts in place of a queue and its jobs.

Code that crashed on a missing job would let any test seem to catch the bug, so these bear as much
as they can. A placebo run finds what they do not: see `verdicts.judge_placebo`.
"""

from collections.abc import Callable, Generator, Iterator
from typing import Any, Self

#: Reads as an integer, like BullMQ's own ids, and as a UUID, like RQ's and arq's.
ID = "1".zfill(32)


class Detail(str):
    """Any attribute of a job, or method. It is text, which logs, JSON and databases all take."""

    def __getattr__(self, name: str) -> "Detail":
        if name.startswith("_"):
            raise AttributeError(name)
        return Detail("stand-in")

    def __call__(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def __await__(self) -> Generator[None, None, Self]:
        yield from ()
        return self

    def __getitem__(self, key: object) -> Self:
        return self

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __int__(self) -> int:
        return 1

    def __bool__(self) -> bool:
        return False  # a job that was never enqueued is not queued, finished or failed


class Job(Detail):
    def __bool__(self) -> bool:
        return True


def job(real: object = None) -> Job:
    made = Job("stand-in")
    for name in ("id", "job_id"):
        setattr(made, name, getattr(real, name, ID))
    return made


class Queue:
    """Stores nothing, unless it is given the real method to call."""

    def __init__(self, real: Callable[..., Any] | None = None, *, awaited: bool = True) -> None:
        self._real, self._awaited = real, awaited

    def enqueue(self, /, *args: Any, **kwargs: Any) -> Job | None:
        return _like(self._real(*args, **kwargs)) if self._real else job()

    async def add(self, /, *args: Any, **kwargs: Any) -> Job | None:
        return _like(await self._call(args, kwargs))

    async def addBulk(self, /, *args: Any, **kwargs: Any) -> list[Job]:
        added = await self._call(args, kwargs)
        (asked,) = *args, *kwargs.values()
        return [*map(job, added if isinstance(added, list) else asked)]

    enqueue_call = enqueue_at = enqueue_in = enqueue
    enqueue_job = add

    async def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._real is None:
            return job()
        pending = self._real(*args, **kwargs)
        return await pending if self._awaited else job()


def _like(real: object) -> Job | None:
    return None if real is None else job(real)  # arq gives None for a duplicate
