"""One test's Redis, in process or real, as the rest of strictmocks sees it."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar, cast

from strictmocks.server.clock import Clock

T = TypeVar("T")

# There is one Lua runtime, so one command runs at a time. A fork must not copy it half-way.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class BackendClosed(RuntimeError):
    """Not a ConnectionError, which workers would retry for ever."""

    def __init__(self) -> None:
        super().__init__("the Broker or test that owned this Redis has ended")


class Session(Protocol):
    """The server's side of one connection. Replies are raw, and an error is a reply."""

    on_reply: Callable[[], object] | None  # may be called from any thread

    def send(self, command: list[bytes]) -> None: ...

    def ready(self) -> bool: ...

    def take(self) -> Any: ...

    def patience(self) -> float:
        """How long a waiting client may sleep before it asks `ready` again."""

    def close(self) -> None: ...


class Backend(ABC):
    def __init__(self) -> None:
        self.clock = Clock()
        self.closed = False
        self.outer: Backend | None = None  # what a Broker found in force when it opened
        self.cleanups = ExitStack()
        self.links: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        self.pinned: list[tuple[int, bytes]] = []  # locks that a moved clock must not expire
        self.on_advance: list[Callable[[], None]] = []
        self._companions: dict[Callable[[Backend], object], object] = {}

    @abstractmethod
    def open_session(self, db: int, protocol: int) -> Session: ...

    @abstractmethod
    def own_session(self, db: int) -> Session:
        """A RESP2 session for one prompt command, under the lock."""

    @abstractmethod
    def reset(self) -> None:
        """Remove the data."""

    @abstractmethod
    def advance(self, seconds: float) -> None:
        """Move the clock forward."""

    @abstractmethod
    def release_waits(self, suffix: bytes) -> None:
        """Time out the commands that are blocked on a key with this ending."""

    def call(self, db: int, *words: str | bytes) -> Any:
        """Run one command on strictmocks' own behalf, and give its RESP2 reply."""
        with LOCK:
            session = self.own_session(db)
            session.send([word if isinstance(word, bytes) else word.encode() for word in words])
            reply = session.take()
        if isinstance(reply, Exception):
            raise reply
        return reply

    @contextmanager
    def pinning(self, db: int, key: str) -> Iterator[None]:
        self.pinned.append(entry := (db, key.encode()))
        try:
            yield
        finally:
            self.pinned.remove(entry)

    def companion(self, kind: Callable[["Backend"], T]) -> T:
        """The one object of this kind that lives and dies with the backend."""
        if kind not in self._companions:
            self._companions.setdefault(kind, kind(self))
        return cast(T, self._companions[kind])

    def close(self) -> None:
        self.closed = True
        self.cleanups.close()
        self.clock.restore()
