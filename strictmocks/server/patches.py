"""Patches that act only for a Broker, and stay in place until the last holder lets go."""

import asyncio
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from strictmocks.server.backend import LOCK
from strictmocks.server.current import broker_backend

__tracebackhide__ = True

# Called as `replacement(original, *args, **kwargs)`.
Replacement = Callable[..., Any]

_installed: list["Diversion"] = []
_holders = 0


class Diversion:
    """Inside a Broker, sends a function or property that `owner` defines to `replacement`.

    Outside one, it does so only for a first argument that `also_for` accepts.
    Build each once: a Broker installs over a hundred, in every test.
    """

    __slots__ = ("also_for", "members", "name", "original", "owner", "patched", "replacement")

    def __init__(
        self,
        owner: Any,
        name: str,
        replacement: Replacement,
        also_for: Callable[[Any], bool] | None = None,
    ) -> None:
        self.owner, self.name, self.replacement = owner, name, replacement
        self.also_for = also_for
        self.members = vars(owner)
        self.original: object = None
        self.patched: object = None

    def rebuild(self) -> bool:
        """Wrap what is there now. False for a mock that the test put there, which stays."""
        found = self.members.get(self.name)
        if found is self.patched or hasattr(found, "assert_called") or found is None:
            return False
        patched: Any = property(self._wrap(found.fget)) if isinstance(found, property) else None
        self.original, self.patched = found, patched or self._wrap(found)
        return True

    def _wrap(self, original: Any) -> Callable[..., Any]:
        replacement, also_for = self.replacement, self.also_for

        @functools.wraps(original)
        def diverted(*args: Any, **kwargs: Any) -> Any:
            if broker_backend() is None and not (also_for and also_for(args[0])):
                return original(*args, **kwargs)
            return replacement(original, *args, **kwargs)

        # So that `patch` and autospec still put an AsyncMock in its place.
        return _mark_async(diverted) if inspect.iscoroutinefunction(original) else diverted


def _mark_async(function: Any) -> Any:
    if sys.version_info >= (3, 12):
        return inspect.markcoroutinefunction(function)
    function._is_coroutine = vars(asyncio.coroutines)["_is_coroutine"]
    return function


def install(diversions: Iterable[Diversion]) -> None:
    with LOCK:
        for each in diversions:
            is_current = each.patched is not None and each.members.get(each.name) is each.original
            if is_current or each.rebuild():
                setattr(each.owner, each.name, each.patched)
                _installed.append(each)


def hold() -> None:
    global _holders
    with LOCK:
        _holders += 1


def release() -> None:
    global _holders
    with LOCK:
        _holders -= 1
        if not _holders:
            for each in _installed:
                if each.members.get(each.name) is each.patched:
                    setattr(each.owner, each.name, each.original)
            _installed.clear()


@contextmanager
def held() -> Iterator[None]:
    hold()
    try:
        yield
    finally:
        release()
