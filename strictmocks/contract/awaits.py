"""The `not-awaited` rule."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from strictmocks.contract.callsite import CallSite
from strictmocks.contract.enforce import report
from strictmocks.contract.scopes import innermost
from strictmocks.contract.violations import Breach

T = TypeVar("T")


def must_await(
    label: str, site: CallSite, start: Callable[[], Awaitable[T]]
) -> Coroutine[Any, Any, T]:
    """A coroutine that awaits `start()`, and is a violation if it never runs."""
    scope = innermost()

    async def run() -> T:
        __tracebackhide__ = True
        nonlocal started
        started = True
        if scope:
            scope.checks.pop(check, None)
        return await start()

    def check() -> None:
        if not started:
            detail = "The call made a coroutine that never ran, so nothing happened."
            fix = "await it. If it runs as a task, keep the task and await that."
            report(Breach("not-awaited", f"{label}() was never awaited", detail, fix), site)

    started = False
    if scope:
        scope.checks[check] = None
    coroutine = run()
    coroutine.__qualname__ = label
    return coroutine
