"""Seeing the calls on `unittest.mock` objects.

This is the one file that relies on mock's private names. Every call of a mock, autospecced or
not, is counted by `CallableMixin._increment_mock_call`, straight from `__call__`. A mock keeps its
name in `_mock_name`, its parent in `_mock_new_parent`, and what it imitates in `_spec_class`.
One that stands behind an autospecced function has a `_mock_delegate`.
"""

import inspect
import sys
from contextlib import ExitStack
from types import FunctionType, ModuleType
from typing import Any, Protocol
from unittest import mock

from strictmocks.audit.observed import CONSTRUCTORS, METHODS, Observed, Observer, written
from strictmocks.queues.calls import PACKAGES

_NAMES = METHODS | CONSTRUCTORS
_LIBRARIES = ("unittest.mock", "mock.mock")  # the second is the backport


def watch_mocks(observer: Observer, cleanups: ExitStack) -> None:
    for library in filter(None, map(sys.modules.get, _LIBRARIES)):
        _watch(library, observer, cleanups)


def is_mock(value: object) -> bool:
    return any(kind.__module__ in _LIBRARIES for kind in type(value).__mro__)


def _is_the_applications_own(kind: type, name: str) -> bool:
    """Whether the application wrote the method that a mock imitates: it may repair the id."""
    for base in kind.__mro__:
        if (method := vars(base).get(name)) is not None:
            is_declaration = Protocol in base.__bases__ or inspect.isabstract(base)
            is_library = str(base.__module__).partition(".")[0] in PACKAGES
            return type(method) is FunctionType and not (is_declaration or is_library)
    return False


def _watch(library: ModuleType, observer: Observer, cleanups: ExitStack) -> None:
    count = library.CallableMixin._increment_mock_call

    def count_and_observe(self: Any, /, *args: Any, **kwargs: Any) -> None:
        count(self, *args, **kwargs)
        caller = sys._getframe(2)
        if caller.f_code.co_filename == "<string>" and caller.f_back:  # an autospecced function
            caller = caller.f_back
        method = self._mock_name
        if type(method) is not str or method not in _NAMES:
            # A mock in a SimpleNamespace has no name, but its caller spells the method out.
            if METHODS.isdisjoint(caller.f_code.co_names):
                return
            if (method := written(caller).method) not in METHODS:
                return
        kind = getattr(self._mock_new_parent, "_spec_class", None)
        # A method that is patched on its class with autospec is given `self`.
        if self._mock_delegate and args and hasattr(type(args[0]), method):
            kind, args = type(args[0]), args[1:]
        if not (kind and _is_the_applications_own(kind, method)):
            is_async = isinstance(self, library.AsyncMockMixin)
            observer(Observed(method, args, kwargs, caller, is_async, kind))

    patch = mock.patch.object(library.CallableMixin, "_increment_mock_call", count_and_observe)
    cleanups.enter_context(patch)
