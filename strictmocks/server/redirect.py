"""Sending every redis-py client to the Broker's Redis.

The network methods are patched on the classes, so clients that were built at import, or that are
already connected, are covered, and their real sockets are never touched.
"""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import redis.asyncio.cluster
import redis.asyncio.connection
import redis.cluster
import redis.connection

from strictmocks.contract.enforce import must_surface
from strictmocks.contract.errors import UsageError
from strictmocks.server import patches, transport
from strictmocks.server.patches import Diversion

T = TypeVar("T")

_left_alone: weakref.WeakSet[Any] = weakref.WeakSet()


def leave_alone(connection: T) -> T:
    """Exempt one connection: strictmocks' own, to the real Redis that the user named."""
    _left_alone.add(connection)
    return connection


def install() -> None:
    patches.install(_for_clients())
    for module, stand_in in (
        (redis.connection, transport.SyncConnection),
        (redis.asyncio.connection, transport.AsyncConnection),
    ):
        patches.install(_for_connections(stand_in, *_family(module.AbstractConnection)))


@functools.cache
def _for_clients() -> list[Diversion]:
    sync, asynchronous = transport.SyncClient, transport.AsyncClient
    return [
        Diversion(redis.client.Redis, "execute_command", _instead(sync.execute_command)),
        Diversion(
            redis.asyncio.client.Redis, "execute_command", _instead(asynchronous.execute_command)
        ),
        Diversion(redis.ConnectionPool, "disconnect", _hang_up_first),
        Diversion(redis.asyncio.ConnectionPool, "disconnect", _hang_up_first),
        Diversion(redis.cluster.RedisCluster, "__init__", refuse_cluster),
        Diversion(redis.cluster.RedisCluster, "execute_command", refuse_cluster),
        Diversion(redis.cluster.ClusterPipeline, "execute", refuse_cluster),
        Diversion(redis.asyncio.cluster.RedisCluster, "initialize", refuse_cluster),
        Diversion(redis.asyncio.cluster.RedisCluster, "execute_command", refuse_cluster),
        Diversion(redis.asyncio.cluster.ClusterPipeline, "execute", refuse_cluster),
    ]


@functools.cache
def _for_connections(stand_in: type, *family: type) -> list[Diversion]:
    """Sentinel's connections, and fakeredis's, have network methods of their own."""
    bases = {base for cls in family if stand_in not in cls.__mro__ for base in cls.__mro__}
    return [diversion for base in bases for diversion in _for_class(stand_in, base)]


@functools.cache
def _for_class(stand_in: type, cls: type) -> list[Diversion]:
    replacements = _replacements(stand_in)
    return [Diversion(cls, name, replacements[name]) for name in replacements if name in vars(cls)]


def refuse(what: str, fix: str) -> NoReturn:
    """Stop what cannot be redirected, and fail the test even if the application hides it."""
    __tracebackhide__ = True
    error = UsageError(f"strictmocks cannot redirect {what}, and opens no real connection: {fix}")
    must_surface(error)
    raise error


def refuse_cluster(*args: object, **kwargs: object) -> NoReturn:
    refuse("a Redis Cluster client", "give the application a plain redis.Redis in tests")


def _replacements(stand_in: type) -> dict[str, patches.Replacement]:
    methods = inspect.getmembers(stand_in, inspect.isfunction)
    special: dict[str, patches.Replacement] = {
        "disconnect": _hang_up_first,
        "is_connected": _is_connected,
        "_connect": _instead(lambda self: refuse(repr(self), "use it through a redis.Redis")),
    }
    return {name: _instead(method) for name, method in methods} | special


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


def _family(cls: type) -> list[type]:
    family = [cls]
    for member in family:
        family += member.__subclasses__()
    return family
