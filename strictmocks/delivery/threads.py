"""Overlap for a sync handler: a thread for each delivery, as two workers would have."""

import contextvars
import threading
from collections.abc import Callable

from strictmocks.delivery.overlap import Lane, Overlap


class ThreadLane(Lane):
    def __init__(self, deliver: Callable[[], object], moved: threading.Condition) -> None:
        super().__init__()
        self._moved = moved
        self._turn = threading.Semaphore(0)
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run, deliver), daemon=True
        )
        self._thread.start()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def wait_for_turn(self) -> None:
        self._announce()
        self._turn.acquire()

    def give_turn(self) -> None:
        self._turn.release()

    def _run(self, deliver: Callable[[], object]) -> None:
        self._turn.acquire()
        try:
            deliver()
        except BaseException as error:
            self.error = error
        self.done = True
        self._announce()

    def _announce(self) -> None:
        with self._moved:
            self._moved.notify()


class ThreadOverlap(Overlap):
    def __init__(self, deliver: Callable[[], object], switches: tuple[int, ...]) -> None:
        super().__init__(switches)
        self._moved = threading.Condition()
        self.lanes = [ThreadLane(deliver, self._moved) for _ in range(2)]

    async def settle(self, condition: Callable[[], bool], seconds: float) -> bool:
        with self._moved:
            return self._moved.wait_for(condition, seconds)
