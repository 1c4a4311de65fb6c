"""Where a delivery makes its calls, which decides whether two deliveries can overlap."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from strictmocks.contract import effects
from strictmocks.contract.errors import UsageError

__tracebackhide__ = True

Loop = asyncio.AbstractEventLoop

SHARED_LOOP = (
    "cannot overlap two deliveries: they share one event loop that is not the check's own, as"
    " requests do inside `with TestClient(app):`.\n"
    "Pausing one would stop the other too, so a race would go unseen.\n"
    "Fix: `await assert_idempotent_async(...)` with a handler that awaits the work, such as a post"
    " through httpx.AsyncClient(transport=httpx.ASGITransport(app)). Or give each delivery its own"
    " loop, as asyncio.run and a TestClient outside `with` do.\n"
    "Or leave out reset=, and nothing overlaps."
)

_delivering = ContextVar("strictmocks_delivering", default=False)


def running_loop() -> Loop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Calls(effects.Observer):
    """The event loops, or None for a plain thread, on which single deliveries made calls."""

    def __init__(self) -> None:
        self.loops: set[Loop | None] = set()
        self.reached_database = False
        self._inherited: set[Loop | None] = set()  # where the caller had a delivery's context

    @contextmanager
    def delivery(self) -> Iterator[None]:
        token = _delivering.set(True)
        try:
            with effects.observing(self):
                yield
        finally:
            _delivering.reset(token)

    def before(self, effect: effects.Effect) -> None:
        self.reached_database |= effect.external
        self.loops.add(loop := running_loop())
        if _delivering.get():
            self._inherited.add(loop)

    def background_loops(self) -> set[Loop]:
        """The loops that outlive a delivery. Refused if it is they that do the delivery's work."""
        own = running_loop()
        lasting = {loop for loop in self.loops if loop and loop is not own and loop.is_running()}
        if lasting & (self._inherited or self.loops):
            raise UsageError(SHARED_LOOP)
        return lasting
