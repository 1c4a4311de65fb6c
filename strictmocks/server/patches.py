"""Patches that act only for a Broker, and stay in place until the last holder lets go."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from strictmocks.server.backend import LOCK
from strictmocks.server.current import broker_backend

# Called as `replacement(original, self, *args, **kwargs)`.
Replacement = Callable[..., Any]

_installed: dict[tuple[object, str], tuple[object, object]] = {}
_holders = 0


def install(owner: Any, name: str, patched: object) -> None:
    if (owner, name) not in _installed:
        _installed[owner, name] = vars(owner)[name], patched
        setattr(owner, name, patched)


def divert(owner: Any, name: str, replacement: Replacement) -> None:
    """Send a method or property that `owner` itself defines to `replacement`, inside a Broker."""
    original = vars(owner).get(name)
    if isinstance(original, property):
        install(owner, name, property(_diverted(original.fget, replacement)))
    elif hasattr(type(original), "__get__"):  # anything else is a mock that the test put there
        install(owner, name, _diverted(original, replacement))


@functools.lru_cache(maxsize=1024)
def _diverted(original: Any, replacement: Replacement) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if broker_backend() is None:
            return original(*args, **kwargs)
        return replacement(original, *args, **kwargs)

    return method


def hold() -> None:
    global _holders
    with LOCK:
        _holders += 1


def release() -> None:
    global _holders
    with LOCK:
        _holders -= 1
        while _installed and not _holders:
            (owner, name), (original, patched) = _installed.popitem()
            if vars(owner).get(name) is patched:
                setattr(owner, name, original)


@contextmanager
def held() -> Iterator[None]:
    hold()
    try:
        yield
    finally:
        release()
