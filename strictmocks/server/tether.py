"""Tying a worker to its Broker, so that one left running can never reach a real server.

A cancelled task still runs its `finally` blocks, perhaps after the Broker has gone. So each task
keeps the patches in place until it is done, and they send it to the closed backend, which refuses.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from strictmocks.server import patches
from strictmocks.server.backend import Backend
from strictmocks.server.current import tethered_to


@contextlib.contextmanager
def tethered(backend: Backend) -> Iterator[None]:
    """For the running thread or task, and the tasks that it starts."""
    previous = tethered_to.get()
    tethered_to.set(backend)
    try:
        with patches.held():
            yield
    finally:
        tethered_to.set(previous)  # a token would not do: the collector may finish a coroutine


async def run_tethered(
    backend: Backend,
    run: Callable[[], Awaitable[Any]],
    leftovers: Callable[[], Iterable["asyncio.Future[Any]"]],
) -> None:
    """Run a worker until it ends or its backend closes. `leftovers` lists the tasks it started."""
    if backend.closed:
        return
    stragglers, task = backend.companion(_Stragglers), asyncio.current_task()
    assert task is not None
    with tethered(backend):
        stragglers.add(task)
        try:
            await run()
        finally:
            for leftover in leftovers():
                stragglers.add(leftover)
            stragglers.discard(task)


class _Stragglers:
    """The tasks to cancel when a backend closes."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._tasks: set[asyncio.Future[Any]] = set()
        backend.cleanups.callback(self._cancel_all)

    def add(self, task: "asyncio.Future[Any]") -> None:
        if not task.done() and task not in self._tasks:
            patches.hold()
            self._tasks.add(task)
            task.add_done_callback(self.discard)
            if self._backend.closed:
                task.cancel()

    def discard(self, task: "asyncio.Future[Any]") -> None:
        with contextlib.suppress(KeyError):
            self._tasks.remove(task)
            patches.release()

    def _cancel_all(self) -> None:
        for task in list(self._tasks):
            try:
                task.get_loop().call_soon_threadsafe(task.cancel)
            except RuntimeError:  # its loop is closed, so it will never run again
                self.discard(task)
