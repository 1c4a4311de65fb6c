"""The path of every enqueue that has passed the rules: faults, the real call, the journal."""

import inspect
import types
from collections.abc import Awaitable, Coroutine, Generator
from contextvars import ContextVar
from typing import Any, TypeVar

import redis

from strictmocks.contract import effects
from strictmocks.contract.callsite import CallSite
from strictmocks.contract.enforce import injected, must_surface
from strictmocks.queues.adapter import UNNAMED, Batch, Method
from strictmocks.queues.journal import Journal, Moment, current_journal
from strictmocks.server.backend import LOCK, BackendClosed
from strictmocks.server.link import let_others_run

T = TypeVar("T")

__tracebackhide__ = True

# No in-process server is ever down, so the test itself must have caused these.
_OUTAGES = (BackendClosed, ConnectionError, TimeoutError, redis.ConnectionError, redis.TimeoutError)

is_storing = ContextVar("strictmocks_is_storing", default=False)


class surfacing:
    """The library's own errors keep their type and text, and fail the test if they are hidden."""

    def __init__(self, site: CallSite, *expected: type[Exception]) -> None:
        self._site = site
        self._expected = expected

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, _OUTAGES + self._expected):
            must_surface(error, self._site)


async def store(method: Method, queue: object, batch: Batch, site: CallSite) -> Any:
    async def send(*args: Any, **kwargs: Any) -> Any:
        token = is_storing.set(True)
        try:
            result = method.real(queue, *args, **kwargs)
            return await result if method.library.is_async else result
        finally:
            is_storing.reset(token)

    journal = current_journal()
    for job in batch.jobs:
        journal.meet(job.address, queue)
        journal.used.add(job.address)
    name = batch.jobs[0].address.name if batch.jobs else method.library.name
    name = "queue" if name.startswith(UNNAMED) else name  # the same in every run of a check
    effect = effects.Effect(f"{name}.{method.name}", redis.ConnectionError)
    effects.fakes.add(journal)
    effects.before(effect)
    _raise_fault(journal, "before add", batch)
    with surfacing(site, *method.library.dedupe_errors):
        storing = batch.store(send)
        result = await (storing if batch.runs_jobs else _undivided(storing))
    if method.library.is_async:
        await let_others_run()
    _raise_fault(journal, "after add", batch)
    effects.after(effect)
    return result


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run shared async logic for a sync library, whose adapter never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise AssertionError("a sync queue library suspended")


async def resolved(value: Awaitable[T] | T) -> T:
    return await value if inspect.isawaitable(value) else value


def _raise_fault(journal: Journal, moment: Moment, batch: Batch) -> None:
    for job in batch.jobs if journal.faults else ():
        if fault := journal.take_fault(moment, job.address):
            error = fault.error or redis.ConnectionError(f"injected fault: {moment}")
            raise injected(error() if isinstance(error, type) else error)


@types.coroutine
def _undivided(coroutine: Coroutine[Any, Any, T]) -> Generator[Any, None, T]:
    """Look, add and record as one step, so that racing adds agree on which one was dropped."""
    thrown: BaseException | None = None
    while True:
        try:
            with LOCK:
                waiting = coroutine.throw(thrown) if thrown else None
                while waiting is None:
                    waiting = coroutine.send(None)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        try:
            thrown = None
            yield waiting  # a real future: redis-py packs a huge pipeline in a thread
        except BaseException as error:
            thrown = error
