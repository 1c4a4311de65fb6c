"""Broker: the application's own queues and workers, on an empty Redis."""

import sys
from collections.abc import Coroutine
from contextlib import ExitStack
from datetime import timedelta
from types import TracebackType
from typing import Any, Self

from strictmocks.contract import scopes
from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.queues import libraries
from strictmocks.queues.idle import Consumers
from strictmocks.queues.journal import Journal
from strictmocks.queues.spies import Registry
from strictmocks.queues.view import QueueView
from strictmocks.server import current, patches, redirect
from strictmocks.server.backend import Backend
from strictmocks.server.tether import tethering_new_tasks

__tracebackhide__ = True


class Broker:
    """Inside it, every redis-py client talks to one empty Redis, and every queue is strict.

    That Redis runs in process. With `url`, it is a real database, which must be empty.
    """

    def __init__(self, *, url: str | None = None) -> None:
        self._url = url
        self._owner = sys._getframe(1).f_code
        self._backend: Backend | None = None

    def __enter__(self) -> Self:
        if self._backend and not self._backend.closed:
            raise UsageError("this Broker is already open")
        scopes.running_test()  # under unittest, the test's scope must be the outer one
        with ExitStack() as stack:
            stack.enter_context(patches.held())
            self._backend = backend = current.new_backend(self._url)
            backend.outer = current.existing_backend()
            current.brokers.append(backend)
            stack.callback(current.brokers.remove, backend)
            stack.callback(backend.close)
            stack.enter_context(tethering_new_tasks(backend))
            backend.companion(Journal)
            redirect.install()
            for library in libraries.imported():
                libraries.divert(library)
            sys.meta_path.insert(0, watcher := libraries.ImportWatcher())
            stack.callback(sys.meta_path.remove, watcher)
            stack.enter_context(scopes.Scope(owner=self._owner))
            self._exits = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._exits.__exit__(kind, error, trace)

    def queue(self, name: str) -> QueueView:
        """The queue of this name, whatever its library, prefix or URL. A near miss raises."""
        view = QueueView(self._entered(), name)
        view._journal()
        return view

    def advance(self, seconds: float | timedelta = 0, **units: float) -> None:
        """Move the clock forward, and wake the workers. `units` are those of timedelta."""
        span = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)
        total = (span + timedelta(**units)).total_seconds()
        backend = self._entered()
        if total < 0:
            raise UsageError(f"the clock only moves forward, and {total:g} seconds is backward")
        if backend.closed:
            raise UsageError("this Broker has ended, and has put the clock back")
        backend.advance(total)

    def idle(self, timeout: float = 5) -> Coroutine[Any, Any, None]:
        """Wait until the application's own workers have run every job that is ready."""
        consumers = self._entered().companion(Consumers)
        return must_await("idle", call_site(), lambda: consumers.until_idle(timeout))

    def reset(self) -> None:
        """For a Broker that tests share: forget the data, jobs and calls, and rewind the clock."""
        backend = self._entered()
        backend.companion(Journal).reset()
        backend.companion(Registry).clear()
        backend.clock.rewind()

    def _entered(self) -> Backend:
        if self._backend is None:
            raise UsageError("a Broker does nothing until it is entered: write `with Broker():`")
        return self._backend
