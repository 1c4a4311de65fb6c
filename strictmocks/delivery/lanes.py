"""One of two overlapping deliveries, which can be paused in the middle of a call."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple, Protocol


class Gate(Protocol):
    def wait(self) -> object: ...

    def set(self) -> None: ...


class Pause(NamedTuple):
    label: str  # what it does next
    open: Callable[[], None]
    until: Callable[[], bool] = lambda: True


class Lane(ABC):
    """A delivery, with the tasks and threads that inherit its context. Each pauses by itself."""

    def __init__(self, start: Callable[[], None]) -> None:
        self.done = False
        self.error: BaseException | None = None
        self.blocking: list[Callable[[], bool]] = []  # while one is true, the other must not move
        self._pauses = [Pause("", start)]
        self._has_moved = True

    @abstractmethod
    def announce(self) -> None:
        """Wake the overlap, from any thread."""

    def gate(self) -> Gate | None:
        """What the caller can wait at, if it can wait."""
        return threading.Event()

    def next_pause(self) -> Pause | None:
        return next((pause for pause in self._pauses[:] if pause.until()), None)

    def stopped(self) -> bool:
        return self.done or (self._has_moved and bool(self._pauses))

    def pause(self, label: str, until: Callable[[], bool] = lambda: True) -> bool:
        """Wait for this lane's turn. False if the caller cannot be made to wait."""
        if self.done or (gate := self.gate()) is None:
            return False
        self._pauses.append(pause := Pause(label, gate.set, until))
        self.moved()
        try:
            if not self.done:
                gate.wait()
        finally:
            self._forget(pause)  # a timeout in the handler can end the pause too
        return True

    def resume(self, pause: Pause) -> None:
        self._has_moved = False
        self._forget(pause)
        pause.open()

    def moved(self) -> None:
        self._has_moved = True
        self.announce()

    def finish(self) -> None:
        """Whatever the delivery left running now runs freely."""
        self.done = True
        for pause in self._pauses[:]:
            self.resume(pause)
        self.announce()

    def _forget(self, pause: Pause) -> None:
        with suppress(ValueError):
            self._pauses.remove(pause)


current_lane: ContextVar[Lane | None] = ContextVar("strictmocks_lane", default=None)
