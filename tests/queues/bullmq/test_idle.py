"""Waiting for the application's own workers, and reading what they did."""

import asyncio
import time
from unittest.mock import AsyncMock, patch

import freezegun
import pytest
from bullmq import Queue, Worker

from strictmocks import Broker
from strictmocks.contract.scopes import TestScope

OPTS = {"connection": "redis://redis.invalid"}


@pytest.fixture
def ran():
    return []


@pytest.fixture
async def start(strict_broker, ran):
    async def record(job, token):
        ran.append(job.data)
        return job.data

    def start(processor=record, **opts):
        workers.append(Worker("q", processor, OPTS | opts))
        return workers[-1]

    workers = []
    yield start
    for worker in workers:
        await worker.close()


async def test_a_job_behind_a_rate_limit_is_not_ready(strict_broker, start, ran):
    start(limiter={"max": 2, "duration": 60_000})
    await Queue("q", OPTS).addBulk([{"name": "job", "data": n} for n in (1, 2, 3)])
    await strict_broker.idle()
    assert ran == [1, 2]
    strict_broker.advance(61)
    await strict_broker.idle()
    assert ran == [1, 2, 3]


@pytest.mark.skipif(not hasattr(Queue, "getJob"), reason="its workers do not pause")
async def test_a_paused_worker_is_idle(strict_broker, start, ran):
    worker = start()
    await strict_broker.idle()
    await worker.pause()
    await Queue("q", OPTS).add("job", 1)
    await strict_broker.idle()
    assert ran == []


async def test_it_waits_while_the_loops_clock_is_frozen(strict_broker, start, ran):
    start()
    await Queue("q", OPTS).add("job", 1)
    with freezegun.freeze_time():
        waiting = asyncio.create_task(strict_broker.idle())
        for _ in range(2000):  # a timeout would be frozen too
            if not waiting.done():
                await asyncio.to_thread(time.sleep, 0.002)
        assert waiting.done()
    assert ran == [1]


async def test_a_failed_test_is_told_of_a_worker_with_another_prefix():
    with pytest.raises(AssertionError) as failure, TestScope(), Broker() as broker:
        worker = Worker("q", AsyncMock(), OPTS)
        await Queue("q", OPTS | {"prefix": "app"}).add("job", 1)
        await broker.idle()
        await worker.close()
        raise AssertionError
    assert "'q' with prefix 'app' in database 0" in failure.value.__notes__[0]


async def test_a_job_that_was_removed_keeps_its_outcome():
    processor = AsyncMock(side_effect=[ValueError("smtp"), "sent", "again"])
    removed = {"jobId": "same", "removeOnFail": True, "removeOnComplete": True}
    with Broker() as broker:
        worker = Worker("q", lambda job, token: processor(), OPTS)
        for opts in removed, removed, {"jobId": "same"}:
            await Queue("q", OPTS).add("job", {}, opts)
            await broker.idle()
        await worker.close()
        jobs = broker.queue("q").enqueued
        inside = [(job.failedReason, job.returnvalue) for job in jobs]
    assert inside == [("smtp", None), (None, "sent"), (None, "again")]
    assert [(job.failedReason, job.returnvalue) for job in jobs] == inside


async def test_it_waits_while_the_test_mocks_asyncio(strict_broker, start, ran):
    start()
    await Queue("q", OPTS).add("job", 1)
    with patch("asyncio.to_thread", AsyncMock()):
        await strict_broker.idle()
    assert ran == [1]
