"""What lets a test patch a strict queue's class, or assign to its methods, as it would a mock's."""

import sys
from abc import ABCMeta
from types import MethodType
from typing import TYPE_CHECKING, Any, Protocol
from unittest import mock

from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.queues import enqueue
from strictmocks.queues.adapter import Library, Method
from strictmocks.queues.recorder import Recorder
from strictmocks.queues.spies import Registry, Spy, apply_side_effect, is_the_librarys_own, spy_on
from strictmocks.server.current import current_backend

__tracebackhide__ = True

if TYPE_CHECKING:
    _Metaclass = ABCMeta
else:
    _Metaclass = type(Protocol)  # redis-py's clients, which arq's pool extends, are protocols


class MockableClass(_Metaclass):
    """Gives the class itself a mock's interface, for `patch("app.Queue", StrictQueue) as Queue`."""

    _library: Library

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        with enqueue.surfacing(call_site(caller)):
            queue = super().__call__(*args, **kwargs)
        if caller.f_globals.get("__name__", "").startswith("strictmocks."):
            return queue
        recorder = cls._constructor()
        recorder._calls.append(("", args, kwargs))
        outcome = mock.DEFAULT
        if recorder.side_effect is not None:
            outcome = enqueue.run_now(apply_side_effect(recorder.side_effect, args, kwargs, False))
        outcome = recorder._canned if outcome is mock.DEFAULT else outcome
        return queue if outcome is mock.DEFAULT else _must_be_strict(outcome)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or not hasattr(Recorder, name):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return getattr(cls._constructor(), name)

    def __setattr__(cls, name: str, value: Any) -> None:
        """`patch.object(StrictQueue, "add")` acts as an assignment on every queue."""
        if isinstance(vars(cls).get(name), Spied):
            setattr(cls.return_value, name, None if isinstance(value, Spied) else value)
        else:
            super().__setattr__(name, value)

    @property
    def return_value(cls) -> Any:
        """One queue that stands for all those built in this test, as a patched class's does."""
        recorder = cls._constructor()
        if recorder._canned is not mock.DEFAULT:
            return recorder._canned
        if recorder._last_result is mock.DEFAULT:
            recorder._last_result = everyone = cls()
            everyone._stands_for_all = True
        return recorder._last_result

    @return_value.setter
    def return_value(cls, queue: Any) -> None:
        cls._constructor().return_value = _must_be_strict(queue)

    @property
    def side_effect(cls) -> Any:
        return cls._constructor().side_effect

    @side_effect.setter
    def side_effect(cls, effect: Any) -> None:
        cls._constructor().side_effect = effect

    def _constructor(cls) -> Recorder:
        calls = current_backend().companion(Registry).calls(cls._library)
        return calls.recorder(cls._library.queue_class.__name__, vars(cls).get("__init__", _any))


def _any(*args: object, **kwargs: object) -> None:
    """The signature of a subclass that has no constructor of its own."""


def _must_be_strict(queue: object) -> object:
    if not isinstance(type(queue), MockableClass):
        raise UsageError(
            f"{queue!r} would replace the strict queue and its checks: use a strict one"
        )
    return queue


class Spied:
    """A method's descriptor. Whatever is assigned to it runs behind the checks."""

    def __init__(self, method: Method) -> None:
        self._method = method

    def __get__(self, queue: Any, owner: type | None = None) -> Any:
        if queue is None:
            return self._method.real
        if not self._method.plan and is_the_librarys_own(self._method, sys._getframe(1)):
            return MethodType(self._method.real, queue)
        spy = self._spy(queue)
        return _CheckedMock(spy) if isinstance(spy._stand_in, mock.Mock) else spy

    def __set__(self, queue: Any, value: Any) -> None:
        spy = self._spy(queue)
        value = value._mock if isinstance(value, _CheckedMock) else value
        spy._stand_in = None if value is spy else value

    def __delete__(self, queue: Any) -> None:
        self.__set__(queue, None)

    def _spy(self, queue: Any) -> Spy:
        calls, spies = queue._calls, queue._spies
        spy: Spy | None = spies.get(self._method.name)
        if spy is None or spy._logs[0] is not calls:
            spy = spies[self._method.name] = spy_on(self._method, queue, calls)
        return spy


class _CheckedMock:
    """A mock that the test assigned, in every respect but that its calls go through the spy."""

    _spy: Spy
    _mock: Any

    def __init__(self, spy: Spy) -> None:
        vars(self).update(_spy=spy, _mock=spy._stand_in)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._spy.call_from(sys._getframe(1), args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._mock, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._mock, name, value)
