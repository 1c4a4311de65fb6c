"""Overlap for an async handler: a task for each delivery, on the test's own event loop."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from strictmocks.contract.effects import Effect
from strictmocks.delivery.lanes import Gate, Lane, current_lane
from strictmocks.delivery.overlap import Overlap
from strictmocks.delivery.strands import Strand, StrandGate


class TaskLane(Lane):
    def __init__(self, deliver: Callable[[], object], moved: asyncio.Event) -> None:
        self._start = asyncio.Event()
        super().__init__(self._start.set)
        self._moved = moved
        self._thread = threading.current_thread()
        self._strands: dict[object, Strand] = {}
        self.task = asyncio.create_task(self._run(deliver))

    def on_the_loop(self) -> bool:
        return threading.current_thread() is self._thread

    def announce(self) -> None:
        if self.on_the_loop():
            self._moved.set()
        else:
            self.task.get_loop().call_soon_threadsafe(self._moved.set)

    def gate(self) -> Gate | None:
        if not self.on_the_loop():
            return super().gate()
        strand = self._strands.get(asyncio.current_task())
        return StrandGate(strand) if strand else None

    async def step(self, function: Callable[[], object]) -> Any:
        """Make the running task a part of this delivery."""
        strand = self._strands[asyncio.current_task()] = Strand(partial(self.pause, "await"))
        try:
            return await strand.run(function)
        finally:
            self.moved()

    async def _run(self, deliver: Callable[[], object]) -> None:
        current_lane.set(self)
        try:
            await self._start.wait()
            await self.step(deliver)
        except BaseException as error:
            self.error = error
        self.finish()


class TaskOverlap(Overlap):
    lanes: list[TaskLane]

    def __init__(self, deliver: Callable[[], object], switches: tuple[int, ...]) -> None:
        super().__init__(switches)
        self._moved = asyncio.Event()
        self.lanes = [TaskLane(deliver, self._moved) for _ in range(2)]

    async def run(self) -> list[Exception]:
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        usual = loop.get_task_factory()
        loop.set_task_factory(partial(_create_task, usual))
        try:
            return await super().run()
        finally:
            loop.set_task_factory(usual)
            for lane in self.lanes:
                lane.task.cancel()

    def before(self, effect: Effect) -> None:
        super().before(effect)
        # If the other delivery met one of these locks, its sync driver would block the loop.
        if effect.holds_locks and (lane := current_lane.get()) and self.lanes[0].on_the_loop():
            lane.blocking.append(effect.holds_locks)

    def wait(self, until: Callable[[], bool]) -> bool:
        held_back = super().wait(until)
        # A task that is no part of a delivery cannot be paused, so its call is about to be refused.
        self.abandoned |= not held_back and self.lanes[0].on_the_loop()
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


def _create_task(usual: Any, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
    """A task that a delivery starts, as `gather` and `wait_for` do, takes turns with it."""
    lane = current_lane.get()
    stepped = lane.step(lambda: work) if isinstance(lane, TaskLane) and not lane.done else work
    task = usual(loop, stepped, **options) if usual else asyncio.Task(stepped, loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # it may be cancelled before it starts
    return task
