"""Bringing each queue library under a Broker, whether it is imported before the block or inside."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from strictmocks.queues.adapter import ADAPTERS, Library, Method
from strictmocks.queues.journal import current_journal
from strictmocks.queues.spies import Registry, is_the_librarys_own, spy_on
from strictmocks.server import patches
from strictmocks.server.current import current_backend

__tracebackhide__ = True

NAMES = ("bullmq", "rq", "arq")
_ADAPTER = "strictmocks.queues.{}.library"


def imported() -> list[Library]:
    """The libraries that the application has imported. A mock in sys.modules opens no socket."""
    modules = [sys.modules.get(name) for name in NAMES]
    return [_adapter(m.__name__) for m in modules if type(m) is ModuleType and m.__spec__]


def divert(library: Library) -> None:
    patches.install(_diversions(library))


@functools.cache
def _diversions(library: Library) -> list[patches.Diversion]:
    spies = [spy_before(library.queue_class, method) for method in library.methods.values()]
    return [*spies, *library.diversions()]


def spy_before(owner: type, method: Method) -> patches.Diversion:
    """Puts a spy in front of this method, for the objects that the application builds itself."""
    library = method.library

    def replacement(original: Callable[..., Any], queue: Any, /, *args: Any, **kwargs: Any) -> Any:
        caller, name = sys._getframe(2), None
        if is_the_librarys_own(method, caller):
            return original(queue, *args, **kwargs)
        if isinstance(queue, library.queue_class):
            address = library.address(queue)
            current_journal().meet(address, queue)
            name = address.name
        calls = current_backend().companion(Registry).calls(library, name)
        spy = spy_on(
            method if original is method.real else method._replace(real=original), queue, calls
        )
        return spy.call_from(caller, args, kwargs)

    return patches.Diversion(owner, method.name, replacement, library.is_in_process)


def _adapter(name: str) -> Library:
    if name not in ADAPTERS:
        importlib.import_module(_ADAPTER.format(name))
    return ADAPTERS[name]


class ImportWatcher:
    """A meta path finder that loads a library's adapter as soon as the library is imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in NAMES:
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, ImportWatcher))
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_divert(module: ModuleType) -> None:
                del loader.exec_module
                load(module)
                if _ADAPTER.format(name) not in sys.modules:  # else it is mid-import, just above
                    _adapter(name)

            loader.exec_module = load_and_divert
        return spec


def adapter_loaded(library: Library) -> None:
    """Each adapter calls this last. A Broker may be open already."""
    ADAPTERS[library.name] = library
    if any(isinstance(finder, ImportWatcher) for finder in sys.meta_path):
        divert(library)
