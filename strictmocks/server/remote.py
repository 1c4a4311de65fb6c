"""A real Redis in place of the in-process one, confined to one database that starts empty."""

import os
import sys
import unittest
from collections import deque
from collections.abc import Callable
from typing import Any

import redis

from strictmocks.contract.errors import UsageError
from strictmocks.server.backend import LOCK, Backend, BackendClosed
from strictmocks.server.fakeredis_adapter import written_keys
from strictmocks.server.redirect import leave_alone

_BLOCKING = frozenset(
    b"BLPOP BRPOP BLMOVE BRPOPLPUSH BLMPOP BZPOPMIN BZPOPMAX BZMPOP XREAD XREADGROUP".split()
)
# These reach beyond the one database, or change the server for its other users.
_SERVER_WIDE = frozenset(
    b"SWAPDB MOVE MIGRATE SHUTDOWN REPLICAOF SLAVEOF FAILOVER DEBUG ACL MODULE FUNCTION".split()
    + b"RESET CLUSTER CONFIG-SET CONFIG-REWRITE SCRIPT-FLUSH CLIENT-KILL CLIENT-PAUSE".split()
)


class RemoteBackend(Backend):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._sessions: list[RemoteSession] = []
        self._keys: set[bytes] = set()
        self._namespaces: set[bytes] = set()
        try:
            self._pool = redis.ConnectionPool.from_url(url)
            self._admin = self._connect(2)
            found = self._ask("DBSIZE")
        except (ValueError, redis.RedisError) as error:
            raise UsageError(f"cannot use the Redis at the given URL: {error}") from None
        if found:
            self._admin.disconnect()
            raise UsageError(
                f"database {self._admin.db} of the given Redis is not empty ({found} keys), and"
                " strictmocks runs only on an empty one. Choose another, as in redis://HOST:PORT/15."
                " If this test added the jobs itself, open its Broker first."
            )
        self.cleanups.callback(self._leave)

    def open_session(self, db: int, protocol: int) -> "RemoteSession":
        if self.closed:
            raise BackendClosed
        self._sessions.append(session := RemoteSession(self, self._connect(protocol)))
        return session

    def own_session(self, db: int) -> "RemoteSession":
        return RemoteSession(self, self._admin)

    def reset(self) -> None:
        cursor, namespaces = b"0", tuple(self._namespaces)
        while True:
            cursor, keys = self._ask("SCAN", cursor, "COUNT", 1000)
            if ours := [key for key in keys if key in self._keys or key.startswith(namespaces)]:
                self._ask("DEL", *ours)
            if cursor == b"0":
                return

    def advance(self, seconds: float) -> None:
        reason = "this test moves the clock, which a real Redis cannot follow"
        if "PYTEST_CURRENT_TEST" in os.environ:
            sys.modules["pytest"].skip(reason)
        raise unittest.SkipTest(reason)

    def release_waits(self, suffix: bytes) -> None:
        """They time out by themselves, as in production."""

    def confine(self, command: list[bytes]) -> list[bytes]:
        """Note what the command writes, and give what to send in its place."""
        name = command[0].upper()
        words = [word.upper() for word in command[:2]]
        copies_elsewhere = name == b"COPY" and b"DB" in map(bytes.upper, command[3:])
        if name in _SERVER_WIDE or b"-".join(words) in _SERVER_WIDE or copies_elsewhere:
            raise UsageError(f"{name.decode()} is refused on a real Redis, which others may use")
        if name in (b"FLUSHDB", b"FLUSHALL"):
            self.reset()
        if name in (b"FLUSHDB", b"FLUSHALL", b"SELECT"):
            return [b"SELECT", str(self._admin.db).encode()]  # answers OK, and changes nothing
        for key in written_keys(command):
            # One that exists before we first write it is someone else's, or in our namespace.
            if key not in self._keys and not self._ask("EXISTS", key):
                self._keys.add(key)
            # BullMQ's scripts make up keys of their own under PREFIX:QUEUE:.
            if name.startswith(b"EVAL") and key.endswith(b":meta") and key in self._keys:
                self._namespaces.add(key.removesuffix(b"meta"))
        return command

    def _connect(self, protocol: int) -> Any:
        options = {**self._pool.connection_kwargs, "protocol": protocol, "socket_timeout": 30}
        names = {"host", "port", "path", "db", "username", "password", "protocol", "socket_timeout"}
        kept = {key: value for key, value in options.items() if key in names or "ssl" in key}
        return leave_alone(self._pool.connection_class(**kept))

    def _ask(self, *words: object) -> Any:
        with LOCK:
            self._admin.send_command(*words)
            return self._admin.read_response()

    def _leave(self) -> None:
        with LOCK:
            for session in self._sessions:
                session.close()
            self.reset()
            self._admin.disconnect()


class RemoteSession:
    on_reply: Callable[[], object] | None = None  # never called: clients poll

    def __init__(self, backend: RemoteBackend, connection: Any) -> None:
        self._backend = backend
        self._connection = connection
        self._may_block: deque[bool] = deque()  # for each reply that is owed

    def send(self, command: list[bytes]) -> None:
        with LOCK:
            if self._backend.closed:
                raise BackendClosed
            self._connection.send_command(*self._backend.confine(command))
            self._may_block.append(command[0].upper() in _BLOCKING)

    def ready(self) -> bool:
        with LOCK:
            if self._backend.closed:
                raise BackendClosed
            is_prompt = bool(self._may_block) and not self._may_block[0]
            return is_prompt or bool(self._connection.can_read(timeout=0))

    def take(self) -> Any:
        if self._may_block:
            self._may_block.popleft()
        try:
            return self._connection.read_response(push_request=True)
        except redis.ResponseError as error:
            return error

    def patience(self) -> float:
        return 0.001

    def close(self) -> None:
        self._connection.disconnect()
