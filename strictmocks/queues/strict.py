"""What turns a library's queue class into a strict one."""

import itertools
import sys
from abc import ABCMeta
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol
from unittest import mock

from strictmocks.contract import scopes
from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.queues import enqueue, working
from strictmocks.queues.adapter import UNNAMED, Address, Library, Method, Runner
from strictmocks.queues.handle import QueueHandle
from strictmocks.queues.journal import Journal, current_journal
from strictmocks.queues.recorder import Recorder, as_calls
from strictmocks.queues.spies import Calls, Registry, Spy, apply_side_effect, spy_on
from strictmocks.server.current import broker_backend, current_backend

__tracebackhide__ = True

_unnamed = itertools.count(1)

if TYPE_CHECKING:
    _Metaclass = ABCMeta
else:
    _Metaclass = type(Protocol)  # redis-py's clients, which arq's pool extends, are protocols


def unique_name() -> str:
    return f"{UNNAMED}{next(_unnamed)}"


class _MockableClass(_Metaclass):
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

    @property
    def return_value(cls) -> Any:
        """One queue that stands for all those built in this test, as a patched class's does."""
        recorder = cls._constructor()
        if recorder._canned is not mock.DEFAULT:
            return recorder._canned
        if recorder._last_result is mock.DEFAULT:
            recorder._last_result = everyone = cls()
            everyone._calls, everyone._address = everyone._calls.everyone, None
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
    if not isinstance(queue, Strict):
        raise UsageError(
            f"{queue!r} would replace the strict queue and its checks: use a strict one"
        )
    return queue


class _Spied:
    """A method's descriptor. Assigning a mock to it puts the mock behind the checks."""

    def __init__(self, method: Method) -> None:
        self._method = method

    def __get__(self, queue: "Strict | None", owner: type | None = None) -> Any:
        if queue is None:
            return self._method.real
        name = self._method.name
        return queue._spies.get(name) or queue._spies.setdefault(
            name, spy_on(self._method, queue, queue._calls)
        )

    def __set__(self, queue: "Strict", value: Any) -> None:
        spy = self.__get__(queue)
        spy.replace_with(None if value is spy else value)

    def __delete__(self, queue: "Strict") -> None:
        self.__set__(queue, None)


class Strict(QueueHandle, metaclass=_MockableClass):
    _is_protocol = False  # asked of every class that has this metaclass
    _library: ClassVar[Library]
    _address: Address | None  # None stands for every queue of the library
    _calls: Calls
    _spies: dict[str, Spy]

    def __init_subclass__(cls, library: Library | None = None) -> None:
        if library is not None:
            cls._library = library
            for name, method in library.methods.items():
                setattr(cls, name, _Spied(method))

    @property
    def mock_calls(self) -> Any:
        return as_calls(self._calls.log, named=True)

    method_calls = mock_calls

    def assert_has_calls(self, calls: Sequence[Any], any_order: bool = False) -> None:
        parent = mock.Mock()
        parent.mock_calls = self.mock_calls
        parent.assert_has_calls(calls, any_order)

    def reset_mock(self, *, return_value: bool = False, side_effect: bool = False) -> None:
        """Forget the calls. The jobs stay."""
        self._calls.log.clear()
        for recorder in self._calls.recorders.values():
            recorder.reset_mock(return_value=return_value, side_effect=side_effect)

    def _attach(self) -> None:
        """Call once the library's own constructor has run."""
        backend = current_backend()
        self._address = address = self._library.address(self)
        self._calls = backend.companion(Registry).calls(self._library, address.name)
        self._spies = {}
        self._home = backend.companion(Journal)
        self._home.meet(address, self)

    def _journal(self) -> Journal:
        journal = current_journal()
        # After `with Broker():`, assertions are still about what happened inside it.
        if broker_backend() is None and self._home.is_over_but(scopes.running_test()):
            return self._home
        self._home = journal
        return journal

    def _covers(self, address: Address) -> bool:
        return address == self._address or (not self._address and address.library is self._library)

    def _libraries(self) -> list[Library]:
        return [self._library]

    def _runner(self, processor: Any, opts: Mapping[str, Any] | None) -> Runner:
        return self._library.runner(self, processor, opts or {})

    async def _finish(
        self, job_id: str, result: object, error: Exception | None, opts: Mapping[str, Any] | None
    ) -> Any:
        attempt = await self._runner(None, opts).finish(job_id, result, error)
        if attempt.error is not None and attempt.error is not error:
            raise attempt.error
        return attempt.job


class AsyncStrict(Strict):
    def work(
        self,
        processor: Any,
        *,
        skip_delays: bool = False,
        raise_errors: bool = True,
        limit: int | None = None,
        worker_opts: Mapping[str, Any] | None = None,
    ) -> Coroutine[Any, Any, working.Worked]:
        """Run the jobs that are ready through the real worker, one at a time.

        `skip_delays` moves the clock to each delayed job in turn. The first error is raised again,
        unless `raise_errors` is false. More than `limit` deliveries is an error.
        """
        return _checked(
            "work",
            lambda: working.work(
                self._runner(processor, worker_opts),
                skip_delays=skip_delays,
                raise_errors=raise_errors,
                limit=limit,
            ),
        )

    def complete(
        self, job_id: str, result: object = None, *, worker_opts: Mapping[str, Any] | None = None
    ) -> Coroutine[Any, Any, Any]:
        """Complete this job now, through the real worker, and return it."""
        return _checked("complete", lambda: self._finish(job_id, result, None, worker_opts))

    def fail(
        self,
        job_id: str,
        error: Exception | None = None,
        *,
        worker_opts: Mapping[str, Any] | None = None,
    ) -> Coroutine[Any, Any, Any]:
        """Fail this job now and for good, whatever attempts it has left, and return it."""
        return _checked("fail", lambda: self._finish(job_id, None, failure(error), worker_opts))


def failure(error: Exception | None) -> Exception:
    return error or RuntimeError("failed by the test")


def _checked(label: str, start: Callable[[], Coroutine[Any, Any, Any]]) -> Coroutine[Any, Any, Any]:
    return must_await(label, call_site(), start)
