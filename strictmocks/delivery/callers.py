"""Each check is written once, as a coroutine. A Caller makes it sync or async."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from strictmocks.contract.errors import UsageError
from strictmocks.delivery.states import copied, picture

__tracebackhide__ = True

T = TypeVar("T")


class Caller(NamedTuple):
    """Calls the user's functions for a check."""

    awaits: bool
    otherwise: str = ""  # what to do instead, when a sync check meets an async function

    async def call(self, function: Callable[..., Any], *args: object) -> Any:
        return self._finished(function, await self._result(function(*args)))

    async def attempt(self, handler: Callable[..., Any], message: object) -> Exception | None:
        """Deliver a message, and give what the handler raised."""
        try:
            result = await self._result(handler(copied(message)))
        except Exception as error:
            return error
        self._finished(handler, result)
        return None

    async def look(self, observe: Callable[[], Any]) -> Any:
        return picture(await self.call(observe))

    async def look_twice(self, observe: Callable[[], Any]) -> Any:
        """As `look`, and refuse a state that seems to change by itself."""
        first, second = await self.look(observe), await self.look(observe)
        if first != second:
            raise UsageError(
                f"observe gave {first!r} and then {second!r}, with no delivery in between."
                " Return plain values that compare equal, such as totals or rows."
            )
        return first

    async def _result(self, result: Any) -> Any:
        return await result if self.awaits and inspect.isawaitable(result) else result

    def _finished(self, function: Callable[..., Any], result: Any) -> Any:
        if self.awaits or not inspect.isawaitable(result):
            return result
        if inspect.iscoroutine(result):
            result.close()
        name = getattr(function, "__name__", repr(function))
        raise UsageError(f"{name} is async: {self.otherwise}")


def finish(check: Coroutine[Any, Any, T]) -> T:
    """Run a check whose Caller never awaits, so that it needs no event loop."""
    try:
        check.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a sync check was suspended")  # pragma: no cover
