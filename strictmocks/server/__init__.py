"""The Redis that tests talk to, and how redis-py clients reach it."""

from typing import Any

import redis.asyncio

from strictmocks.contract.errors import MissingDependency


def require_real_clients(*packages: Any) -> None:
    """Queue libraries test against these classes, and fakeredis and strictmocks extend them."""
    for package in packages:
        if package.Redis is not package.client.Redis:
            raise MissingDependency(
                f"{package.__name__}.Redis is patched, and strictmocks runs the real client:"
                " remove the patch, and use a Broker"
            )


require_real_clients(redis, redis.asyncio)
