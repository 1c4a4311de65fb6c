"""Copies of messages and of observed states, which later changes leave alone."""

import dataclasses
from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from copy import deepcopy
from enum import Enum
from types import ModuleType, NoneType
from typing import Any

_SCALARS = frozenset({NoneType, bool, int, float, str, bytes})


@dataclasses.dataclass
class _Object:
    """An object's attributes at one moment."""

    kind: str
    attributes: dict[str, Any]

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.attributes.items())
        return f"{self.kind}({', '.join(shown)})"


def picture(state: Any, entered: dict[int, object] | None = None) -> Any:
    """Plain values, equal to another picture only if the state is the same.

    An object that compares by identity would hide every change, so its public attributes count.
    """
    if type(state) in _SCALARS:
        return state
    entered = {} if entered is None else entered
    if isinstance(state, Mapping):
        return {key: picture(item, entered) for key, item in state.items()}
    if isinstance(state, list | deque | Iterator | KeysView | ValuesView | ItemsView):
        return [picture(item, entered) for item in state]
    if (attributes := _attributes(state)) is not None:
        if id(state) in entered and _by_identity(state):  # a cycle, or a shared part
            return ...
        entered[id(state)] = state
        return _Object(type(state).__name__, picture(attributes, entered))
    if isinstance(state, tuple):
        return tuple(picture(item, entered) for item in state)
    return set(state) if isinstance(state, set) else copied(state)


def copied(value: Any) -> Any:
    """A deep copy, but for what compares by identity or holds a lock or a connection."""
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    if _by_identity(value):
        return value
    try:
        return deepcopy(value)
    except TypeError:
        return value


def _by_identity(value: Any) -> bool:
    return callable(value) or value.__class__.__eq__ is object.__eq__


def _attributes(value: Any) -> dict[str, Any] | None:
    if callable(value) or isinstance(value, Enum | ModuleType):
        return None
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        names = list(value._fields)
    elif _by_identity(value) and hasattr(value, "__dict__"):
        names = sorted(name for name in vars(value) if not name.startswith("_"))
    else:
        return None
    return {name: getattr(value, name) for name in names}
