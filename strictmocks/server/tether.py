"""Tying workers and tasks to their Broker, so that one left running can never reach a real server.

Such a task may run long after the Broker has gone, if only to finish its `finally` blocks. Its
context still names the closed backend, which refuses every command, and the patches stay in place
for as long as anything names that backend. They do nothing for other code.
"""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from strictmocks.server import patches
from strictmocks.server.backend import Backend, BackendClosed
from strictmocks.server.current import tethered_to

Task = asyncio.Future[Any]


class _Tether:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.running = 0  # workers, in tasks or threads
        self.tasks: weakref.WeakSet[Task] = weakref.WeakSet()  # theirs, to cancel at the end
        backend.cleanups.callback(self._cut)

    def _cut(self) -> None:
        alive = [task for task in self.tasks if not (task.done() or task.get_loop().is_closed())]
        for task in alive:
            task.get_loop().call_soon_threadsafe(task.cancel)
        if alive or self.running:
            _keep_patches(self._backend)


@contextlib.contextmanager
def tethering_new_tasks(backend: Backend) -> Iterator[None]:
    """For a Broker's own block. Outside a task, the context may be the test runner's to keep."""
    previous, before = tethered_to.get(), _tasks()
    if before or previous:
        tethered_to.set(backend)
    try:
        yield
    finally:
        tethered_to.set(previous)
        if before and _tasks() - before - {asyncio.current_task()}:
            _keep_patches(backend)


@contextlib.contextmanager
def tethered(backend: Backend) -> Iterator[None]:
    """For a worker. If the backend closes under it, its thread or task stays tethered for good."""
    tether, previous = backend.companion(_Tether), tethered_to.get()
    tethered_to.set(backend)
    tether.running += 1
    try:
        yield
    finally:
        tether.running -= 1
        if not backend.closed:
            tethered_to.set(previous)  # a token would not do: the collector may finish a coroutine


async def run_tethered(
    backend: Backend, run: Callable[[], Awaitable[Any]], leftovers: Callable[[], Iterable[Task]]
) -> None:
    """Run a worker until it ends or its backend closes. `leftovers` lists the tasks it started."""
    if backend.closed:
        raise asyncio.CancelledError
    tasks, task = backend.companion(_Tether).tasks, asyncio.current_task()
    assert task is not None
    tasks.add(task)
    try:
        with tethered(backend):
            await run()
    except BackendClosed:  # met by its own clean-up, while it was being cancelled
        raise asyncio.CancelledError from None
    finally:
        tasks.discard(task)
        tasks.update(leftovers())
        if backend.closed:
            for leftover in leftovers():
                leftover.cancel()


def _tasks() -> set[Any]:
    try:
        return asyncio.all_tasks()
    except RuntimeError:  # no loop is running
        return set()


def _keep_patches(backend: Backend) -> None:
    patches.hold()
    weakref.finalize(backend, patches.release)
