"""Moving the process's clock, beside whatever the test already does to it.

Relies on `time_machine.traveller_stack` and `freezegun.api.freeze_factories`, whose last entries
are the clocks in force. Shifting those keeps the user's own blocks properly nested.
"""

import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

from strictmocks.contract.errors import UsageError


class Clock:
    def __init__(self) -> None:
        self._travel = ExitStack()
        self._shifts: dict[Any, float] = {}

    def advance(self, seconds: float) -> None:
        import time_machine

        if not (_frozen_clocks() or time_machine.traveller_stack):
            self._travel.enter_context(time_machine.travel(time.time(), tick=True))
        clock = (_frozen_clocks() or time_machine.traveller_stack)[-1]
        before = time.time()
        _shift(clock, seconds)
        self._shifts[clock] = self._shifts.get(clock, 0) + seconds
        if seconds >= 0.001 and time.time() == before:
            raise UsageError("time.time is mocked, so the clock cannot move: use time-machine")

    def rewind(self) -> None:
        while self._shifts:
            clock, seconds = self._shifts.popitem()
            _shift(clock, -seconds)

    def restore(self) -> None:
        self.rewind()
        self._travel.close()


def _frozen_clocks() -> list[Any]:
    return getattr(sys.modules.get("freezegun.api"), "freeze_factories", [])


def _shift(clock: Any, seconds: float) -> None:
    move = clock.shift if hasattr(clock, "shift") else clock.tick
    move(timedelta(seconds=seconds))
