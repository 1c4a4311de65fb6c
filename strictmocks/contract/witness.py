"""Telling an error that the test saw from one that the application swallowed.

This is the one file that relies on how the test runners accept an exception:
`pytest.raises` passes it to `ExceptionInfo.fill_unfilled`, and `assertRaises` stores it as the
`exception` of a `unittest.case._AssertRaisesContext`. Both are observed, because a block that is
already running has looked up its `__exit__`, and because `assertRaises` discards the traceback.
"""

import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from types import CodeType
from typing import Any


def family(error: BaseException) -> Iterator[BaseException]:
    """The error, those that led to it, and the members of any group among them."""
    pending: list[BaseException | None] = [error]
    visited = set()
    while pending:
        member = pending.pop()
        if member is not None and id(member) not in visited:
            visited.add(id(member))
            yield member
            pending += [member.__cause__, member.__context__]
            if isinstance(member, BaseExceptionGroup):
                pending += member.exceptions


def passed_through(error: BaseException, functions: Collection[CodeType]) -> bool:
    return any(frame.f_code in functions for frame, _ in traceback.walk_tb(error.__traceback__))


def watch_expectations(accepted: Callable[[BaseException], None]) -> ExitStack:
    """Report each error that `pytest.raises` or `assertRaises` accepts, until closed."""
    from unittest import case, mock

    def store(context: Any, error: BaseException) -> None:
        accepted(error)
        vars(context)["exception"] = error

    patches = ExitStack()
    stored = property(lambda context: vars(context)["exception"], store)
    patches.enter_context(
        mock.patch.object(case._AssertRaisesContext, "exception", stored, create=True)
    )
    if pytest := sys.modules.get("pytest"):
        fill = pytest.ExceptionInfo.fill_unfilled

        def fill_and_report(info: Any, exc_info: Any) -> None:
            accepted(exc_info[1])
            fill(info, exc_info)

        patches.enter_context(
            mock.patch.object(pytest.ExceptionInfo, "fill_unfilled", fill_and_report)
        )
    return patches
