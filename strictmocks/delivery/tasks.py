"""Overlap for an async handler: a task for each delivery, on the test's own event loop."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from strictmocks.contract.effects import Effect, in_driver
from strictmocks.contract.errors import UsageError
from strictmocks.delivery.lanes import Gate, Lane, current_lane
from strictmocks.delivery.loops import Loop
from strictmocks.delivery.overlap import Overlap
from strictmocks.delivery.patience import Patience
from strictmocks.delivery.strands import Strand, StrandGate

LONGEST_BLOCK = 5.0  # seconds for which the loop may leave one of the handler's threads unanswered


class TaskLane(Lane):
    def __init__(self, deliver: Callable[[], object], moved: asyncio.Event) -> None:
        self._start = asyncio.Event()
        super().__init__(self._start.set)
        self.blocks_the_loop = False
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
            return super().gate() if self._loop_answers() else None
        strand = self._strands.get(asyncio.current_task())
        return StrandGate(strand) if strand else None

    def awaited(self) -> None:
        if not in_driver.get():
            self.pause("await")

    async def step(self, function: Callable[[], object]) -> Any:
        """Make the running task a part of this delivery."""
        strand = self._strands[asyncio.current_task()] = Strand(self.awaited)
        try:
            return await strand.run(function)
        finally:
            self.moved()

    def _loop_answers(self) -> bool:
        """If the loop is stuck waiting for this thread, nothing could end the thread's pause."""
        answered = threading.Event()
        self.task.get_loop().call_soon_threadsafe(answered.set)
        if not (self.blocks_the_loop or answered.wait(LONGEST_BLOCK)):
            self.blocks_the_loop = True
        return not self.blocks_the_loop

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

    def __init__(
        self,
        deliver: Callable[[], object],
        switches: tuple[int, ...],
        background: set[Loop],
        patience: Patience,
    ) -> None:
        super().__init__(switches, background, patience)
        self._moved = asyncio.Event()
        self.lanes = [TaskLane(deliver, self._moved) for _ in range(2)]

    async def run(self) -> list[Exception]:
        __tracebackhide__ = True
        loop = asyncio.get_running_loop()
        usual = loop.get_task_factory()
        loop.set_task_factory(partial(_create_task, usual))
        try:
            errors = await super().run()
        finally:
            loop.set_task_factory(usual)
            for lane in self.lanes:
                lane.task.cancel()
        if any(lane.blocks_the_loop for lane in self.lanes):
            raise UsageError(
                "cannot overlap two deliveries: the handler blocks the event loop while another"
                " thread does its work, as a TestClient does.\nThe second delivery cannot start,"
                " so a race would go unseen.\nFix: await the work, as with httpx.AsyncClient, or"
                " use the sync assert_idempotent. Or leave out reset=, and nothing overlaps."
            )
        return errors

    def before(self, effect: Effect) -> None:
        super().before(effect)
        # If the other delivery met one of these locks, its sync driver would block the loop.
        if effect.holds_locks and (lane := current_lane.get()) and self.lanes[0].on_the_loop():
            lane.blocking.append(effect.holds_locks)

    def suspends(self) -> None:
        if isinstance(lane := current_lane.get(), TaskLane):
            lane.awaited()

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
