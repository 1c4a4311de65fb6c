"""Stepping a task inside a greenlet, so that it can wait in a call that is not awaited."""

import asyncio
import inspect
import types
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any

from greenlet import getcurrent, greenlet


class Strand:
    """The greenlet hands to its task whatever it has to wait for."""

    def __init__(self, after_await: Callable[[], object]) -> None:
        self._after_await = after_await

    @types.coroutine
    def run(self, function: Callable[[], object]) -> Generator[Any, None, Any]:
        """Call a function, and await what it gives if that can be awaited."""
        inside = greenlet(partial(self._call, function))
        inside.gr_context = getcurrent().gr_context
        advance = inside.switch
        while True:
            inside.parent = self._outside = getcurrent()  # an eager task starts in its creator's
            request = advance()
            if inside.dead:
                return request[0]
            waiter, awaited = request
            try:
                yield awaited
                advance = waiter.switch
            except BaseException as error:
                advance = partial(waiter.throw, error)

    def wait(self, awaitable: Awaitable[object], then: Callable[[], object] = lambda: None) -> Any:
        """What `await` does, from sync code inside the greenlet."""
        steps = awaitable.__await__()
        advance: Callable[[], object] = steps.__next__
        while True:
            try:
                awaited = advance()
            except StopIteration as end:
                return end.value
            advance = steps.__next__
            try:
                self._outside.switch(getcurrent(), awaited)
                then()
            except BaseException as error:
                advance = partial(steps.throw, error)

    def _call(self, function: Callable[[], object]) -> list[object]:
        """In a list, since a greenlet unpacks a tuple."""
        result = function()
        return [self.wait(result, self._after_await) if inspect.isawaitable(result) else result]


class StrandGate:
    def __init__(self, strand: Strand) -> None:
        self._strand = strand
        self._opened = asyncio.Event()

    def wait(self) -> None:
        self._strand.wait(self._opened.wait())

    def set(self) -> None:
        self._opened.set()
