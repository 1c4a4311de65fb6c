"""Clients that reach the current backend with nothing patched, for the strict queues."""

import copy
import functools
from typing import Any

import redis
import redis.asyncio

from strictmocks.server import transport
from strictmocks.server.current import broker_backend


class _SyncConnection(transport.SyncConnection, redis.Connection):
    is_connected = property(transport.is_linked)

    def disconnect(self, *args: Any, **kwargs: Any) -> None:
        transport.hang_up(self)

    def __del__(self) -> None:
        """There is no socket to close."""


class _AsyncConnection(transport.AsyncConnection, redis.asyncio.Connection):
    is_connected = property(transport.is_linked)

    async def disconnect(self, *args: Any, **kwargs: Any) -> None:
        transport.hang_up(self)


class _Pool:
    """Shared by every test, loop and thread, so it holds no lock and never closes."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._spare: list[Any] = []

    def _take(self: Any) -> Any:
        try:
            return self._spare.pop()
        except IndexError:
            return self.connection_class(**self.connection_kwargs)


class _SyncPool(_Pool, redis.ConnectionPool):
    def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        return self._take()

    def release(self, connection: Any) -> None:
        self._spare.append(connection)


class _AsyncPool(_Pool, redis.asyncio.ConnectionPool):
    async def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        return self._take()

    async def release(self, connection: Any) -> None:
        self._spare.append(connection)


class _SyncRedis(transport.SyncClient, redis.Redis):
    pass


class _AsyncRedis(transport.AsyncClient, redis.asyncio.Redis):  # type: ignore[misc]
    async def close(self, close_connection_pool: bool | None = None) -> None:
        """bullmq 2.15 calls this, and a mock in its place gave no deprecation warning."""

    def register_script(self, script: Any) -> Any:
        return _registered(self.connection_pool, script)


@functools.cache
def async_pool(db: int = 0, *, decode: bool = False) -> Any:
    return _AsyncPool(connection_class=_AsyncConnection, db=db, decode_responses=decode)


def async_client(db: int = 0, *, decode: bool = False) -> Any:
    return copy.copy(_async_template(async_pool(db, decode=decode)))


def is_in_process(client: Any) -> bool:
    return isinstance(getattr(client, "connection_pool", None), _Pool)


def is_redirected(client: Any) -> bool:
    return is_in_process(client) or broker_backend() is not None


def sync_client(db: int = 0, *, decode: bool = False) -> Any:
    return copy.copy(_sync_template(db, decode))


@functools.cache
def _async_template(pool: Any) -> _AsyncRedis:
    return _AsyncRedis(connection_pool=pool)


@functools.cache
def _sync_template(db: int, decode: bool) -> _SyncRedis:
    pool = _SyncPool(connection_class=_SyncConnection, db=db, decode_responses=decode)
    return _SyncRedis(connection_pool=pool)


@functools.lru_cache(maxsize=512)
def _registered(pool: Any, script: str | bytes) -> object:
    return redis.asyncio.Redis.register_script(_async_template(pool), script)
