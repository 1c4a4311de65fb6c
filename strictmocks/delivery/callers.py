"""Each check is written once, as a coroutine. A Caller makes it sync or async."""

import inspect
from collections.abc import Callable, Coroutine, ItemsView, Iterator, KeysView, Mapping, ValuesView
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

from strictmocks.contract.errors import UsageError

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
            await self.call(handler, frozen(message))
        except _NeedsAwait:
            raise
        except Exception as error:
            return error
        return None

    async def look(self, observe: Callable[[], Any]) -> Any:
        return frozen(await self.call(observe))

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


def frozen(value: Any) -> Any:
    """A copy that later changes leave alone, and that equals another copy of the same value."""
    if type(value) is dict:
        return {key: frozen(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(frozen, value))
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView):
        return list(map(frozen, value))
    # A copy of a mock's call, or of an object that compares by identity, equals nothing.
    if isinstance(value, tuple) or value.__class__.__eq__ is object.__eq__:
        return value
    if isinstance(value, list) and type(value).__module__ == "unittest.mock":
        return list(value)
    try:
        return deepcopy(value)
    except TypeError:  # it holds a lock or a connection, or is a read-only view
        return frozen(dict(value)) if isinstance(value, Mapping) else value
