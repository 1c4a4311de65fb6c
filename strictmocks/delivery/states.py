"""Copies of messages and of observed states, which later changes leave alone."""

import asyncio
import queue
from collections import UserList, deque
from collections.abc import Iterator, Mapping, MappingView, Set
from copy import deepcopy
from dataclasses import dataclass
from types import NoneType
from typing import Any

from strictmocks.delivery.attributes import Attributes, attributes, by_identity, is_equipment

__tracebackhide__ = True

_SCALARS = frozenset({NoneType, bool, int, float, str, bytes})


@dataclass
class Object:
    """An object's attributes at one moment."""

    kind: str
    attributes: Attributes

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.attributes)
        return f"{self.kind}({', '.join(shown)})"


def picture(state: Any) -> Any:
    """Plain values, equal to another picture only if the state is the same."""
    return _Painter().paint(state, under="")


def copied(value: Any) -> Any:
    """A deep copy, but for what compares by identity or holds a lock or a connection."""
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    if by_identity(value):
        return value
    try:
        return deepcopy(value)
    except TypeError:
        return value


class _Painter:
    """Paints each part once. One that is in a cycle is `...` when it comes again."""

    def __init__(self) -> None:
        self._painted: dict[int, tuple[object, Any]] = {}  # with the part, so that its id is kept
        self._cycles = 0

    def paint(self, state: Any, under: str) -> Any:
        """`under` names the attribute that holds it, or else the private one that leads to it."""
        if type(state) in _SCALARS:
            return state
        if isinstance(state, queue.Queue | asyncio.Queue):
            state = state.queue if isinstance(state, queue.Queue) else vars(state)["_queue"]
        if under.startswith("_") and is_equipment(state):
            return ...
        if id(state) in self._painted:
            _, painted = self._painted[id(state)]
            self._cycles += painted is ...
            return painted
        self._painted[id(state)], cycles = (state, ...), self._cycles
        painted = self._parts(state, under)
        if self._cycles == cycles:
            self._painted[id(state)] = state, painted
        return painted

    def _parts(self, state: Any, under: str) -> Any:
        if isinstance(state, Iterator) and under:  # reading it would use it up for its owner
            return ...
        if isinstance(state, Mapping):
            pairs = [(self.paint(k, under), self.paint(v, under)) for k, v in state.items()]
            return _unordered(dict, pairs)
        if isinstance(state, list | UserList | deque | Iterator | MappingView):
            return [self.paint(item, under) for item in state]  # type: ignore[union-attr]
        if isinstance(state, Set):
            return _unordered(set, [self.paint(item, under) for item in state])
        if (held := attributes(state, nested=bool(under))) is not None:
            private = under if under.startswith("_") else ""
            parts = [(name, self.paint(value, private or name)) for name, value in held]
            return Object(type(state).__name__, parts)
        if isinstance(state, tuple):
            return tuple(self.paint(item, under) for item in state)
        return copied(state)


def _unordered(collection: type[Any], items: list[Any]) -> Any:
    try:
        return collection(items)
    except TypeError:  # pictures of objects have no hash, since two that look alike are still two
        return sorted(items, key=repr)
