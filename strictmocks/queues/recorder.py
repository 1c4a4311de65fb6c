"""The Mock and AsyncMock interface, without the millisecond that building one costs.

The assertions are unittest.mock's own functions, so they pass, fail and read as a mock's do. This
is the one file that relies on what those functions ask of `self`.
"""

import inspect
from collections.abc import Iterable
from typing import Any
from unittest import mock

from strictmocks.contract.errors import UsageError

Call = tuple[str, tuple[Any, ...], dict[str, Any]]

_mock: Any = mock


def as_calls(calls: Iterable[Call], *, named: bool = False) -> Any:
    made = (_mock._Call(call) if named else _mock._Call(call[1:], two=True) for call in calls)
    return _mock._CallList(made)


class Recorder:
    _child: type = mock.MagicMock

    def __init__(self, name: str, signature: inspect.Signature | None = None) -> None:
        self._mock_name = name
        self._signature = signature
        self._clear()

    def _clear(self) -> None:
        self._calls: list[Call] = []
        self._awaits: list[Call] = []
        self._canned: Any = mock.DEFAULT
        self._last_result: Any = mock.DEFAULT
        self._side_effect: Any = None
        self._stand_in: Any = None  # what the test assigned in the method's place

    @property
    def return_value(self) -> Any:
        """What was set; or else the last real result; or else a new mock, which is then set."""
        if self._canned is mock.DEFAULT and self._last_result is mock.DEFAULT:
            self._canned = self._child()
        return self._last_result if self._canned is mock.DEFAULT else self._canned

    @return_value.setter
    def return_value(self, value: Any) -> None:
        self._canned = value

    @property
    def side_effect(self) -> Any:
        return self._side_effect

    @side_effect.setter
    def side_effect(self, effect: Any) -> None:
        self._side_effect = _mock._try_iter(effect)

    def reset_mock(self, *, return_value: bool = False, side_effect: bool = False) -> None:
        self._calls, self._awaits = [], []
        if return_value:
            self._canned = mock.DEFAULT
        if side_effect:
            self._side_effect = None

    called = property(lambda self: bool(self._calls))
    call_count = property(lambda self: len(self._calls))
    call_args = property(lambda self: next(iter(as_calls(self._calls[-1:])), None))
    call_args_list = property(lambda self: as_calls(self._calls))
    mock_calls = property(
        lambda self: as_calls((("", c[1], c[2]) for c in self._calls), named=True)
    )

    def _refuse_a_parent(self, parent: object) -> None:
        raise UsageError("attach_mock would record nothing: compare with the queue's mock_calls")

    _mock_parent = property(fset=_refuse_a_parent)

    def _call_matcher(self, call: Any) -> Any:
        """As with autospec, an argument matches whether it is passed by position or by name."""
        if not call[-1]:
            return call
        try:
            bound = self._signature.bind(None, *call[-2], **call[-1])  # type: ignore[union-attr]
        except (TypeError, AttributeError):
            return call
        return mock.call(*bound.args[1:], **bound.kwargs)


class AsyncRecorder(Recorder):
    _child = mock.AsyncMock

    await_count = property(lambda self: len(self._awaits))
    await_args = property(lambda self: next(iter(as_calls(self._awaits[-1:])), None))
    await_args_list = property(lambda self: as_calls(self._awaits))


def _borrow(cls: type, source: type, *helpers: str) -> None:
    for name, function in vars(source).items():
        if name.startswith("assert_") or name in ("configure_mock", *helpers):
            setattr(cls, name, function)


_borrow(
    Recorder,
    mock.NonCallableMock,
    "_calls_repr",
    "_format_mock_call_signature",
    "_format_mock_failure_message",
)
_borrow(AsyncRecorder, _mock.AsyncMockMixin)
