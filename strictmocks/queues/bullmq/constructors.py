"""The rules on BullMQ's constructors, and the in-process client for a strict queue."""

import contextlib
from collections.abc import Callable
from typing import Any
from unittest.mock import NonCallableMock

import redis.asyncio

from strictmocks.contract.callsite import call_site
from strictmocks.contract.enforce import refuse
from strictmocks.queues.bullmq import batches, internals, job_rules, keys
from strictmocks.queues.bullmq.node_rules import Options
from strictmocks.queues.enqueue import surfacing
from strictmocks.queues.journal import current_journal
from strictmocks.server import clients, redirect, require_real_clients
from strictmocks.server.transport import database_of

__tracebackhide__ = True

_databases: dict[str, int] = {}  # by the repr of each connection option that has been accepted


def local_client(connection: Any) -> Any:
    """The in-process twin of the client that this `connection` option would build."""
    require_real_clients(redis.asyncio)
    if not connection or isinstance(connection, NonCallableMock):
        return clients.async_client(decode=True)
    if not isinstance(connection, str | dict):
        with contextlib.suppress(AttributeError):  # a cluster client has no pool, and one database
            client = internals.RedisConnection(connection).conn
            decode = client.get_encoder().decode_responses
            return clients.async_client(database_of(client), decode=decode)
    # The real constructor opens no socket, and raises on a bad URL or an unknown key.
    if (text := repr(connection)) not in _databases:
        client = internals.RedisConnection(connection).conn
        _databases[text] = database_of(client) if hasattr(client, "connection_pool") else 0
    return clients.async_client(_databases[text], decode=True)


def refuse_postgres(opts: Options) -> None:
    if opts.get("backend") == "postgres":
        redirect.refuse("BullMQ's PostgreSQL backend", "use the Redis backend in tests")


def build_queue(real: Callable[..., None], queue: Any, /, *args: Any, **kwargs: Any) -> None:
    given = dict(zip(("name", "opts"), args, strict=False), **kwargs)
    _build(real, queue, args, kwargs, job_rules.check_queue, given)
    batches.checked_queues.add(queue)


def build_worker(real: Callable[..., None], worker: Any, /, *args: Any, **kwargs: Any) -> None:
    given = dict(zip(("name", "processor", "opts"), args, strict=False), **kwargs)
    _build(real, worker, args, kwargs, job_rules.check_worker, given)
    if "settings" in worker.opts:
        keys.traits().with_strategy.add(keys.address_of(worker))


def build_flow_producer(
    real: Callable[..., None], producer: Any, /, *args: Any, **kwargs: Any
) -> None:
    with surfacing(call_site()):
        for opts in (*args, *kwargs.values()):
            refuse_postgres(opts if isinstance(opts, dict) else {})
        real(producer, *args, **kwargs)
    refuse(job_rules.check_constructor(producer.opts))


def _build(
    real: Callable[..., None], built: Any, args: Any, kwargs: Any, check: Any, given: Options
) -> None:
    site, opts = call_site(), given.get("opts") or {}
    refuse_postgres(opts)
    with surfacing(site):
        if "name" in given:
            refuse(check(given["name"], opts), site)
        real(built, *args, **kwargs)
    refuse_cluster(built.client)
    current_journal().meet(keys.address_of(built), built)


def refuse_cluster(client: Any) -> None:
    if not hasattr(client, "connection_pool"):
        redirect.refuse_cluster()
