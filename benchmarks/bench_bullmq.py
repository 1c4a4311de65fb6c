"""StrictQueue and Broker against AsyncMock, a real Redis on loopback, and plain fakeredis."""

import asyncio
import gc
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from unittest.mock import AsyncMock

import fakeredis
import msgpack
import redis
from bullmq import Queue, Worker

from benchmarks.timing import Figure, duration, race, speedup
from strictmocks import Broker, StrictQueue
from strictmocks.contract.scopes import TestScope
from tests.support.redis_server import redis_server

BATCH = 200
BACKOFF = {"attempts": 5, "backoff": {"type": "exponential", "delay": 1000}}

Step = Callable[[], Awaitable[object]]


def measure() -> Iterator[Figure]:
    with redis_server() as url, asyncio.Runner() as runner, redis.Redis.from_url(url) as admin:

        def timed(steps: dict[str, Step], rounds: int) -> dict[str, float]:
            runs = {name: lambda step=step: runner.run(step()) for name, step in steps.items()}
            return race(runs, rounds=rounds)

        yield from typical_test(timed, url, admin)
        yield from entering(url)
        yield from per_job(timed, url, admin)
        yield from backoff(runner, url)
        yield from growth(runner)


def typical_test(timed: Any, url: str, admin: redis.Redis) -> Iterator[Figure]:
    async def body(queue: Any) -> None:
        for user in range(3):
            await queue.add("welcome", {"user": user}, {"jobId": f"welcome-{user}"})

    async def recorded(kind: Callable[[], Any]) -> None:
        with TestScope():
            await body(queue := kind())
            queue.add.assert_awaited_with("welcome", {"user": 2}, {"jobId": "welcome-2"})
            await queue.close()

    async def real() -> None:
        admin.flushdb()
        await body(queue := Queue("mail", {"connection": url}))
        assert await queue.getWaitingCount() == 3
        await queue.close()

    async def redirected() -> None:
        with TestScope(), Broker() as broker:
            await body(queue := Queue("mail", {"connection": url}))
            broker.queue("mail").assert_enqueued("welcome", times=3)
            await queue.close()

    steps = {"strict": lambda: recorded(StrictQueue), "mock": lambda: recorded(AsyncMock)}
    seconds = timed({**steps, "real": real, "broker": redirected}, 200)
    yield speedup("Typical test, against AsyncMock", seconds["strict"], seconds["mock"], at_least=2)
    yield speedup("Typical test, against Redis", seconds["strict"], seconds["real"], at_least=3)
    yield speedup("Typical test in a Broker, against Redis", seconds["broker"], seconds["real"])


def entering(url: str) -> Iterator[Figure]:
    def broker() -> None:
        with Broker():
            pass

    def connect() -> None:
        with redis.Redis.from_url(url) as client:
            client.flushdb()

    seconds = race({"broker": broker, "real": connect}, rounds=300)
    name = "Entering and leaving a Broker, against connecting and flushing"
    yield speedup(name, seconds["broker"], seconds["real"], at_least=3)


def per_job(timed: Any, url: str, admin: redis.Redis) -> Iterator[Figure]:
    """Each contender adds a batch, and a real Worker drains it. Each phase has its own clock."""
    spent: dict[tuple[str, str], list[float]] = {}

    async def run(name: str, queue: Any, opts: dict[str, Any] | None) -> None:
        await queue.add("warm-up", {})
        started = time.perf_counter()
        for n in range(BATCH):
            await queue.add("mail", {"n": n, "to": "someone@example.com"})
        spent.setdefault((name, "add"), []).append(time.perf_counter() - started)
        if opts:
            spent.setdefault((name, "job"), []).append(await drain(opts))
        await queue.close()

    async def strict() -> None:
        with TestScope():
            await run("strict", StrictQueue(), None)

    async def real(name: str = "real") -> None:
        await run(name, Queue("q", {"connection": url}), {"connection": url})

    async def redirected() -> None:
        with Broker():
            await real("broker")

    async def fake() -> None:
        opts = {"connection": fakeredis_with_cmsgpack()}
        await run("fake", Queue("q", opts), opts)

    timed({"strict": strict, "real": real, "broker": redirected, "fake": fake}, 9)
    admin.flushdb()
    each = {key: sorted(samples)[len(samples) // 2] / BATCH for key, samples in spent.items()}
    yield speedup(
        "One add, against Redis", each["strict", "add"], each["real", "add"], at_least=1.5
    )
    for phase, label in (("add", "An add"), ("job", "A processed job")):
        ours, name = each["broker", phase], f"{label} in a Broker, against"
        yield speedup(f"{name} Redis", ours, each["real", phase], at_least=1)
        yield speedup(f"{name} fakeredis", ours, each["fake", phase], at_least=4)


async def drain(opts: dict[str, Any]) -> float:
    """Seconds from the first job's start to the last one's."""
    starts, done = [], asyncio.Event()

    async def processor(job: Any, token: str) -> None:
        starts.append(time.perf_counter())
        if len(starts) > BATCH:
            done.set()

    worker = Worker("q", processor, opts)
    await done.wait()
    await worker.close()
    return starts[-1] - starts[0]


def fakeredis_with_cmsgpack() -> Any:
    server = fakeredis.FakeServer()
    fakeredis.FakeRedis(server=server).eval("return 1", 0)
    lua = server._lua_runtime

    def unpack(packed: bytes) -> object:
        return lua.table_from(msgpack.unpackb(packed, raw=True), recursive=True)

    lua.globals()[b"cmsgpack"] = lua.table_from({b"unpack": unpack})
    server._lua_expected_globals.add(b"cmsgpack")
    return fakeredis.FakeAsyncRedis(server=server, decode_responses=True)


def backoff(runner: asyncio.Runner, url: str) -> Iterator[Figure]:
    async def failing(job: Any, token: str) -> None:
        raise OSError

    async def skipped() -> None:
        with TestScope():
            queue = StrictQueue()
            await queue.add("job", {}, BACKOFF)
            assert (await queue.work(failing, skip_delays=True, raise_errors=False)).failed

    async def waited() -> None:
        queue, done = Queue("backoff", {"connection": url}), asyncio.Event()
        # redis-py 8 gives up on a read after five seconds, and the last wait is eight.
        worker = Worker("backoff", failing, {"connection": f"{url}?socket_timeout=30"})
        worker.on("failed", lambda job, _: job.attemptsMade == 5 and done.set())
        await queue.add("job", {}, BACKOFF)
        await asyncio.wait_for(done.wait(), 60)
        await worker.close()
        await queue.close()

    ours = race({"ours": lambda: runner.run(skipped())}, rounds=9)["ours"]
    started = time.perf_counter()
    runner.run(waited())
    name = "Five attempts with backoff, against waiting"
    yield speedup(name, ours, time.perf_counter() - started, at_least=500)


def growth(runner: asyncio.Runner) -> Iterator[Figure]:
    async def fill(count: int) -> Any:
        queue = StrictQueue()
        for n in range(count):
            await queue.add("mail", {"n": n}, {"delay": 60_000} if n % 2 else None)
        return queue

    async def nothing(job: Any, token: str) -> None:
        pass

    async def cost(count: int) -> tuple[float, float]:
        with TestScope():
            started = time.process_time()
            queue = await fill(count)
            filled = time.process_time()
            assert len((await queue.work(nothing, skip_delays=True)).completed) == count
            return (filled - started) / count, (time.process_time() - filled) / count

    small, large = runner.run(cost(10_000)), runner.run(cost(100_000))
    for label, few, many in zip(("an add", "a worked job"), small, large, strict=True):
        detail = f"{duration(many)} against {duration(few)}"
        yield Figure(f"Cost of {label} at 100,000 jobs over 10,000", many / few, detail=detail)
    with TestScope():
        tracemalloc.start()
        queue = runner.run(fill(100_000))
        gc.collect()
        size = tracemalloc.get_traced_memory()[0] / len(queue.enqueued)
        tracemalloc.stop()
    yield Figure("Memory for each of 100,000 adds", size / 1000, unit="KB", at_most=3)
