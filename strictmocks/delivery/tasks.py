"""Overlap for an async handler: a task for each delivery, on the test's own event loop.

A Store call is not awaited, so a coroutine alone could not be paused there. Each delivery is
therefore stepped inside a greenlet, which hands to its task whatever it has to wait for.
"""

import asyncio
import inspect
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any

from greenlet import getcurrent, greenlet

from strictmocks.contract.effects import Effect
from strictmocks.delivery.overlap import Lane, Overlap


class TaskLane(Lane):
    def __init__(self, deliver: Callable[[], object], moved: asyncio.Event) -> None:
        super().__init__()
        self._moved = moved
        self._turn = asyncio.Event()
        self._thread = threading.current_thread()
        self.task = asyncio.create_task(self._run(deliver))

    def on_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def is_current(self) -> bool:
        return self.on_this_thread() and asyncio.current_task() is self.task

    def wait_for_turn(self) -> None:
        self._turn.clear()
        self._moved.set()
        try:
            self._await(self._turn.wait(), switching=False)
        finally:
            self.paused_at = None  # a timeout in the handler can end the pause too

    def give_turn(self) -> None:
        self._turn.set()

    async def _run(self, deliver: Callable[[], object]) -> None:
        try:
            await self._turn.wait()
            await self._in_greenlet(partial(self._deliver, deliver))
        except BaseException as error:
            self.error = error
        self.done = True
        self._moved.set()

    def _deliver(self, deliver: Callable[[], object]) -> None:
        if inspect.isawaitable(result := deliver()):
            self._await(result, switching=True)

    @types.coroutine
    def _in_greenlet(self, function: Callable[[], None]) -> Generator[Any, None, None]:
        self._outside = getcurrent()
        inside = greenlet(function)
        inside.gr_context = self._outside.gr_context
        request = inside.switch()
        while not inside.dead:
            waiter, awaited = request
            try:
                yield awaited
            except BaseException as error:
                request = waiter.throw(error)
            else:
                request = waiter.switch()

    def _await(self, awaitable: Awaitable[object], *, switching: bool) -> None:
        """What `await` does, from sync code inside the greenlet."""
        steps = awaitable.__await__()
        advance: Callable[[], object] = steps.__next__
        while True:
            try:
                awaited = advance()
            except StopIteration:
                return
            advance = steps.__next__
            try:
                self._outside.switch(getcurrent(), awaited)
                if switching:
                    self.pause("await")
            except BaseException as error:
                advance = partial(steps.throw, error)


class TaskOverlap(Overlap):
    lanes: list[TaskLane]

    def __init__(self, deliver: Callable[[], object], switches: tuple[int, ...]) -> None:
        super().__init__(switches)
        self._moved = asyncio.Event()
        self.lanes = [TaskLane(deliver, self._moved) for _ in range(2)]

    async def run(self) -> list[Exception]:
        __tracebackhide__ = True
        try:
            return await super().run()
        finally:
            for lane in self.lanes:
                lane.task.cancel()

    def before(self, effect: Effect) -> None:
        # An async driver pauses at its awaits. A sync one would block the loop on the other's lock.
        if not effect.external:
            super().before(effect)

    def wait(self, until: Callable[[], bool]) -> bool:
        held_back = super().wait(until)
        # A task that the handler started cannot be paused, so its call is about to be refused.
        self.abandoned |= not held_back and self.lanes[0].on_this_thread()
        return held_back

    async def settle(self, condition: Callable[[], bool], seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    self._moved.clear()
                    await self._moved.wait()
        except TimeoutError:
            return condition()
        return True
