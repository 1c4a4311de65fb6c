"""A typical test on RQ or arq, whichever is installed, against real Redis and plain fakeredis."""

import asyncio
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import fakeredis
import redis

import strictmocks
from benchmarks.timing import Figure, race, speedup
from strictmocks.contract.scopes import TestScope
from tests.support.redis_server import redis_server

Contenders = dict[str, Callable[[], object]]


def welcome(user: int) -> None:
    pass


def measure() -> Iterator[Figure]:
    with redis_server() as url, asyncio.Runner() as runner:
        for name, contenders in (("rq", on_rq), ("arq", on_arq)):
            if find_spec(name):
                seconds = race(contenders(url, runner, 3), rounds=200)
                ours, label = seconds["strict"], f"Typical test on {name}, against"
                yield speedup(f"{label} Redis", ours, seconds["real"], at_least=2)
                yield speedup(f"{label} fakeredis", ours, seconds["fake"], at_least=1)
                seconds = race(contenders(url, runner, 30), rounds=50)
                ours, label = seconds["strict"], f"With 30 jobs on {name}, against"
                yield speedup(f"{label} Redis", ours, seconds["real"])
                yield speedup(f"{label} fakeredis", ours, seconds["fake"])


def on_rq(url: str, runner: asyncio.Runner, jobs: int) -> Contenders:
    import rq

    def body(queue: Any) -> None:
        for user in range(jobs):
            queue.enqueue(welcome, user, job_id=f"welcome-{user}")

    def strict() -> None:
        with TestScope():
            body(queue := strictmocks.StrictRQQueue())
            queue.assert_enqueued(welcome, times=jobs)

    def plain(client: redis.Redis) -> None:
        with client:
            client.flushdb()
            body(queue := rq.Queue(connection=client))
            assert queue.count == jobs

    return {
        "strict": strict,
        "real": lambda: plain(redis.Redis.from_url(url)),
        "fake": lambda: plain(fakeredis.FakeRedis()),
    }


def on_arq(url: str, runner: asyncio.Runner, jobs: int) -> Contenders:
    from arq.connections import ArqRedis

    async def body(pool: Any) -> None:
        for user in range(jobs):
            await pool.enqueue_job("welcome", user, _job_id=f"welcome-{user}")

    async def strict() -> None:
        with TestScope():
            await body(pool := strictmocks.StrictArqRedis())
            pool.assert_enqueued("welcome", times=jobs)
            await pool.aclose()

    async def plain(connections: Any) -> None:
        pool = ArqRedis(connections)
        await pool.flushdb()
        await body(pool)
        assert await pool.zcard("arq:queue") == jobs
        await pool.aclose(close_connection_pool=True)

    return {
        "strict": lambda: runner.run(strict()),
        "real": lambda: runner.run(plain(redis.asyncio.ConnectionPool.from_url(url))),
        "fake": lambda: runner.run(plain(fakeredis.FakeAsyncRedis().connection_pool)),
    }
