"""Sending every redis-py client to the Broker's Redis.

The network methods are patched on the classes, so clients that were built at import, or that are
already connected, are covered, and their real sockets are never touched.
"""

import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import redis.asyncio.cluster
import redis.asyncio.connection
import redis.cluster
import redis.connection

from strictmocks.contract.enforce import must_surface
from strictmocks.contract.errors import UsageError
from strictmocks.server import patches, transport

T = TypeVar("T")

_left_alone: weakref.WeakSet[Any] = weakref.WeakSet()


def leave_alone(connection: T) -> T:
    """Exempt one connection: strictmocks' own, to the real Redis that the user named."""
    _left_alone.add(connection)
    return connection


def install() -> None:
    patches.divert(redis.Redis, "execute_command", _instead(transport.SyncClient.execute_command))
    patches.divert(
        redis.asyncio.Redis, "execute_command", _instead(transport.AsyncClient.execute_command)
    )
    for module, stand_in in (
        (redis.connection, transport.SyncConnection),
        (redis.asyncio.connection, transport.AsyncConnection),
    ):
        replacements = _replacements(stand_in)
        patches.divert(module.ConnectionPool, "disconnect", _hang_up_first)
        # Sentinel's connections, and fakeredis's, have network methods of their own.
        for cls in _with_subclasses(module.AbstractConnection):
            if not issubclass(cls, stand_in):
                for name in replacements.keys() & vars(cls).keys():
                    patches.divert(cls, name, replacements[name])
    for cls, name in (
        (redis.cluster.RedisCluster, "__init__"),
        (redis.cluster.RedisCluster, "execute_command"),
        (redis.cluster.ClusterPipeline, "execute"),
        (redis.asyncio.cluster.RedisCluster, "initialize"),
        (redis.asyncio.cluster.RedisCluster, "execute_command"),
        (redis.asyncio.cluster.ClusterPipeline, "execute"),
    ):
        patches.divert(cls, name, refuse_cluster)


def refuse(what: str, fix: str) -> NoReturn:
    """Stop what cannot be redirected, and fail the test even if the application hides it."""
    __tracebackhide__ = True
    error = UsageError(f"strictmocks cannot redirect {what}, and opens no real connection: {fix}")
    must_surface(error)
    raise error


def refuse_cluster(*args: object, **kwargs: object) -> NoReturn:
    refuse("a Redis Cluster client", "give the application a plain redis.Redis in tests")


@functools.cache
def _replacements(stand_in: type) -> dict[str, patches.Replacement]:
    methods = inspect.getmembers(stand_in, inspect.isfunction)
    return {
        **{name: _instead(method) for name, method in methods},
        "disconnect": _hang_up_first,
        "is_connected": _is_connected,
        "_connect": _instead(lambda self: refuse(repr(self), "use it through a redis.Redis")),
    }


@functools.cache
def _instead(method: Callable[..., Any]) -> patches.Replacement:
    def replacement(
        original: Callable[..., Any], self: object, /, *args: Any, **kwargs: Any
    ) -> Any:
        return (original if self in _left_alone else method)(self, *args, **kwargs)

    return replacement


def _hang_up_first(original: Callable[..., Any], self: object, /, *args: Any, **kwargs: Any) -> Any:
    transport.hang_up(self)
    return original(self, *args, **kwargs)


def _is_connected(original: Callable[..., Any], self: object) -> bool:
    return transport.is_linked(self) or original(self)


def _with_subclasses(cls: Any) -> Iterator[type]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _with_subclasses(subclass)
