"""Seeing the calls on the fake classes that a suite writes by hand."""

import builtins
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

from strictmocks.audit.observed import METHODS, Observed, Observer

_TEST_CODE = re.compile(r"(^|[/_])(conftest|tests?|testing|fakes?|mocks?|stubs?|doubles)[/_.]")
_FAKE_NAME = re.compile(r"_*(Fake|Stub|Mock|Dummy|Spy)[A-Z]")
_BUILD = compile("__strictmocks_build__()", "", "eval")


class Fakes:
    """Wraps the enqueue methods of test code's classes: those that exist, and those to come."""

    def __init__(self, root: Path, observer: Observer) -> None:
        self.codes: set[CodeType] = set()
        self._root = root
        self._observer = observer

    def watch(self, cleanups: ExitStack) -> None:
        for made in _classes():
            self._wrap(made)
        real_build = builtins.__build_class__

        def build_class(body: FunctionType, name: str, /, *bases: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            build = partial(real_build, body, name, *bases, **keywords)
            made = _as_if_in(sys._getframe(1), build) if bases or keywords else build()
            if isinstance(made, type):
                self._wrap(made)
            return made

        builtins.__build_class__ = build_class  # type: ignore[assignment]
        cleanups.callback(setattr, builtins, "__build_class__", real_build)

    def _wrap(self, made: type) -> None:
        members = vars(made)
        for name in METHODS:
            if type(method := members.get(name)) is FunctionType and self._is_fake(made, method):
                self.codes.add(method.__code__)
                type.__setattr__(made, name, _Watched(name, method, self._observer))

    def _is_fake(self, made: type, method: FunctionType) -> bool:
        """The application's own classes are left alone: one may be what repairs the id."""
        path = Path(inspect.unwrap(method, stop=_is_opaque).__code__.co_filename)
        if not path.is_relative_to(self._root) or "site-packages" in path.parts:
            return False
        if any(base.__module__.startswith("strictmocks.") for base in made.__mro__):
            return False  # already strict
        where = path.relative_to(self._root.parent if self._root.name == "tests" else self._root)
        return bool(_TEST_CODE.search(where.as_posix()) or _FAKE_NAME.match(made.__name__))


class _Watched:
    """Stands in for a method. An `async def` wrapper would run too late to see its caller, and a
    plain one would no longer pass for a coroutine function."""

    def __init__(self, name: str, function: FunctionType, observer: Observer) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self._watch = name, inspect.iscoroutinefunction(function), observer

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        name, is_async, observer = self._watch
        observer(Observed(name, args, kwargs, sys._getframe(1), is_async, type(instance)))
        return self.__wrapped__(instance, *args, **kwargs)


def _is_opaque(function: Any) -> bool:
    return not isinstance(function.__wrapped__, FunctionType)


def _classes() -> Iterator[type]:
    pending: list[type] = [object]
    seen = set()  # of ids, since a metaclass may make its classes unhashable
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for made in subclasses:
            if id(made) not in seen:
                seen.add(id(made))
                pending.append(made)
                yield made


def _as_if_in(frame: FrameType, build: Callable[[], Any]) -> Any:
    """Build a class under a copy of this frame: pydantic's metaclass, for one, reads its locals."""
    __tracebackhide__ = True
    code = _BUILD.replace(
        co_name=frame.f_code.co_name,
        co_filename=frame.f_code.co_filename,
        co_firstlineno=frame.f_lineno,
    )
    return eval(code, frame.f_globals, {**frame.f_locals, "__strictmocks_build__": build})
