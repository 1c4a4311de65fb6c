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
        result = function(*args)
        if not inspect.isawaitable(result):
            return result
        if self.awaits:
            return await result
        if inspect.iscoroutine(result):
            result.close()
        name = getattr(function, "__name__", repr(function))
        raise _NeedsAwait(f"{name} is async: {self.otherwise}")

    async def attempt(self, handler: Callable[..., Any], message: object) -> Exception | None:
        """Deliver a message, and give what the handler raised."""
        try:
            await self.call(handler, copied(message))
        except _NeedsAwait:
            raise
        except Exception as error:
            return error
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


class _NeedsAwait(UsageError):
    pass


def finish(check: Coroutine[Any, Any, T]) -> T:
    """Run a check whose Caller never awaits, so that it needs no event loop."""
    try:
        check.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a sync check was suspended")  # pragma: no cover
