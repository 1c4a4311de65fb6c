"""Spies: a queue's real methods, recorded and configurable as a mock's are."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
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
        # A Broker carries on with the records, and the side effects, that the test already has.
        self._calls: dict[tuple[Library, str | None], Calls] = (
            dict(backend.outer.companion(Registry)._calls) if backend.outer else {}
        )

    def clear(self) -> None:
        """In place, since a test may still hold a queue or one of its methods."""
        for calls in self._calls.values():
            calls.log.clear()
            for recorder in calls.recorders.values():
                recorder._clear()

    def calls(self, library: Library, name: str | None = None) -> Calls:
        if (library, name) not in self._calls:
            everyone = None if name is None else self.calls(library)
            self._calls.setdefault((library, name), Calls(everyone))
        return self._calls[library, name]


@dataclass
class _RunningEffect:
    recorder: Recorder | None
    made_the_call: bool = False


# A side effect may wrap the very method that it stands in for.
_running_effect: ContextVar[_RunningEffect | None] = ContextVar("strictmocks_effect", default=None)


class Spy(Recorder):
    """One method of one queue object. Its record is shared with the queue's other objects."""

    __slots__ = ("_logs", "_method", "_queue", "_recorders")

    def __init__(self, method: Method, queue: Any, calls: Calls) -> None:
        self._method = method
        self._queue = queue
        self._logs = [calls, calls.everyone] if calls.everyone else [calls]
        self._recorders = [log.recorder(method.name, method.real) for log in self._logs]
        self.__dict__ = self._recorders[0].__dict__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.call_from(sys._getframe(1), args, kwargs)

    def __get__(self, queue: Any, owner: type | None = None) -> "Spy":
        """In `patch("bullmq.Queue.add", strict.add)`, each queue keeps its name and options."""
        library = self._method.library
        if not isinstance(queue, library.queue_class):
            return self
        self._queue._adopted.add(library.address(queue))
        return spy_on(self._method, library.twin(queue), self._logs[0])

    def __repr__(self) -> str:
        return f"<strict {self._method.library.name} method {self._method.name}>"

    def call_from(self, caller: FrameType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        method, recorders = self._method, self._recorders
        if is_the_librarys_own(method, caller):
            return method.real(self._queue, *args, **kwargs)
        call, site = (method.name, args, kwargs), call_site(caller)
        if (running := _running_effect.get()) and running.recorder is recorders[0]:
            running.made_the_call, recorders = True, []
        else:
            for calls, recorder in zip(self._logs, recorders, strict=True):
                calls.log.append(call)
                recorder._calls.append(call)
        if method.library.is_async:
            return must_await(method.name, site, lambda: self._run(call, site, recorders))
        return enqueue.run_now(self._run(call, site, recorders))

    async def _run(self, call: Call, site: CallSite, recorders: list[Recorder]) -> Any:
        method, queue, (_, args, kwargs) = self._method, self._queue, call
        result, effect = mock.DEFAULT, None
        for recorder in reversed(recorders):
            recorder._awaits.append(call)
            result = result if recorder._canned is mock.DEFAULT else recorder._canned
            for own in (recorder._side_effect, recorder._stand_in):
                effect = effect if own is None else own
        batch = None
        if method.plan:
            with enqueue.surfacing(site):
                batch = method.plan(site, queue, *args, **kwargs)
        if effect is not None:
            token = _running_effect.set(running := _RunningEffect(recorders[0]))
            try:
                outcome = await apply_side_effect(effect, args, kwargs, method.library.is_async)
            finally:
                _running_effect.reset(token)
                running.recorder = None  # a task that it started has copied the context
            if running.made_the_call:
                return outcome
            result = result if outcome is mock.DEFAULT else outcome
        if batch:
            real = await enqueue.store(method, queue, batch, site)
        else:
            real = method.real(queue, *args, **kwargs)
            real = await real if method.library.is_async else real
        for recorder in recorders:
            recorder._last_result = real
        return real if result is mock.DEFAULT else result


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


def spy_on(method: Method, queue: object, calls: Calls) -> Spy:
    return (AsyncSpy if method.library.is_async else Spy)(method, queue, calls)


def is_the_librarys_own(method: Method, caller: FrameType) -> bool:
    library = method.library
    frame, home = caller, library.queue_class.__module__
    # One enqueue method may call another, having been bound before any spy stood in front of it.
    while method.plan and frame.f_back and frame.f_globals.get("__name__") == home:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    return library.is_internal(module) or (
        frame is not caller and module.startswith("strictmocks.")
    )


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
