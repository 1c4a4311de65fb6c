"""Overlap for a sync handler: a thread for each delivery, as two workers would have."""

import contextvars
import threading
from collections.abc import Callable

from strictmocks.delivery.lanes import Lane, current_lane
from strictmocks.delivery.loops import Loop
from strictmocks.delivery.overlap import Overlap
from strictmocks.delivery.patience import Patience


class ThreadLane(Lane):
    def __init__(self, deliver: Callable[[], object], moved: threading.Condition) -> None:
        self._start = threading.Event()
        super().__init__(self._start.set)
        self._moved = moved
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._run, deliver), daemon=True).start()

    def announce(self) -> None:
        with self._moved:
            self._moved.notify()

    def _run(self, deliver: Callable[[], object]) -> None:
        current_lane.set(self)
        self._start.wait()
        try:
            deliver()
        except BaseException as error:
            self.error = error
        self.finish()


class ThreadOverlap(Overlap):
    def __init__(
        self,
        deliver: Callable[[], object],
        switches: tuple[int, ...],
        background: set[Loop],
        patience: Patience,
    ) -> None:
        super().__init__(switches, background, patience)
        self._moved = threading.Condition()
        self.lanes = [ThreadLane(deliver, self._moved) for _ in range(2)]

    async def settle(self, condition: Callable[[], bool], seconds: float) -> bool:
        with self._moved:
            return self._moved.wait_for(condition, seconds)
