"""Spies: a queue's real methods, recorded and configurable as a mock's are."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any
from unittest import mock

from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import CallSite, call_site
from strictmocks.contract.enforce import injected
from strictmocks.queues import enqueue
from strictmocks.queues.adapter import Library, Method
from strictmocks.queues.recorder import AsyncRecorder, Call, Recorder
from strictmocks.server.backend import Backend

__tracebackhide__ = True

# While a side effect runs, the calls that it passes on to a spy are listed here.
_passed_on: ContextVar[list[Recorder] | None] = ContextVar("strictmocks_passed_on", default=None)


class Calls:
    """The calls made on one queue, through any of its objects."""

    def __init__(self, everyone: "Calls | None" = None) -> None:
        self.everyone = everyone  # the calls on all of the library's queues
        self.log: list[Call] = []
        self.recorders: dict[str, Recorder] = {}

    def recorder(self, name: str, real: Callable[..., Any]) -> Recorder:
        return self.recorders.get(name) or self.recorders.setdefault(
            name, Recorder(name, _signature(real))
        )


class Registry:
    """One backend's call records, by library and queue name. No name means all of its queues."""

    def __init__(self, backend: Backend) -> None:
        self._calls: dict[tuple[Library, str | None], Calls] = {}

    def calls(self, library: Library, name: str | None = None) -> Calls:
        if (library, name) not in self._calls:
            everyone = None if name is None else self.calls(library)
            self._calls.setdefault((library, name), Calls(everyone))
        return self._calls[library, name]


class Spy(Recorder):
    """One method of one queue object. Its record is shared with the queue's other objects."""

    __slots__ = ("_logs", "_method", "_queue", "_recorders", "stand_in")

    def __init__(self, method: Method, queue: object, calls: Calls, stand_in: Any = None) -> None:
        self._method = method
        self._queue = queue
        self.stand_in = stand_in  # what the test assigned in this method's place
        self._logs = [calls, calls.everyone] if calls.everyone else [calls]
        self._recorders = [log.recorder(method.name, method.real) for log in self._logs]
        if stand_in is not None:
            self._recorders[:0] = [Recorder(method.name, _signature(method.real))]
        self.__dict__ = self._recorders[0].__dict__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.call_from(sys._getframe(1), args, kwargs)

    def __repr__(self) -> str:
        return f"<strict {self._method.library.name} method {self._method.name}>"

    def call_from(self, caller: FrameType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        method = self._method
        if method.library.is_internal(caller.f_globals.get("__name__", "")):
            return method.real(self._queue, *args, **kwargs)
        call, site = (method.name, args, kwargs), call_site(caller)
        if (passed_on := _passed_on.get()) is not None:
            passed_on += self._recorders
        for recorder in self._recorders:
            recorder._calls.append(call)
        for calls in self._logs:
            calls.log.append(call)
        if method.library.is_async:
            return must_await(method.name, site, lambda: self._run(call, site))
        return enqueue.run_now(self._run(call, site))

    async def _run(self, call: Call, site: CallSite) -> Any:
        method, queue, (_, args, kwargs) = self._method, self._queue, call
        canned, effect = mock.DEFAULT, self.stand_in
        for recorder in reversed(self._recorders):
            recorder._awaits.append(call)
            canned = canned if recorder._canned is mock.DEFAULT else recorder._canned
            effect = effect if recorder._side_effect is None else recorder._side_effect
        batch = None
        if method.plan:
            with enqueue.surfacing(site):
                batch = method.plan(site, queue, *args, **kwargs)
        if effect is not None:
            passed_on: list[Recorder] = []
            token = _passed_on.set(passed_on)
            try:
                outcome = await apply_side_effect(effect, args, kwargs, method.library.is_async)
            finally:
                _passed_on.reset(token)
            if any(recorder is self._recorders[-1] for recorder in passed_on):
                return outcome  # a wrapper made the real call itself
            canned = canned if outcome is mock.DEFAULT else outcome
        if batch:
            result = await enqueue.store(method, queue, batch, site)
        else:
            result = method.real(queue, *args, **kwargs)
            result = await result if method.library.is_async else result
        for recorder in self._recorders:
            recorder._last_result = result
        return result if canned is mock.DEFAULT else canned


class AsyncSpy(Spy, AsyncRecorder):
    __slots__ = ()

    # Enough of a function for `inspect.iscoroutinefunction`, as on an AsyncMock.
    __code__ = Spy._run.__code__
    __defaults__ = __kwdefaults__ = None
    __name__ = "AsyncSpy"

    @property
    def __signature__(self) -> inspect.Signature:
        signature = _signature(self._method.real)
        return signature.replace(parameters=list(signature.parameters.values())[1:])


def spy_on(method: Method, queue: object, calls: Calls, stand_in: Any = None) -> Spy:
    return (AsyncSpy if method.library.is_async else Spy)(method, queue, calls, stand_in)


async def apply_side_effect(effect: Any, args: Any, kwargs: Any, is_async: bool) -> Any:
    """What a mock does with its `side_effect`. Whatever that raises is the test's own doing."""
    try:
        if callable(effect) and not _is_exception(effect):
            outcome = effect(*args, **kwargs)
            return await enqueue.resolved(outcome) if is_async else outcome
        outcome = effect if _is_exception(effect) else next(effect, StopAsyncIteration)
        if _is_exception(outcome):
            raise outcome
    except Exception as error:
        injected(error)
        raise
    return outcome


def _is_exception(value: object) -> bool:
    return isinstance(value, BaseException) or (
        isinstance(value, type) and issubclass(value, BaseException)
    )


_signature = functools.lru_cache(maxsize=512)(inspect.signature)
