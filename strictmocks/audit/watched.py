"""A stand-in for a function that passes for the function itself."""

import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any


class Watched:
    """Tells `observe` of each call, with the caller's frame, and then makes it.

    An `async def` wrapper would run too late to see its caller, and a plain one would no longer
    pass for a coroutine function.
    """

    def __init__(self, function: FunctionType, observe: Callable[..., None]) -> None:
        object.__setattr__(self, "_watch", (function, observe))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        function, observe = self._watch
        observe(sys._getframe(1), *args, **kwargs)
        return function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattribute__(self, name: str) -> Any:
        if name in ("_watch", "__call__", "__get__", "__reduce_ex__"):
            return object.__getattribute__(self, name)
        return getattr(self._watch[0], name)  # even `__class__`, which `isinstance` reads

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._watch[0], name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._watch[0], name)

    def __eq__(self, other: object) -> bool:
        return bool(other == self._watch[0])

    def __hash__(self) -> int:
        return hash(self._watch[0])

    def __repr__(self) -> str:
        return repr(self._watch[0])

    def __reduce_ex__(self, protocol: object) -> str:
        """Copied and pickled by name, as a function is."""
        return str(self.__qualname__)
