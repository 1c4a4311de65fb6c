"""Telling a slow delivery from one that waits for the other's lock.

A wait for a Store's lock is seen. A wait for any other only shows as a lack of progress, and the
other delivery then gets a turn. Giving up on one that is merely slow would hide a race.
"""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

FIRST_WAIT = 0.3  # seconds; long enough to outlast a hiccup of a busy machine
_KNOWN_WAIT = 0.05  # at a place where a delivery has been stuck before


class Patience:
    def __init__(self) -> None:
        self._stuck_at: set[Hashable] = set()
        self._seconds_alone: dict[int, float] = {}

    @contextmanager
    def timing(self, message: int) -> Iterator[None]:
        """Around a delivery that runs alone, and so waits for no other."""
        started = os.times().elapsed  # a clock that freezegun leaves alone
        yield
        self._seconds_alone[message] = os.times().elapsed - started

    def seconds_at(self, place: Hashable) -> float:
        margin = _KNOWN_WAIT if place in self._stuck_at else FIRST_WAIT
        return 2 * max(self._seconds_alone.values()) + margin

    def ran_out_at(self, place: Hashable) -> None:
        self._stuck_at.add(place)
