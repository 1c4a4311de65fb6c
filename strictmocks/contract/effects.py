"""The seam between the fakes and the delivery checks, which may fail or reorder their calls.

A fake wraps each call like this, while it holds no lock:

    effects.fakes.add(self)
    effects.before(effect)
    ...
    effects.after(effect)
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol, runtime_checkable


class Effect(NamedTuple):
    """One call on a queue or store."""

    label: str  # such as "inbox.insert" or "mail.add"
    outage: Callable[[str], Exception]  # builds the error that the real client gives when cut off
    writes: bool = True
    external: bool = False  # it goes to a real database, which no check may empty
    # For a statement that takes locks through a sync driver: whether they are still held.
    holds_locks: Callable[[], bool] | None = None


class Resettable(Protocol):
    def reset(self) -> None:
        """Forget the data of this one queue or table."""


@runtime_checkable
class Restorable(Protocol):
    """A fake that `faults()` can put back as it found it, where it would otherwise empty it."""

    def snapshot(self) -> object:
        """A copy of the data, which `str` makes readable."""

    def restore(self, snapshot: object) -> None: ...


class Database:
    """A real database. A check whose `reset` is a method of one knows where the state lives."""


class Observer:
    """A running check. Each hook does nothing unless it is overridden."""

    def uses(self, fake: Resettable) -> None:
        """This fake is about to be called."""

    def before(self, effect: Effect) -> None:
        """The call has not yet taken effect. May raise, or let another caller go first."""

    def after(self, effect: Effect) -> None:
        """The call has taken effect, and its caller has not yet heard. May raise."""

    def suspends(self) -> None:
        """Stands for all the awaits of one call on a driver. May let another caller go first."""

    def wait(self, until: Callable[[], bool]) -> bool:
        """The caller needs another's lock. True if this observer held it back until then."""
        return False


observers: list[Observer] = []
# True during a call on an async driver, whose round trips are many and vary from run to run.
in_driver = ContextVar("strictmocks_in_driver", default=False)


class _Fakes:
    """Keeps no list: a check hears only of the fakes that are called while it runs."""

    def add(self, fake: Resettable) -> None:
        for observer in observers:
            observer.uses(fake)


fakes = _Fakes()


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)


def before(effect: Effect) -> None:
    __tracebackhide__ = True
    for observer in observers:
        observer.before(effect)


def after(effect: Effect) -> None:
    __tracebackhide__ = True
    for observer in observers:
        observer.after(effect)


def suspends() -> None:
    for observer in observers:
        observer.suspends()


def wait(until: Callable[[], bool]) -> bool:
    return any(observer.wait(until) for observer in observers)
