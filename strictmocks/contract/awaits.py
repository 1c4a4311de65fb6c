"""The `not-awaited` rule."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from strictmocks.contract.callsite import CallSite
from strictmocks.contract.enforce import report
from strictmocks.contract.scopes import innermost, is_allowed
from strictmocks.contract.violations import Breach

T = TypeVar("T")

__tracebackhide__ = True


class _Pending:
    """A call that has not been awaited yet. As a scope's check, it reports itself."""

    def __init__(self, label: str, site: CallSite) -> None:
        self._label = label
        self._site = site
        self._scope = innermost()
        self.coroutine: Any = None
        if self._scope:
            self._scope.checks[self] = None

    async def run(self, start: Callable[[], Awaitable[T]]) -> T:
        self.coroutine = None
        if self._scope:
            self._scope.checks.pop(self, None)
        return await start()

    def __call__(self) -> None:
        # One that has no frame was closed on purpose, or cancelled as a task.
        if self.coroutine and self.coroutine.cr_frame and not is_allowed("not-awaited"):
            self.coroutine.close()  # or Python's own warning would fail some later test
            detail = "The call made a coroutine that never ran, so nothing happened."
            fix = "await it. If it runs as a task, keep the task and await that."
            message = f"{self._label}() was never awaited"
            report(Breach("not-awaited", message, detail, fix), self._site)


def must_await(
    label: str, site: CallSite, start: Callable[[], Awaitable[T]]
) -> Coroutine[Any, Any, T]:
    """A coroutine that awaits `start()`, and is a violation if it never runs."""
    pending = _Pending(label, site)
    coroutine = pending.coroutine = pending.run(start)
    pending.coroutine.__qualname__ = label
    return coroutine
