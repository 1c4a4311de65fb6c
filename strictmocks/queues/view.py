"""What `broker.queue(name)` gives."""

import gc
import re
from typing import Any

from strictmocks.contract.errors import UsageError
from strictmocks.contract.rules import closest
from strictmocks.queues import libraries
from strictmocks.queues.adapter import Address, Library
from strictmocks.queues.handle import QueueHandle
from strictmocks.queues.journal import Journal
from strictmocks.server import current
from strictmocks.server.backend import Backend

__tracebackhide__ = True


class QueueView(QueueHandle):
    """A queue by name, looked up at each use. Any other attribute is that of a strict queue."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend = backend
        self._name = name
        self._opened: Any = None

    def __repr__(self) -> str:
        return f"<queue {self._name!r}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        is_spy = any(name in library.methods for library in self._libraries())
        if self._backend is not current.broker_backend() and not (is_spy and self._backend.closed):
            raise UsageError(f"use {name} inside the Broker that this queue came from")
        return getattr(self._strict(name), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._strict(name), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._strict(name), name)

    def _strict(self, attribute: str) -> Any:
        journal = self._journal()
        found = self._known() or self._built_earlier()
        if len(found) > 1:
            places = ", ".join(f"{a.kind} prefix {a.prefix!r} db {a.db}" for a in found)
            raise UsageError(
                f"several queues are named {self._name!r}: {places}. Build a strict one"
            )
        kinds = [each.name for each in self._libraries() if attribute in each.methods]
        kinds = kinds or [each.name for each in self._libraries()]
        if not found and len(kinds) != 1:
            raise UsageError(f"no queue named {self._name!r} has been built or used yet")
        address = found[0] if found else Address(kinds[0], self._name)
        if self._opened is None or (found and address != self._opened._address):
            self._opened = address.library.open(address)
        self._opened._home = journal
        return self._opened

    def _journal(self) -> Journal:
        journal = self._backend.companion(Journal)
        if not self._known():
            others = [address.name for address in journal.known]
            match = closest(self._name, [name for name in others if not _extends(self._name, name)])
            if match and not self._built_earlier():
                raise UsageError(
                    f"no queue is named {self._name!r}. Did you mean {match!r}? If not, build a"
                    " strict queue of this name first."
                )
        return journal

    def _covers(self, address: Address) -> bool:
        return address.name == self._name

    def _libraries(self) -> list[Library]:
        return list({address.library for address in self._known()}) or libraries.imported()

    def _known(self) -> list[Address]:
        return [
            address for address in self._backend.companion(Journal).known if self._covers(address)
        ]

    def _built_earlier(self) -> list[Address]:
        """The application's queues of this name that predate the Broker, and are still unused."""
        gc.collect()  # or an earlier test's queue would count
        kinds = [(library.queue_class, library) for library in libraries.imported()]
        addresses = {
            library.address(thing)
            for thing in gc.get_objects()
            for kind, library in kinds
            if kind in type(thing).__mro__ and not isinstance(thing, QueueHandle)
        }
        return [address for address in addresses if self._covers(address)]


def _extends(name: str, other: str) -> bool:
    """Whether `name` is `other` with a word more, as "email-dlq" is: a sibling, and no typo."""
    return set(re.split(r"[-_.:]", name)) > set(re.split(r"[-_.:]", other))
