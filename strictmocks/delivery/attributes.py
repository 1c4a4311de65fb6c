"""Which attributes hold an object's state.

An application's object is read in full, since its `__eq__` may compare only an id. Of a library's,
the private attributes are caches and connections, which change when the state does not.
"""

import dataclasses
import inspect
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from enum import Enum
from functools import cached_property
from numbers import Number
from types import ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from strictmocks.contract.errors import UsageError

__tracebackhide__ = True

Attributes = list[tuple[str, Any]]  # no dict, since two columns of a row may share a name

_UUID_TEXT = re.compile(r"([0-9a-f]-?){32}")
_UNIX_TIMES_START = 1e9
_ORM_STATE = "_sa_instance_state"
_BOOKKEEPING = frozenset({_ORM_STATE, "__pydantic_fields_set__"})


def attributes(value: Any, *, nested: bool) -> Attributes | None:
    """None for a value that only its own `==` can compare. `nested`: another object holds it."""
    kind = type(value)
    if isinstance(value, Sequence) and type(getattr(value, "_fields", None)) is tuple:
        return list(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    if isinstance(value, type | Enum | ModuleType):
        return None
    if dataclasses.is_dataclass(value) or kind is SimpleNamespace:
        return _state(value)
    if _is_standard(kind) or (nested and _is_installed(kind)):
        if callable(value) or not by_identity(value) or not hasattr(value, "__dict__"):
            return None
        return sorted(item for item in vars(value).items() if not item[0].startswith("_"))
    if any(_is_standard(base) and "__eq__" in vars(base) for base in kind.__mro__[:-1]):
        return None  # such as a subclass of Decimal, whose value is in no attribute
    return _state(value) or (None if _is_installed(kind) else [])


def by_identity(value: Any) -> bool:
    return callable(value) or value.__class__.__eq__ is object.__eq__


def is_equipment(value: Any) -> bool:
    """A library's lock, logger, session or the like, or a function."""
    kind = type(value)
    if isinstance(value, Enum) or dataclasses.is_dataclass(value):
        return False
    return by_identity(value) and (_is_standard(kind) or _is_installed(kind))


def _state(value: Any) -> Attributes:
    stored = _stored(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    if _ORM_STATE in stored:
        stored |= _expired_columns(value, stored[_ORM_STATE])
        for field in fields:
            with suppress(Exception):  # a relationship that cannot be loaded
                stored[field.name] = getattr(value, field.name)
    elif any(name.startswith("_") and is_equipment(held) for name, held in stored.items()):
        stored |= _properties(value)  # they may read the state from it
    ignored = _BOOKKEEPING | _stamps(value, stored)
    return [
        (name, stored[name])
        for name in dict.fromkeys([*(field.name for field in fields), *sorted(stored)])
        if name in stored
        and name not in ignored
        and not isinstance(getattr(type(value), name, None), cached_property)
    ]


def _stored(value: Any) -> dict[str, Any]:
    """What is in `__dict__` and in the slots."""
    state: Any = object.__getstate__(value)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {**(own or {}), **(slots or {})}


def _expired_columns(instance: Any, state: Any) -> dict[str, Any]:
    """A commit empties a SQLAlchemy instance, until it is next read."""
    columns = {column.key for column in state.mapper.column_attrs if not column.deferred}
    expired = sorted(columns & state.expired_attributes)
    try:
        return {name: getattr(instance, name) for name in expired}
    except Exception as error:
        raise UsageError(
            f"cannot read {type(instance).__name__}.{expired[0]} in what observe gave, so a change"
            " would go unseen. Load the rows afresh in observe, and do not commit after that."
        ) from error


def _properties(value: Any) -> dict[str, Any]:
    """Only numbers and text: a property that builds an object could lead on for ever."""
    found = {}
    for name, _ in inspect.getmembers(type(value), lambda member: isinstance(member, property)):
        with suppress(Exception):
            if not name.startswith("_") and isinstance(read := getattr(value, name), Number | str):
                found[name] = read
    return found


def _stamps(value: Any, stored: dict[str, Any]) -> set[str]:
    """The times and random ids that a dataclass or an attrs class leaves out of its `==`."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    factories: dict[str, object] = {f.name: f.default_factory for f in fields if not f.compare}
    for field in getattr(type(value), "__attrs_attrs__", ()):
        if not field.eq:
            factories[field.name] = getattr(field.default, "factory", None)
    return {
        name
        for name, factory in factories.items()
        if inspect.isroutine(factory) or _is_stamp(stored.get(name))
    }


def _is_stamp(value: object) -> bool:
    if isinstance(value, str):
        return bool(_UUID_TEXT.fullmatch(value))
    return value > _UNIX_TIMES_START if isinstance(value, float) else isinstance(value, date | UUID)


def _is_standard(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    return package in sys.stdlib_module_names or package == "strictmocks"


def _is_installed(kind: type) -> bool:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return "site-packages" in path or "dist-packages" in path
