"""A library's own methods, even if a test has patched them when strictmocks first looks."""

import gc
import inspect
import sys
from typing import Any


def original(cls: type, name: str) -> Any:
    """The method as its module defines it. Instrumentation that wraps it is kept."""
    owner = next(base for base in cls.__mro__ if name in vars(base))
    found, home = vars(owner)[name], vars(sys.modules[owner.__module__])
    if getattr(inspect.unwrap(found), "__globals__", None) is home and not hasattr(found, "mock"):
        return found
    # Whatever patched it still holds the real one, to put it back.
    wanted = f"{owner.__qualname__}.{name}"
    functions = (thing for thing in gc.get_objects() if type(thing) is type(original))
    return next((f for f in functions if f.__globals__ is home and f.__qualname__ == wanted), found)


def public_methods(cls: type) -> dict[str, Any]:
    return {
        name: original(cls, name)
        for name, member in vars(cls).items()
        if name[0] != "_" and callable(member) and not isinstance(member, type | staticmethod)
    }
