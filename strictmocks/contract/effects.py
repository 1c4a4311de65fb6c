"""The seam between the fakes and the delivery checks, which may fail or reorder their calls."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol


class Effect(NamedTuple):
    """One call on a fake queue or store."""

    label: str  # such as "inbox.insert" or "mail.add"
    outage: Callable[[str], Exception]  # builds the error that the real client gives when cut off


class Observer(Protocol):
    def before(self, effect: Effect) -> None:
        """Called before the call takes effect. May raise."""

    def after(self, effect: Effect) -> None:
        """Called once the call has taken effect, before the caller hears of it. May raise."""


class Resettable(Protocol):
    def reset(self) -> None:
        """Forget all data."""


_observers: list[Observer] = []
fakes: weakref.WeakSet[Resettable] = weakref.WeakSet()


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def before(effect: Effect) -> None:
    __tracebackhide__ = True
    for observer in _observers:
        observer.before(effect)


def after(effect: Effect) -> None:
    __tracebackhide__ = True
    for observer in _observers:
        observer.after(effect)
