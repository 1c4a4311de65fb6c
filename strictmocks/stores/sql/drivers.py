"""One call on an async driver is one await to the delivery checks, however often it suspends.

The interleavings grow with the square of the switch points, and these would all be alike.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import sqlalchemy as sa

from strictmocks.contract import effects

__tracebackhide__ = True


def merge_awaits(dialect: sa.Dialect) -> None:
    for name in "do_execute", "do_executemany", "do_execute_no_params", "do_commit":
        setattr(dialect, name, partial(_execute, getattr(dialect, name)))
    dialect.connect = partial(_connect, dialect.connect)  # type: ignore[method-assign]


def _execute(call: Callable[..., None], /, *args: Any, **options: Any) -> None:
    try:
        unbroken(call, *args, **options)
    except Exception:  # but not a cancellation
        effects.suspends()
        raise
    effects.suspends()


def _connect(call: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    effects.suspends()  # first, since a timeout during the pause would leak the connection
    return unbroken(call, *args, **options)


def unbroken(call: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    token = effects.in_driver.set(True)
    try:
        return call(*args, **options)
    finally:
        effects.in_driver.reset(token)
