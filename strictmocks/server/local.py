"""The in-process Redis."""

import functools
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from strictmocks.server.backend import LOCK, Backend, BackendClosed
from strictmocks.server.fakeredis_adapter import Commands, Server

# How soon a blocked command notices that the test moved the clock by its own means.
_LONGEST_NAP = 0.05


class LocalBackend(Backend):
    def __init__(self) -> None:
        super().__init__()
        self.server = Server()
        self.blocked: dict[LocalSession, None] = {}  # in the order that they are served

    def open_session(self, db: int, protocol: int) -> "LocalSession":
        with LOCK:
            return LocalSession(self, Commands(self.server, db, protocol))

    def own_session(self, db: int) -> "LocalSession":
        commands = _spare_commands()
        commands.point_at(self.server, db)
        return LocalSession(self, commands)

    def reset(self) -> None:
        self.call(0, "FLUSHALL")

    def advance(self, seconds: float) -> None:
        with LOCK:
            self.clock.advance(seconds)
            for session in list(self.blocked):
                session.ready()
            for callback in self.on_advance:
                callback()

    def release_waits(self, suffix: bytes) -> None:
        with LOCK:
            for session in list(self.blocked):
                if any(word.endswith(suffix) for word in session.last_command):
                    session.resume(timed_out=True)


@functools.cache
def _spare_commands() -> Commands:
    """Serves every backend in turn, since building one costs as much as an add."""
    return Commands(Server(), 0, 2)


class LocalSession:
    def __init__(self, backend: LocalBackend, commands: Commands) -> None:
        self._backend = backend
        self._commands = commands
        self._backlog: deque[list[bytes]] = deque()  # pipelined behind a blocked command
        self._deadlines = (0.0, 0.0)
        self.last_command: list[bytes] = []

    @property
    def on_reply(self) -> Callable[[], object] | None:
        return self._commands.on_reply

    @on_reply.setter
    def on_reply(self, wake: Callable[[], object] | None) -> None:
        self._commands.on_reply = wake

    def send(self, command: list[bytes]) -> None:
        backend, commands = self._backend, self._commands
        with LOCK:
            if backend.closed:
                raise BackendClosed
            if commands.blocked:
                self._backlog.append(command)
                return
            for db, key in backend.pinned:
                backend.server.keep_alive(db, key, time.time() + 1)
            self.last_command = command
            commands.execute(command)
            for session in list(backend.blocked):
                session.resume(timed_out=False)
            if commands.blocked:
                timeout = commands.blocked[0] or float("inf")
                self._deadlines = time.monotonic() + timeout, time.time() + timeout
                backend.blocked[self] = None

    def ready(self) -> bool:
        if not self._commands.replies:
            with LOCK:
                if self._backend.closed:
                    raise BackendClosed
                if self._time_left() <= 0:
                    self.resume(timed_out=True)
        return bool(self._commands.replies)

    def take(self) -> Any:
        return self._commands.replies.popleft()

    def patience(self) -> float:
        return min(self._time_left(), _LONGEST_NAP) if self._commands.blocked else _LONGEST_NAP

    def close(self) -> None:
        with LOCK:
            self._backend.blocked.pop(self, None)
            self._commands.kill()

    def resume(self, *, timed_out: bool) -> None:
        if self in self._backend.blocked:
            self._commands.resume_blocked(timed_out=timed_out)
            if not self._commands.blocked:
                del self._backend.blocked[self]
                backlog, self._backlog = self._backlog, deque()
                for command in backlog:
                    self.send(command)

    def _time_left(self) -> float:
        # Either clock may run out: a frozen wall clock never would, and a moved one already has.
        elapsed, wall = self._deadlines
        return min(elapsed - time.monotonic(), wall - time.time())
