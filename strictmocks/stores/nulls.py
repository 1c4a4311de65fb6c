"""Whether a lookup function matches NULL: only if it provides for it, as with IS NULL in SQL."""

import dis
import inspect
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any


def accepts_null(test: Callable[[Any], object]) -> bool:
    code = getattr(test, "__code__", None)
    if code and _asks_for_none(code, position=int(inspect.ismethod(test))):
        return bool(test(None))
    # `value != "done"` is true of None only as it is of anything at all. In SQL it is not true.
    return _holds(test, None) and not _holds(test, object())


def _holds(test: Callable[[Any], object], value: object) -> bool:
    try:
        return bool(test(value))
    except Exception:  # such as None < 3
        return False


@lru_cache(maxsize=256)
def _asks_for_none(code: CodeType, position: int) -> bool:
    """Whether it compares this argument with None.

    No call could tell `v is None or v != "done"` from `v != "done"`, so this reads the code.
    """
    return any(
        first.opname.startswith("LOAD_FAST")
        and first.argval in code.co_varnames[position : position + 1]
        and (second.opname.endswith("_NONE") or second.argrepr == "None")
        for first, second in pairwise(dis.get_instructions(code))
    )
