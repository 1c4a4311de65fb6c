"""Two deliveries that take turns, switching at chosen store calls and awaits.

One runs at a time. It keeps its turn until it ends, needs the other's lock, or reaches one of
the chosen switch points, so the same points give the same interleaving.
"""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence

from strictmocks.contract import effects
from strictmocks.contract.effects import Effect
from strictmocks.delivery.lanes import Lane, Pause, current_lane
from strictmocks.delivery.loops import Loop, running_loop
from strictmocks.delivery.patience import Patience

__tracebackhide__ = True

LONGEST_STALL = 30.0
_LONGEST_TURN = 100  # calls; a delivery that makes more may be polling for the other
_GOT_THE_LOCK = "(gets the lock)"
_MOST_SWITCHES = 2
_MOST_INTERLEAVINGS = 200


class Overlap(effects.Observer, ABC):
    """One interleaving of two lanes."""

    lanes: Sequence[Lane]

    def __init__(
        self, switches: tuple[int, ...], background: set[Loop], patience: Patience
    ) -> None:
        self.switches = switches
        self.points = 0  # how often both could have gone next
        self.stalled = False
        self.abandoned = False  # it went a way that two real workers could not
        self.turns: list[tuple[int, str]] = []
        self._background = background
        self._patience = patience
        self._turn = 0
        self._thread = threading.current_thread()

    @abstractmethod
    async def settle(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Let the lanes run until the condition holds. False if it does not in time."""

    async def run(self) -> list[Exception]:
        """Run both to their end, and give what they raised."""
        with effects.observing(self):
            await self._take_turns()
        errors = [lane.error for lane in self.lanes if lane.error]
        for error in errors:
            if not isinstance(error, Exception):  # such as pytest.fail
                raise error
        return [error for error in errors if isinstance(error, Exception)]

    def before(self, effect: Effect) -> None:
        if lane := self._callers_lane():
            lane.pause(effect.label)

    def wait(self, until: Callable[[], bool]) -> bool:
        lane = self._callers_lane()
        return lane is not None and lane.pause(_GOT_THE_LOCK, until)

    def trace(self) -> list[str]:
        """Who did what, one line for each turn."""
        lines: list[str] = []
        previous = None
        for number, label in self.turns:
            if label and number == previous:
                lines[-1] += f", {label}"
            elif label:
                lines.append(f"{('first: ', 'second:', 'later: ')[number]} {label}")
                previous = number
        return lines

    def _callers_lane(self) -> Lane | None:
        """A pool's thread inherits no context, so it counts as working for whoever has the turn."""
        if running_loop() in self._background:  # a pause here would hold up both lanes
            return None
        if (lane := current_lane.get()) or threading.current_thread() is self._thread:
            return lane
        return self.lanes[self._turn]

    def _ready(self) -> dict[int, Pause]:
        """The lanes that can go next, each with where it waits."""
        return {
            number: pause
            for number, (lane, other) in enumerate([self.lanes, self.lanes[::-1]])
            if (pause := lane.next_pause())
            and (other.done or not any(held() for held in other.blocking))
        }

    def _can_move(self) -> bool:
        return bool(self._ready()) or all(lane.done for lane in self.lanes)

    def _choose(self, ready: dict[int, Pause]) -> int:
        """Who goes next."""
        if len(ready) == 1 or not self.turns:
            return min(ready)
        turn = self._turn
        latest = [number for number, _ in self.turns[-_LONGEST_TURN:]]
        is_polling = latest.count(turn) == _LONGEST_TURN
        self.stalled |= is_polling
        if is_polling or ready[1 - turn].label == _GOT_THE_LOCK:
            return 1 - turn
        self.points += 1
        return 1 - turn if self.points in self.switches else turn

    async def _take_turns(self) -> None:
        while not all(lane.done for lane in self.lanes):
            if not await self.settle(self._can_move, LONGEST_STALL):
                raise AssertionError(
                    f"Two overlapping deliveries made no progress for {LONGEST_STALL:g} seconds,"
                    " so they have probably deadlocked:\n  " + "\n  ".join(self.trace())
                )
            if ready := self._ready():
                self._turn = self._choose(ready)
                await self._take_turn(self.lanes[self._turn], ready[self._turn])

    async def _take_turn(self, lane: Lane, pause: Pause) -> None:
        self.turns.append(turn := (self._turn, pause.label))
        place = turn, self.turns.count(turn)
        lane.resume(pause)
        if not await self.settle(lane.stopped, self._patience.seconds_at(place)):
            self._patience.ran_out_at(place)
            self.stalled = True


class Interleavings:
    """The switch points still to try for one message: every single switch, then pairs."""

    def __init__(self) -> None:
        self.pending: deque[tuple[int, ...]] = deque([()])
        self._planned = 1

    def extend(self, overlap: Overlap) -> None:
        """Plan each further switch that the run just made has shown to be possible."""
        made = overlap.switches
        if made and (len(made) == _MOST_SWITCHES or overlap.stalled):
            return
        for point in range(max(made, default=0) + 1, overlap.points + 1):
            if not made or self._planned < _MOST_INTERLEAVINGS:
                self.pending.append((*made, point))
                self._planned += 1
