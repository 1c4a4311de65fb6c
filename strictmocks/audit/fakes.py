"""Seeing the calls on the fake classes that a suite writes by hand."""

import builtins
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

from strictmocks.audit.observed import METHODS, Observed, Observer
from strictmocks.audit.watched import Watched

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
            if bases or keywords:
                has_metaclass = bool(keywords) or any(type(base) is not type for base in bases)
                made = _as_if_in(sys._getframe(1), build, with_locals=has_metaclass)
            else:
                made = build()
            if isinstance(made, type):
                self._wrap(made)
            return made

        builtins.__build_class__ = build_class  # type: ignore[assignment]
        cleanups.callback(setattr, builtins, "__build_class__", real_build)

    def _wrap(self, made: type) -> None:
        members = vars(made)
        for name in METHODS & members.keys():
            style = type(member := members[name])
            function = member.__func__ if style in (staticmethod, classmethod) else member
            if type(function) is FunctionType and self._is_fake(made, function):
                self.codes.add(function.__code__)
                watched = Watched(function, partial(self._observe, made, name, member))
                type.__setattr__(made, name, watched if member is function else style(watched))

    def _observe(
        self, made: type, name: str, member: Any, caller: FrameType, /, *args: Any, **kwargs: Any
    ) -> None:
        if args and not isinstance(member, staticmethod):
            receiver, args = args[0], args[1:]
            made = receiver if isinstance(member, classmethod) else type(receiver)
        is_async = inspect.iscoroutinefunction(getattr(member, "__func__", member))
        self._observer(Observed(name, args, kwargs, caller, is_async, made))

    def _is_fake(self, made: type, method: FunctionType) -> bool:
        """The application's own classes are left alone: one may be what repairs the id."""
        path = Path(inspect.unwrap(method, stop=_is_opaque).__code__.co_filename)
        is_strict = any(base.__module__.startswith("strictmocks.") for base in made.__mro__)
        if is_strict or "site-packages" in path.parts:
            return False
        if _FAKE_NAME.match(made.__name__):
            return True
        top = self._root.parent if self._root.name == "tests" else self._root
        return path.is_relative_to(self._root) and bool(
            _TEST_CODE.search(path.relative_to(top).as_posix())
        )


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


def _as_if_in(frame: FrameType, build: Callable[[], Any], *, with_locals: bool) -> Any:
    """Build a class under a copy of this frame: pydantic's metaclass, for one, reads its locals."""
    __tracebackhide__ = True
    code = _BUILD.replace(
        co_name=frame.f_code.co_name,
        co_filename=frame.f_code.co_filename,
        co_firstlineno=frame.f_lineno,
    )
    names = frame.f_locals if with_locals else {}  # before Python 3.13, this keeps them alive
    return eval(code, frame.f_globals, {**names, "__strictmocks_build__": build})
