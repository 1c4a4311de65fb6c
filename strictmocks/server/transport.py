"""What replaces redis-py's network methods. `redirect` patches these in; `clients` inherits them.

This is the one file that relies on how redis-py talks to its connections: it packs commands, hands
them to `send_packed_command`, and reads each reply through `parse_response` and `read_response`.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

import redis.connection

from strictmocks.server.current import current_backend
from strictmocks.server.link import AsyncLink, Link, SyncLink

L = TypeVar("L", bound=Link)

_DEFAULT_PROTOCOL = getattr(redis.connection, "DEFAULT_RESP_VERSION", 2)


def database_of(client: Any) -> int:
    return int(client.connection_pool.connection_kwargs.get("db") or 0)


def hang_up(owner: object) -> None:
    """Close the sessions of a connection or a pool."""
    for link in current_backend().links.pop(owner, ()):
        link.session.close()


def _open(kind: type[L], db: Any, protocol: Any, encoder: object) -> L:
    session = current_backend().open_session(int(db or 0), int(protocol or _DEFAULT_PROTOCOL))
    return kind(session, encoder)


def _link_of(connection: Any, kind: type[L]) -> L:
    links: list[L] = current_backend().links.setdefault(connection, [])
    if not links:
        links.append(_open(kind, connection.db, connection.protocol, connection.encoder))
    return links[0]


class _Borrowed:
    """An idle link of the client's pool. If interrupted it may be owed a reply, so it closes."""

    def __init__(self, client: Any, kind: type[Link]) -> None:
        pool = client.connection_pool
        self._idle: list[Link] = current_backend().links.setdefault(pool, [])
        try:
            self._link: Link = self._idle.pop()
        except IndexError:
            protocol = pool.connection_kwargs.get("protocol")
            self._link = _open(kind, database_of(client), protocol, pool.get_encoder())

    def __enter__(self) -> Link:
        return self._link

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, redis.ResponseError):
            self._idle.append(self._link)
        else:
            self._link.session.close()


class SyncClient:
    """A single command needs no pooled connection, nor its retries."""

    def execute_command(self: Any, *args: Any, **options: Any) -> Any:
        with _Borrowed(self, SyncLink) as link:
            link.send(args)
            return self.parse_response(link, args[0], **options)


class AsyncClient:
    async def execute_command(self: Any, *args: Any, **options: Any) -> Any:
        with _Borrowed(self, AsyncLink) as link:
            link.send(args)
            return await self.parse_response(link, args[0], **options)


class _Connection:
    def pack_command(self, *args: Any) -> list[Any]:
        return [args]

    def pack_commands(self, commands: Iterable[Any]) -> list[Any]:
        return list(commands)


class SyncConnection(_Connection):
    def connect(self, *args: Any, **kwargs: Any) -> None:
        _link_of(self, SyncLink)

    connect_check_health = check_health = connect

    def send_command(self, *args: Any, **kwargs: Any) -> None:
        _link_of(self, SyncLink).send(args)

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        _send_all(self, _link_of(self, SyncLink), command)

    def can_read(self, timeout: float | None = 0) -> bool:
        return _link_of(self, SyncLink).wait(timeout)

    def read_response(self, disable_decoding: bool = False, **options: Any) -> Any:
        return _link_of(self, SyncLink).read_response(disable_decoding)


class AsyncConnection(_Connection):
    async def connect(self, *args: Any, **kwargs: Any) -> None:
        _link_of(self, AsyncLink)

    connect_check_health = check_health = connect

    async def send_command(self, *args: Any, **kwargs: Any) -> None:
        _link_of(self, AsyncLink).send(args)

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        _send_all(self, _link_of(self, AsyncLink), command)

    async def can_read(self, timeout: float | None = 0) -> bool:
        return await _link_of(self, AsyncLink).wait(timeout)

    can_read_destructive = can_read

    async def read_response(
        self, disable_decoding: bool = False, timeout: float | None = None, **options: Any
    ) -> Any:
        try:
            return await _link_of(self, AsyncLink).read_response(disable_decoding, timeout)
        except BaseException as error:
            if options.get("disconnect_on_error", True) and not isinstance(error, Exception):
                hang_up(self)  # cancelled, and perhaps still owed a reply
            raise


def is_linked(connection: object) -> bool:
    return connection in current_backend().links


def _send_all(connection: object, link: Link, commands: Iterable[Any]) -> None:
    try:
        for args in commands:
            link.send(args)
    except Exception:
        hang_up(connection)  # drops the half-sent transaction, and its replies
        raise
