"""`faults()`: fail each queue and store call of a block in turn."""

import ast
import linecache
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import TracebackType
from typing import NamedTuple, Self

from strictmocks.contract import effects, scopes, witness
from strictmocks.contract.effects import Effect, Resettable, Restorable
from strictmocks.contract.enforce import injected
from strictmocks.contract.errors import UsageError
from strictmocks.delivery.callers import Caller, finish

__tracebackhide__ = True

_SYNC_RESET = (
    "the reset of faults() must be sync, since a `for` loop cannot await. Await it at the top of"
    " the loop's body, and pass a sync one, as in faults(reset=strict_postgres.reset)"
)


class Crash(NamedTuple):
    """Where one run fails."""

    when: str  # "before" or "after"
    label: str
    occurrence: int

    def __str__(self) -> str:
        repeat = f" #{self.occurrence}" if self.occurrence > 1 else ""
        return f"crash {self.when} {self.label}{repeat}"


class UsedFakes(effects.Observer):
    """The fakes that this run has called, each with its data from before the first call."""

    def __init__(self) -> None:
        self._used: dict[int, tuple[Resettable, object]] = {}

    def uses(self, fake: Resettable) -> None:
        if id(fake) not in self._used:
            self._used[id(fake)] = fake, fake.snapshot() if isinstance(fake, Restorable) else None

    def restore(self) -> None:
        used, self._used = self._used, {}
        for fake, snapshot in used.values():
            if isinstance(fake, Restorable):
                fake.restore(snapshot)
            else:
                fake.reset()

    def show(self) -> str:
        fakes = [fake for fake, _ in self._used.values() if isinstance(fake, Restorable)]
        return "\n".join(str(fake.snapshot()) for fake in fakes)


class Fault(effects.Observer):
    """One run. Inside `with fault:`, one call raises what its client does when it is cut off."""

    def __init__(self, crash: Crash | None, fakes: UsedFakes) -> None:
        self.crash = crash
        self.passed: dict[Crash, Effect] = {}  # every point at which this run could have failed
        self.error: Exception | None = None
        self.skipped_assertions = False
        self._fakes = fakes
        self._counts: Counter[tuple[str, str]] = Counter()
        self._state_at_crash = ""
        self._explained = False
        self._exits = ExitStack()

    def __str__(self) -> str:
        return str(self.crash or "no crash")

    def __enter__(self) -> Self:
        self._exits.enter_context(effects.observing(self))
        frame = sys._getframe(1)
        self._site = frame.f_code.co_filename, frame.f_lineno
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        self._exits.close()
        if error is None:
            return False
        if not (self.crash and self._caused(error)):
            error.add_note(self.explain())
            return False
        self.skipped_assertions = _ends_its_loop(*self._site)
        # A read that fails may be an assertion's own, and leaves nothing new to recover from.
        if self.skipped_assertions and self.passed[self.crash].writes:
            raise AssertionError(
                f"The {self} left the block, so nothing was asserted about it.\n"
                "Fix: recover and assert after `with fault:`, inside the loop. Or catch the error"
                " inside the block, where production would retry."
            ) from error
        return True

    def before(self, effect: Effect) -> None:
        self._reach("before", effect)

    def after(self, effect: Effect) -> None:
        if effect.writes:
            self._reach("after", effect)

    def explain(self) -> str:
        """The schedule and the states, the first time that they are asked for."""
        if self._explained:
            return ""
        self._explained = True
        lines = [f"schedule: {self}"]
        for moment, state in ("the crash", self._state_at_crash), ("the end", self._fakes.show()):
            if state:
                lines += [f"  at {moment}:", textwrap.indent(state, "    ")]
        if self.crash:
            lines.append(f'To run only this schedule: faults(replay="{self}")')
        return "\n".join(lines)

    def _reach(self, when: str, effect: Effect) -> None:
        self._counts[when, effect.label] += 1
        point = Crash(when, effect.label, self._counts[when, effect.label])
        self.passed[point] = effect
        if point == self.crash:
            self._state_at_crash = self._fakes.show()
            self.error = injected(effect.outage(f"connection lost: faults() made a {point}"))
            raise self.error

    def _caused(self, error: BaseException) -> bool:
        # A failed assertion is the test's own, even one made while the crash was being handled.
        if isinstance(error, AssertionError) or not isinstance(error, Exception):
            return False
        return any(member is self.error for member in witness.family(error))


def faults(
    *, reset: Callable[[], object] | None = None, replay: str | None = None
) -> Iterator[Fault]:
    """Run the loop's body with no crash, then once for each point in `with fault:` that can fail.

    A call can fail before it takes effect, and a write also after. After each run, the tables that
    the body calls go back to how it found them, and its queues are emptied. A sync `reset` is
    called before each run, for other state. `replay` tries only the crash that a failure printed.
    """
    fakes = UsedFakes()

    def run(fault: Fault) -> Iterator[Fault]:
        fakes.restore()
        if reset:
            finish(Caller(awaits=False, otherwise=_SYNC_RESET).call(reset))
        # An assertion after the block fails in the caller, where only the scope can add to it.
        remarks = scope.remarks if (scope := scopes.innermost()) else []
        remarks.append(fault.explain)
        yield fault
        remarks.remove(fault.explain)

    with effects.observing(fakes):
        yield from run(clean := Fault(None, fakes))
        checked = False
        for crash in _chosen(clean.passed, reset is not None, replay):
            yield from run(fault := Fault(crash, fakes))
            if fault.error is None:
                raise AssertionError(
                    f"The run for the {crash} never made that call, though the first run did.\n"
                    "Fix: build the state that the body changes inside the loop, or clear it"
                    " with faults(reset=...)."
                )
            checked |= not fault.skipped_assertions
    fakes.restore()
    if not checked:
        raise AssertionError("Every crash left the block, so nothing was asserted about any.")


def _chosen(points: dict[Crash, Effect], has_reset: bool, replay: str | None) -> list[Crash]:
    if not points:
        raise AssertionError(
            "No queue or store call was made inside `with fault:`, so there is none to fail."
        )
    if not has_reset and any(effect.external for effect in points.values()):
        raise UsageError(
            "the block uses a real database, which faults() never empties by itself:"
            " pass reset=, as in faults(reset=strict_postgres.reset)"
        )
    chosen = [crash for crash in points if replay in (None, str(crash))]
    if not chosen:
        raise UsageError(f"cannot replay {replay!r}. The block has: {', '.join(map(str, points))}")
    return chosen


def _ends_its_loop(path: str, line: int) -> bool:
    """Whether the `with` on this line is all that is left of its loop's body."""
    for loop in ast.walk(ast.parse("".join(linecache.getlines(path)))):
        last = loop.body[-1] if isinstance(loop, ast.For) else None
        while isinstance(last, ast.With | ast.AsyncWith):
            if last.lineno <= line <= last.items[-1].context_expr.lineno:
                return True
            last = last.body[-1]
    return False
