"""The application's own workers, and waiting until they have nothing left to do."""

import math
import threading
from asyncio import to_thread  # bound now, since tests often patch it
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from strictmocks.contract.errors import UsageError
from strictmocks.queues.adapter import Address
from strictmocks.queues.journal import Journal
from strictmocks.server.backend import LOCK, Backend
from strictmocks.server.current import current_backend

__tracebackhide__ = True

_NAP = 0.002


class QueueNeverEmptied(AssertionError):
    """`work` or `idle` reached its limit with jobs still coming."""


class Consumer(NamedTuple):
    """One worker on one queue."""

    address: Address
    has_work: Callable[[], bool]  # a job is running, or it could take one now


class Consumers:
    def __init__(self, backend: Backend) -> None:
        self._journal = backend.companion(Journal)
        self._running: list[Consumer] = []
        self._crash: Exception | None = None  # what stopped the last worker to stop

    def serve(self, address: Address) -> bool:
        return any(consumer.address == address for consumer in self._running)

    @contextmanager
    def running(self, *consumers: Consumer) -> Iterator[None]:
        self._running += consumers
        self._crash = None
        try:
            yield
        except Exception as error:
            self._crash = error
            raise
        finally:
            for consumer in consumers:
                self._running.remove(consumer)

    async def until_idle(self, timeout: float) -> None:
        busy: set[str] = set()
        # Counted in naps that a thread takes, since the test may have frozen the loop's clock.
        for _ in range(math.ceil(timeout / _NAP)):
            await to_thread(threading.Event().wait, _NAP)
            with LOCK:
                busy = {each.address.name for each in self._running[:] if each.has_work()}
            if self._running and not busy:
                return self._remark_on_strays()
            if self._crash and not self._running:
                crash, self._crash = self._crash, None
                raise crash
        if not self._running:
            raise UsageError("no worker of the application is running. Run jobs with `queue.work`.")
        raise QueueNeverEmptied(f"After {timeout:g} s, there were still jobs in {sorted(busy)}.")

    def _remark_on_strays(self) -> None:
        names = {consumer.address.name for consumer in self._running}
        for address in list(self._journal.used):
            if address.name in names and not self.serve(address):
                place = f"{address.name!r} with prefix {address.prefix!r} in database {address.db}"
                self._journal.remark("Queues whose worker listens elsewhere", place.__str__)


def current_consumers() -> Consumers:
    return current_backend().companion(Consumers)
