"""Two ways in which pictures of a state can differ though the handler is correct."""

import re
from collections.abc import Callable
from typing import Any

from strictmocks.delivery.states import Object

_ID = re.compile(r"(.*_)?(?i:id|pk|seq|serial)|.*[a-z]I[dD]")


def only_in_ids(one: Any, other: Any) -> bool:
    """A duplicate uses up a serial number even if it inserts nothing."""

    def blank(name: object, part: Any) -> Any:
        return int if type(part) is int and _ID.fullmatch(str(name)) else part

    return bool(one != other and _redrawn(one, blank) == _redrawn(other, blank))


def only_in_order(one: Any, other: Any) -> bool:
    """An update moves a row, even if it changes nothing."""

    def ordered(name: object, part: Any) -> Any:
        return sorted(part, key=repr) if isinstance(part, list) else part

    return bool(one != other and _redrawn(one, ordered) == _redrawn(other, ordered))


def _redrawn(part: Any, change: Callable[[object, Any], Any], name: object = "") -> Any:
    """A picture with each of its parts changed, innermost first."""
    if isinstance(part, Object):
        part = Object(part.kind, [(k, _redrawn(v, change, k)) for k, v in part.attributes])
    elif isinstance(part, dict):
        part = {key: _redrawn(item, change, key) for key, item in part.items()}
    elif isinstance(part, list | tuple):
        part = type(part)(_redrawn(item, change, name) for item in part)
    return change(name, part)
