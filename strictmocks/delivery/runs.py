"""Running schedules against a handler, and shrinking one that fails."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from strictmocks.contract.effects import Database
from strictmocks.contract.errors import UsageError
from strictmocks.delivery.callers import Caller
from strictmocks.delivery.differences import only_in_ids
from strictmocks.delivery.loops import SHARED_LOOP, Calls
from strictmocks.delivery.overlap import Interleavings, Overlap
from strictmocks.delivery.patience import Patience
from strictmocks.delivery.schedules import Step, has_duplicate
from strictmocks.delivery.states import copied
from strictmocks.delivery.threads import ThreadOverlap

__tracebackhide__ = True

_MOST_SHRINKS = 200


class Failure(NamedTuple):
    """The last step of a schedule did not leave the state that one delivery leaves."""

    schedule: list[Step]
    once: Any
    actual: Any
    error: Exception | None = None
    trace: Sequence[str] = ()


class Unusable(AssertionError):
    """A first delivery raised or did nothing, so the schedule says nothing about a second."""


@dataclass
class Runs:
    caller: Caller
    handler: Callable[[Any], object]
    messages: Sequence[object]
    observe: Callable[[], object]
    reset: Callable[[], object] | None
    _calls: Calls = field(default_factory=Calls, init=False)
    _patience: Patience = field(default_factory=Patience, init=False)

    async def play(self, schedule: Sequence[Step]) -> Failure | None:
        """Run a schedule from the start, up to its first failure."""
        overlaps = any(step.switches is not None for step in schedule)
        expected = await self._states([step.message for step in schedule]) if overlaps else []
        state = await self._start()
        seen = set()
        for position, step in enumerate(schedule):
            if step.switches is not None:
                once = expected[position]
                overlap = self._overlap(step)
                state, error = await self._after_overlap(overlap, step)
                played = list(schedule[: position + 1])
                differs = state != once and not _renumbered(played, once, state)
                if not overlap.abandoned and (error or differs):
                    return Failure(played, once, state, error, overlap.trace())
            elif step.message in seen:
                once, error = state, await self._deliver(step.message)
                state = await self.caller.look(self.observe)
                if error or state != once:
                    return Failure(list(schedule[: position + 1]), once, state, error)
            else:
                state = await self._first_delivery(step, state)
            seen.add(step.message)
        return None

    async def explore_overlaps(self) -> Failure | None:
        """Each round delivers every message, as two deliveries in its next interleaving."""
        expected = await self._states(range(len(self.messages)))
        if expected != (again := await self._states(range(len(self.messages)))):
            raise UsageError(
                f"the same deliveries gave {expected[-1]!r}, and after a reset {again[-1]!r}."
                " Make reset clear all that the handler writes, and keep clocks and random ids"
                " out of observe."
            )
        in_database = isinstance(getattr(self.reset, "__self__", None), Database)
        if in_database and not (self._calls.reached_database or self.caller.awaits):
            raise UsageError(
                "cannot overlap two deliveries: the handler writes to strict_postgres through no"
                " SQLAlchemy engine.\nThere is no statement to switch at, so a race would go"
                " unseen.\nFix: use an engine, or an async driver with assert_idempotent_async."
                " Or leave out reset=, and nothing overlaps."
            )
        if not (self._calls.loops or self.caller.awaits):
            return None  # there is no point to switch at, so threads could only do harm
        plans = [Interleavings() for _ in self.messages]
        while any(plan.pending for plan in plans):
            if failure := await self._round(plans, expected):
                return failure
        return None

    async def shrink(self, failure: Failure) -> Failure:
        """Leave out whatever the failure does not need."""
        candidates = _shorter(failure.schedule)
        for _ in range(_MOST_SHRINKS):
            if (candidate := next(candidates, None)) is None:
                break
            with suppress(Unusable):  # a message needs one that was left out
                if shorter := await self.play(candidate):
                    failure, candidates = shorter, _shorter(shorter.schedule)
        return failure

    async def _round(self, plans: list[Interleavings], expected: list[Any]) -> Failure | None:
        await self._start()
        played = []
        for message, plan in enumerate(plans):
            step = Step(message, plan.pending.popleft() if plan.pending else None)
            played.append(step)
            if step.switches is None:
                await self._deliver(message)
                continue
            overlap = self._overlap(step)
            state, error = await self._after_overlap(overlap, step)
            if not error and _renumbered(played, expected[message], state):
                # Only a run with no earlier duplicate shows whether this overlap changes an id.
                played = [*await self._start_at(message), step]
                overlap = self._overlap(step)
                state, error = await self._after_overlap(overlap, step)
            if overlap.abandoned:
                break
            if error or state != expected[message]:
                return Failure(played, expected[message], state, error, overlap.trace())
            plan.extend(overlap)
        return None

    def _overlap(self, step: Step) -> Overlap:
        def deliver() -> object:
            return self.handler(copied(self.messages[step.message]))

        background = self._calls.background_loops()
        if not self.caller.awaits:
            return ThreadOverlap(deliver, step.switches or (), background, self._patience)
        from strictmocks.delivery.tasks import TaskOverlap

        return TaskOverlap(deliver, step.switches or (), background, self._patience)

    async def _after_overlap(self, overlap: Overlap, step: Step) -> tuple[Any, Exception | None]:
        """The loser of a race may raise. It is then delivered again, as a broker would."""
        error, errors = None, await overlap.run()
        if any("This event loop is already running" in str(raised) for raised in errors):
            raise UsageError(SHARED_LOOP) from errors[0]
        # With no switch the two ran in turn, so there was no race to lose.
        if errors and not (overlap.switches or overlap.stalled):
            error, errors = errors[0], []
        for raised in errors:
            overlap.turns.append((2, f"redelivered, because one raised {type(raised).__name__}"))
            error = error or await self._deliver(step.message)
        return await self.caller.look(self.observe), error

    async def _states(self, messages: Sequence[int]) -> list[Any]:
        """The state after each of these, with no message delivered twice."""
        state, states, seen = await self._start(), [], set()
        for message in messages:
            if message not in seen:
                state = await self._first_delivery(Step(message), state)
            seen.add(message)
            states.append(state)
        return states

    async def _start(self) -> Any:
        if self.reset:
            await self.caller.call(self.reset)
        return await self.caller.look(self.observe)

    async def _start_at(self, message: int) -> list[Step]:
        """Start again, and deliver each message before this one once."""
        await self._start()
        for earlier in range(message):
            await self._deliver(earlier)
        return [Step(earlier) for earlier in range(message)]

    async def _deliver(self, message: int) -> Exception | None:
        with self._calls.delivery():
            return await self.caller.attempt(self.handler, self.messages[message])

    async def _first_delivery(self, step: Step, before: Any) -> Any:
        named = f"The first delivery of {step.name}, {self.messages[step.message]!r},"
        with self._patience.timing(step.message):
            error = await self._deliver(step.message)
        if error:
            raise Unusable(f"{named} raised {error!r}") from error
        after = await self.caller.look_twice(self.observe)
        if after == before:
            raise Unusable(
                f"{named} changed nothing: the state is still {before!r}.\n"
                "Either the handler took it for a duplicate and lost it, or the check is blind.\n"
                "Fix: give each consumer and message its own key. Or else make observe show what"
                " the handler writes, and reset clear it."
            )
        return after


def _renumbered(schedule: list[Step], once: Any, actual: Any) -> bool:
    """Whether serial numbers that earlier duplicates used up can explain the last step's state."""
    return has_duplicate(schedule[:-1]) and only_in_ids(once, actual)


def _shorter(schedule: list[Step]) -> Iterator[list[Step]]:
    """The schedule with fewer messages, without one step, or with one overlap undone."""
    *earlier, last = schedule
    others = list(dict.fromkeys(step.message for step in earlier if step.message != last.message))
    for kept in [None, *reversed(others)] if others else []:
        fewer = [step for step in schedule if step.message in (kept, last.message)]
        if fewer != schedule:
            yield fewer
    for position, step in enumerate(earlier):
        yield schedule[:position] + schedule[position + 1 :]
        if step.switches is not None:
            yield [*schedule[:position], Step(step.message), *schedule[position + 1 :]]
