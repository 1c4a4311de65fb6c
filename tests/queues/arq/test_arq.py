import asyncio
import json
from unittest.mock import AsyncMock, patch

import arq
import pytest
from arq.connections import ArqRedis, RedisSettings
from arq.jobs import DeserializationError, SerializationError

from strictmocks import (
    Broker,
    ContractError,
    ContractViolated,
    StrictArqRedis,
    UsageError,
    assert_retryable,
    expect,
    scope,
)
from strictmocks.queues.arq.rules import check_job_id
from support.listener import Listener


class NeedsKeyword(Exception):
    def __init__(self, *, code):
        super().__init__(code)


async def double(ctx, n):
    return n * 2


async def test_any_text_is_a_legal_id(strict_arq):
    assert isinstance(strict_arq, ArqRedis)
    for job_id in ("a:1", "123"):
        assert (await strict_arq.enqueue_job("double", 1, _job_id=job_id)).job_id == job_id


async def test_arqs_own_errors_keep_their_type_and_text(strict_arq):
    with pytest.raises(SerializationError):
        await strict_arq.enqueue_job("double", lambda: None)
    with pytest.raises(TypeError) as raised:
        await strict_arq.enqueue_job("double", 1, _job_id=7)
    assert str(raised.value) == next(check_job_id(7)).message


async def test_a_waiting_job_dedupes_across_queues(strict_arq):
    await strict_arq.enqueue_job("double", 1, _job_id="same", _queue_name="other")
    assert await strict_arq.enqueue_job("double", 2, _job_id="same") is None
    assert await strict_arq.assert_enqueued(double, (1,), _queue_name="other").status() == "queued"
    assert len(strict_arq.dropped) == 1


async def test_a_kept_result_retains_the_id(strict_broker, strict_arq):
    await strict_arq.enqueue_job("double", 1, _job_id="same")
    assert (await strict_arq.work(double)).completed[0].result == 2
    with scope():
        await strict_arq.enqueue_job("double", 1, _job_id="same")
    with pytest.raises(ContractViolated, match=r"(?s)\[retained-id\].*keep_result=0"), scope():
        await strict_arq.enqueue_job("double", 2, _job_id="same")
    strict_broker.advance(3601)
    assert await strict_arq.enqueue_job("double", 2, _job_id="same")


async def test_a_fixed_id_is_retryable_only_without_kept_results(strict_arq):
    def enqueue():
        return strict_arq.enqueue_job("double", 1, _job_id="same")

    await assert_retryable(enqueue, strict_arq, worker_opts={"keep_result": 0})
    await strict_arq.flushdb()
    with pytest.raises(AssertionError, match="After the job failed"):
        await assert_retryable(enqueue, strict_arq)


async def test_an_option_without_its_underscore(strict_arq):
    await strict_arq.enqueue_job("double", 1, job_id="a")
    with pytest.raises(ContractError, match="Did you mean '_job_id'") as raised:
        await strict_arq.work(double)
    assert 'enqueue_job("double", 1, job_id="a")' in raised.value.__notes__[0]


async def test_a_function_may_take_such_a_name(strict_arq):
    async def own(ctx, job_id):
        return job_id

    await strict_arq.enqueue_job("own", job_id="a")
    assert (await strict_arq.work([arq.func(own, name="own")])).completed[0].result == "a"


async def test_a_function_that_the_worker_lacks(strict_arq):
    await strict_arq.enqueue_job("duoble", 1)
    with pytest.raises(RuntimeError, match="function 'duoble' not found"):
        await strict_arq.work(double)


async def test_work_takes_the_applications_settings(strict_arq):
    async def read(ctx):
        return ctx["db"]

    class WorkerSettings:
        functions = (arq.func(read, name="read"),)
        redis_settings = RedisSettings("redis.invalid")
        on_startup = AsyncMock(side_effect=lambda ctx: ctx.update(db="open"))
        on_shutdown = AsyncMock()

    await strict_arq.enqueue_job("read")
    assert (await strict_arq.work(WorkerSettings)).completed[0].result == "open"
    WorkerSettings.on_shutdown.assert_awaited_once()


async def test_it_stands_in_for_create_pool():
    pool = StrictArqRedis(job_serializer=json.dumps, job_deserializer=json.loads)
    with patch("arq.create_pool", AsyncMock(return_value=pool)):
        own = await arq.create_pool()
    await own.enqueue_job("double", 2)
    await own.aclose()
    pool.aclose.assert_awaited_once()
    assert (await pool.work(double)).completed[0].result == 4


async def test_the_applications_own_pool_and_worker():
    with Listener() as listener:
        settings = RedisSettings("127.0.0.1", listener.port)
        with Broker() as broker:
            pool = await arq.create_pool(settings)
            job = await pool.enqueue_job("double", 21)
            worker = arq.Worker(
                [double], redis_settings=settings, handle_signals=False, poll_delay=0.001
            )
            running = asyncio.create_task(worker.async_run())
            await broker.idle()
            assert await job.result(timeout=0, poll_delay=0.001) == 42
            broker.queue("arq:queue").assert_enqueued(double, times=1)
            with expect("unknown-option"):
                bad = await pool.enqueue_job("double", 1, defer_by=5)
                with pytest.raises(ContractError):
                    await bad.result(timeout=2, poll_delay=0.001)
        await asyncio.wait([running], timeout=2)
        assert running.cancelled()
        assert listener.connections() == 0


def run_worker(**settings):
    own = {"redis_settings": RedisSettings("redis.invalid"), "poll_delay": 0.001}
    return asyncio.create_task(arq.Worker(**own, **settings, handle_signals=False).async_run())


async def test_a_workers_cron_jobs_run(strict_broker):
    async def tick(ctx):
        ticked.set()

    ticked = asyncio.Event()
    running = run_worker(cron_jobs=[arq.cron(tick, name="tick", run_at_startup=True)])
    await asyncio.wait_for(ticked.wait(), 5)
    strict_broker.queue("arq:queue").assert_enqueued("tick")
    running.cancel()


async def test_idle_raises_what_stopped_the_worker(strict_broker):
    running = run_worker(functions=[double], on_startup=AsyncMock(side_effect=KeyError("DSN")))
    with pytest.raises(KeyError, match="DSN"):
        await strict_broker.idle()
    assert running.exception()


async def test_settings_borrow_nothing_from_the_producer():
    pool = StrictArqRedis(job_serializer=json.dumps, job_deserializer=json.loads)
    await pool.enqueue_job("double", 2)
    with pytest.raises(DeserializationError):
        await pool.work({"functions": [double]})

    pool = StrictArqRedis(default_queue_name="mail")
    await pool.enqueue_job("double", 2)
    assert not (await pool.work({"functions": [double]})).completed
    assert (await pool.work({"functions": [double], "queue_name": "mail"})).completed


async def test_settings_for_another_database_are_refused(strict_broker, strict_arq):
    settings = {"functions": [double], "redis_settings": RedisSettings("redis.invalid", database=3)}
    await (await arq.create_pool(RedisSettings("redis.invalid"))).enqueue_job("double", 2)
    with pytest.raises(UsageError, match="database 3, and this queue is in database 0"):
        await strict_broker.queue("arq:queue").work(settings)
    assert (await strict_arq.work(settings)).completed  # it names no database


async def test_a_result_that_cannot_be_stored_or_read_back_is_no_success(strict_arq):
    results = [lambda: None, NeedsKeyword(code=1)]

    async def make(ctx, n):
        return results[n]

    for n in (0, 1):
        await strict_arq.enqueue_job("make", n, _job_id=str(n))
    jobs = (await strict_arq.work([arq.func(make, name="make")])).completed
    assert [(job.success, job.result) for job in jobs] == [(False, result) for result in results]


async def test_an_aborted_job_has_failed_with_no_error(strict_arq):
    job = await strict_arq.enqueue_job("double", 1)
    with pytest.raises(TimeoutError):
        await job.abort(timeout=0, poll_delay=0.001)
    worked = await strict_arq.work(double, worker_opts={"allow_abort_jobs": True})
    assert (len(worked.failed), worked.errors) == (1, [])
