"""The real Worker: stepped by `work`, or running by itself in a Broker."""

import asyncio
import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from unittest.mock import AsyncMock, patch

import bullmq
import pytest
import redis
import time_machine
from bullmq import FlowProducer, Queue, Worker

from strictmocks import Broker, StrictQueue, assert_retryable, expect
from strictmocks.contract.scopes import TestScope
from support.listener import Listener

OPTS = {"connection": "redis://redis.invalid"}


async def echo(job, token):
    return job.data


async def idle():
    """Until a worker has nothing left to do but wait."""
    for _ in range(100):
        await asyncio.sleep(0)


def start(processor=echo, name="q", **opts):
    worker, results = Worker(name, processor, {**OPTS, **opts}), asyncio.Queue()
    worker.on("completed", lambda job, result: results.put_nowait(result))
    return worker, lambda: asyncio.wait_for(results.get(), 2)


async def test_work_gives_back_real_jobs(strict_queue):
    await strict_queue.add("job", "low", {"priority": 2})
    await strict_queue.add("job", "high", {"priority": 1})
    worked = await strict_queue.work(echo)
    assert [job.returnvalue for job in worked.completed] == ["high", "low"]
    assert await worked.completed[0].getState() == "completed"


async def test_backoff_moves_the_clock_by_what_it_waits(strict_queue):
    opts = {"attempts": 5, "backoff": {"type": "exponential", "delay": 10_000}}
    await strict_queue.add("job", {}, opts)
    started = time.time()
    worked = await strict_queue.work(
        AsyncMock(side_effect=OSError), skip_delays=True, raise_errors=False
    )
    assert (len(worked.retried), worked.failed[0].attemptsMade) == (4, 5)
    assert 150 <= time.time() - started < 160


async def test_skip_delays_waits_out_a_rate_limit(strict_queue):
    await strict_queue.addBulk([{"name": "job", "data": n} for n in range(3)])
    limited = {"worker_opts": {"limiter": {"max": 1, "duration": 60_000}}}
    assert len((await strict_queue.work(echo, **limited)).completed) == 1
    assert len((await strict_queue.work(echo, skip_delays=True, **limited)).completed) == 2


async def test_retention_by_age(strict_broker, strict_queue):
    for name in ("old", "new"):
        await strict_queue.add("job", {}, {"jobId": name, "removeOnComplete": {"age": 60}})
        await strict_queue.work(echo)
        strict_broker.advance(61)
    assert [job.id for job in await strict_queue.getCompleted()] == ["new"]


async def test_a_job_that_adds_itself_hits_the_default_limit(strict_queue):
    async def again(job, token):
        await strict_queue.add("job", {})

    await strict_queue.add("job", {})
    with pytest.raises(AssertionError, match="not empty after 1010 deliveries"):
        await strict_queue.work(again)


async def test_the_workers_own_error_is_always_raised(strict_queue):
    await strict_queue.add("job", {}, {"attempts": 2, "backoff": {"type": "custom"}})
    with pytest.raises(Exception, match="Unknown backoff strategy custom"):
        await strict_queue.work(AsyncMock(side_effect=OSError), raise_errors=False)


async def test_complete_keeps_the_result_and_the_order_of_the_rest(strict_queue):
    for name, priority in (("a", 0), ("b", 5), ("c", 0)):
        await strict_queue.add("job", name, {"jobId": name, "priority": priority})
    await strict_queue.complete("b", {"ok": True})
    assert (await bullmq.Job.fromId(strict_queue, "b")).returnvalue == {"ok": True}
    assert [job.id for job in (await strict_queue.work(echo)).completed] == ["a", "c"]


async def test_finishing_on_a_paused_queue_says_so(strict_queue):
    await strict_queue.add("job", {})
    await strict_queue.pause()
    with pytest.raises(ValueError, match="paused"):
        await strict_queue.fail("1")


async def test_work_must_be_awaited(strict_queue):
    with expect("not-awaited"):
        strict_queue.work(echo)


@pytest.mark.parametrize("by", ["broker", "time-machine"])
async def test_a_jump_during_a_job_does_not_expire_its_lock(strict_broker, strict_queue, by):
    with time_machine.travel(time.time()) as traveller:

        async def slow(job, token):
            (strict_broker.advance if by == "broker" else traveller.shift)(3600)

        await strict_queue.add("job", {})
        assert len((await strict_queue.work(slow)).completed) == 1


async def test_a_blocked_worker_wakes_for_an_add_and_for_the_clock(strict_broker):
    worker, result = start()
    await idle()
    queue = Queue("q", OPTS)
    await queue.add("job", "now")
    await queue.add("job", "later", {"delay": 3_600_000})
    assert await result() == "now"
    await idle()
    strict_broker.advance(hours=1)
    assert await result() == "later"
    await worker.close()


async def test_a_rate_limited_worker_wakes_for_the_clock(strict_broker):
    await Queue("q", OPTS).addBulk([{"name": "job", "data": n} for n in (1, 2)])
    worker, result = start(limiter={"max": 1, "duration": 3000})
    assert await result() == 1
    await idle()
    strict_broker.advance(3.1)
    assert await result() == 2
    await worker.close()


async def test_closing_an_idle_worker_does_not_sit_out_its_read(strict_broker):
    worker, _ = start(drainDelay=3600)
    await idle()
    await asyncio.wait_for(worker.close(), 30)
    assert worker.closing


async def test_the_applications_worker_redelivers_a_stalled_job(strict_broker):
    processor = AsyncMock(return_value="done")
    worker, result = start(lambda job, token: processor())
    strict_broker.queue("q").stall_next_job()
    await Queue("q", OPTS).add("job", {})
    assert await result() == "done"
    assert processor.await_count == 2
    await worker.close()


async def test_a_flow_runs_children_first(strict_broker):
    child = {"name": "child", "queueName": "q", "data": "child"}
    await FlowProducer().add(
        {"name": "parent", "queueName": "q", "data": "parent", "children": [child]}
    )
    queue = strict_broker.queue("q")
    assert [job.name for job in queue.enqueued] == ["parent", "child"]
    assert [job.data for job in (await queue.work(echo)).completed] == ["child", "parent"]


@pytest.mark.skipif(not hasattr(bullmq, "QueueEvents"), reason="not in this bullmq")
async def test_queue_events(strict_broker):
    events, added = bullmq.QueueEvents("q", OPTS), asyncio.Queue()
    events.on("added", lambda fields, _: added.put_nowait(fields["jobId"]))
    await idle()
    await Queue("q", OPTS).add("job", {}, {"jobId": "a"})
    assert await asyncio.wait_for(added.get(), 2) == "a"
    await events.close()


@pytest.mark.skipif(not hasattr(Queue, "upsertJobScheduler"), reason="not in this bullmq")
async def test_a_scheduler_fires_as_the_clock_moves(strict_broker):
    await Queue("q", OPTS).upsertJobScheduler("hourly", {"every": 3_600_000})
    runs = []
    for minutes in (0, 30, 31, 60):
        strict_broker.advance(minutes=minutes)
        runs.append(len((await strict_broker.queue("q").work(echo)).completed))
    assert runs == [1, 0, 1, 1]


async def test_a_queue_is_found_whatever_its_prefix_and_url():
    own = Queue("q", {"prefix": "app", "connection": "redis://redis.invalid/5"})
    with Broker() as broker:
        await broker.queue("q").add("job", {})
        assert (await own.getJobCounts("waiting"))["waiting"] == 1
        StrictQueue("q")
        with pytest.raises(ValueError, match="several queues are named 'q'"):
            broker.queue("q").work(echo)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Queue("q", {"backend": "postgres"}),
        lambda: Worker("q", None, {"backend": "postgres"}),
        lambda: FlowProducer({"backend": "postgres"}),
    ],
)
async def test_the_postgres_backend_is_refused(strict_broker, build):
    with pytest.raises(ValueError, match="cannot redirect BullMQ's PostgreSQL backend"):
        build()


@pytest.mark.parametrize("turns", [0, 1, 3, 10, 100])
async def test_a_worker_left_running_reaches_no_server(turns):
    async def stubborn(job, token):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            await queue.add("cleanup", {})

    with Listener() as listener:
        opts = {"connection": listener.url}
        queue = Queue("q", opts)
        with Broker():
            await queue.add("job", {})
            Worker("q", stubborn, {**opts, "concurrency": 2, "stalledInterval": 1})
            for _ in range(turns):
                await asyncio.sleep(0)
        async with asyncio.timeout(10):
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others)
        await asyncio.sleep(0.05)  # in case a timer starts one again
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert listener.connections() == 0


def test_a_worker_in_another_thread(strict_broker):
    results = []

    async def consume():
        worker, result = start()
        results.extend([await result(), await result()])
        await worker.close()

    thread = threading.Thread(target=lambda: asyncio.run(consume()))
    thread.start()
    queue = Queue("q", OPTS)
    asyncio.run(queue.add("job", 1))
    asyncio.run(queue.add("job", 2))
    thread.join()
    assert results == [1, 2]


def test_bullmq_imported_inside_the_block_is_covered():
    code = """
import asyncio, strictmocks
with strictmocks.Broker():
    import bullmq
    queue = bullmq.Queue("q", {"connection": "redis://redis.invalid"})
    with strictmocks.expect("colon-id"):
        asyncio.run(queue.add("j", {}, {"jobId": "a:b"}))
print(hasattr(bullmq.Queue.add, "__wrapped__"))
"""
    assert subprocess.check_output([sys.executable, "-W", "error", "-c", code]) == b"False\n"


async def supervise(opts, started):
    """Lifespan code: it restarts its worker, and enqueues on its way out."""
    queue = Queue("q", opts)
    try:
        while True:
            await Worker("q", started, {**opts, "autorun": False}).run()
    finally:
        await queue.add("goodbye", {})


@pytest.mark.parametrize("turns", [0, 50])
async def test_the_task_that_runs_a_worker_reaches_no_server(turns):
    with Listener() as listener:
        with Broker():
            task = asyncio.create_task(supervise({"connection": listener.url}, echo))
            for _ in range(turns):
                await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="has ended"):
            await asyncio.wait_for(task, 2)
        assert listener.connections() == 0


async def test_a_processors_thread_reaches_no_server():
    entered, released, outcome = threading.Event(), threading.Event(), Future()

    def blocking():
        entered.set()
        released.wait(5)
        try:
            outcome.set_result(redis.Redis.from_url(listener.url, socket_timeout=0.1).set("k", 1))
        except Exception as error:
            outcome.set_result(str(error))

    with Listener() as listener:
        with Broker():
            await Queue("q", OPTS).add("job", {})
            Worker("q", lambda job, token: asyncio.to_thread(blocking), OPTS)
            await asyncio.to_thread(entered.wait, 5)
        await asyncio.sleep(0.02)
        gc.collect()
        released.set()
        assert "has ended" in outcome.result(5)
        assert listener.connections() == 0


async def test_a_closed_worker_leaves_no_patch_behind():
    gc.collect()
    with Broker():
        worker, _ = start()
        await idle()
        await worker.close()
    assert not hasattr(Queue.add, "__wrapped__")


async def test_a_queue_built_before_the_broker_meets_the_constructors_rules():
    queue = Queue("app:mail", OPTS)
    with Broker(), expect("queue-name"):
        await queue.add("job", {})


async def test_a_bulk_that_was_bound_before_the_broker_is_refused():
    add_bulk = Queue("q", OPTS).addBulk
    with Broker(), pytest.raises(ValueError, match="bound before the Broker"):
        await add_bulk([{"name": "job", "data": {}}])


async def test_misspelt_flow_and_worker_options(strict_broker):
    node = {"name": "job", "queueName": "q", "data": {}}
    with expect("unknown-option"):
        FlowProducer({}, {"prefx": "app"})
    with expect("unknown-option"):
        await FlowProducer().add(node, {"queueOptions": {}})
    with expect("unknown-option"):
        Worker("q", None, {"limiter": {"max": 1, "durations": 5}})


async def test_a_flow_is_retryable(strict_broker):
    node = {"name": "job", "queueName": "q", "data": {}}
    queue = strict_broker.queue("q")
    await assert_retryable(lambda: FlowProducer().add({**node, "children": [node]}), queue)
    queue.assert_enqueued(times=6)


async def test_patch_inside_a_broker_still_gives_an_async_mock(strict_broker):
    with patch("bullmq.Queue.add") as add:
        assert isinstance(add, AsyncMock)


async def test_idle_waits_for_what_is_ready_and_no_more(strict_broker):
    async def slow(job, token):
        await asyncio.sleep(0.01)

    worker, _ = start(slow)
    queue = Queue("q", OPTS)
    for opts in ({}, {"priority": 1}, {"delay": 60_000}):
        await queue.add("job", {}, opts)
    await strict_broker.idle()
    assert await queue.getCompletedCount() == 2
    with pytest.raises(ValueError, match="own worker is taking the jobs of 'q'"):
        await strict_broker.queue("q").work(echo)
    await queue.pause()
    strict_broker.advance(61)
    await strict_broker.idle()
    await queue.resume()
    await strict_broker.idle()
    assert await queue.getCompletedCount() == 3
    await worker.close()


async def test_idle_says_why_it_gave_up(strict_broker):
    with pytest.raises(ValueError, match="no worker of the application is running"):
        await strict_broker.idle(0.01)
    worker, _ = start(lambda job, token: asyncio.Event().wait())
    await Queue("q", OPTS).add("job", {})
    with pytest.raises(AssertionError, match=r"After 0.01 s, there were still jobs in \['q'\]"):
        await strict_broker.idle(0.01)
    await worker.close(force=True)


async def test_a_failing_test_shows_its_workers_errors():
    async def processor(job, token):
        return {"known": 1}[job.data]

    with pytest.raises(AssertionError) as failure, TestScope(), Broker() as broker:
        worker, _ = start(processor)
        await Queue("q", OPTS).addBulk([{"name": "job", "data": key} for key in ("known", "typo")])
        await broker.idle()
        await worker.close()
        raise AssertionError
    (note,) = failure.value.__notes__
    assert note.startswith("Errors in the application's workers (1):\n  'job' id='2' in 'q':")
    assert note.endswith("KeyError: 'typo'")
