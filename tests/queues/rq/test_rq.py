import asyncio
import threading
from datetime import UTC, datetime, timedelta
from unittest.mock import MagicMock, patch

import fakeredis
import pytest
import redis
import rq
from hypothesis import given
from hypothesis import strategies as st
from rq.decorators import job
from rq.exceptions import DuplicateJobError
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty

from strictmocks import (
    Broker,
    ContractViolated,
    StrictRQQueue,
    UsageError,
    assert_retryable,
    expect,
    scope,
)
from strictmocks.queues.rq.rules import check_job_id
from support import producers
from support.listener import Listener
from support.producers import URL, task


@pytest.fixture(autouse=True)
def _forget_runs():
    producers.ran.clear()


def careless(queue, *args, **kwargs):
    try:
        queue.enqueue(*args, **kwargs)
    except Exception:
        return


def test_rqs_own_errors_keep_their_type_and_text(strict_rq):
    assert isinstance(strict_rq, rq.Queue)
    with pytest.raises(ValueError, match="^Job ID must only contain letters"):
        strict_rq.enqueue(task, job_id="a:1")
    with pytest.raises(TypeError, match="^Job ID must be a string"):
        strict_rq.enqueue(task, job_id=1)
    with pytest.raises(ValueError, match="^0 timeout is not allowed"):
        strict_rq.enqueue(task, job_timeout=0)
    assert strict_rq.enqueue(task, job_id="123").id == "123"


def test_a_swallowed_colon_fails_the_scope(strict_rq):
    with pytest.raises(ContractViolated, match="Job ID must only contain"), scope():
        careless(strict_rq, task, job_id="a:1")


def test_a_function_that_no_worker_could_import(strict_rq):
    with pytest.raises(ContractViolated, match="Invalid attribute name"), scope():
        careless(strict_rq, lambda: None)
    strict_rq.enqueue("another_codebase.send")
    strict_rq.assert_enqueued(times=1)


@given(st.none() | st.integers() | st.text("a1:_- é\n", max_size=4))
def test_the_rule_function_agrees_with_rq(job_id):
    try:
        StrictRQQueue().enqueue(task, job_id=job_id)
        message = None
    except (TypeError, ValueError) as error:
        message = str(error)
    assert next((breach.message for breach in check_job_id(job_id)), None) == message


@pytest.mark.parametrize("name", [task, "task", "support.producers.task"])
def test_a_job_is_named_by_its_function_or_its_path(strict_rq, name):
    strict_rq.enqueue(task, 7, more=1, job_timeout=5)
    assert strict_rq.assert_enqueued(name, (7,), job_timeout=5).get_status() == "queued"
    strict_rq.assert_enqueued(name, {"more": 1}, args=(7,))
    strict_rq.assert_not_enqueued(name, (8,))
    strict_rq.assert_not_enqueued("ask")


def test_every_way_of_enqueueing_is_recorded_once(strict_rq):
    soon = datetime.now(UTC) + timedelta(seconds=1)
    first = strict_rq.enqueue_call(task, (1,))
    strict_rq.enqueue_at(soon, task, 2)
    strict_rq.enqueue_job(strict_rq.create_job(task, (3,)))
    strict_rq.schedule_job(strict_rq.create_job(task, (4,)), soon)
    strict_rq.enqueue_many(
        [rq.Queue.prepare_data(task, (5,), depends_on=first), rq.Queue.prepare_data(task, (6,))]
    )
    with patch("support.producers.task", job(strict_rq, connection=None)(task)) as decorated:
        decorated.delay(7)
    assert [record.args for record in strict_rq.enqueued] == [(n,) for n in range(1, 8)]
    strict_rq.work(skip_delays=True)
    assert sorted(producers.ran) == list(range(1, 8))


def test_a_pipeline_counts_only_once_it_is_executed(strict_rq):
    with strict_rq.connection.pipeline() as pipeline:
        strict_rq.enqueue(task, 1, pipeline=pipeline)
        pipeline.reset()
        strict_rq.enqueue(task, 2, pipeline=pipeline)
        strict_rq.assert_not_enqueued()
        pipeline.execute()
    assert [record.opts["args"] for record in strict_rq.enqueued] == [(2,)]


def test_a_reused_id_overwrites_only_an_unfinished_job(strict_rq):
    strict_rq.enqueue(task, 1, job_id="same")
    with pytest.raises(ContractViolated, match="The queued job 'same'.*overwritten"), scope():
        strict_rq.enqueue(task, 2, job_id="same")
    strict_rq.work()
    assert producers.ran == [2, 2]
    assert_retryable(lambda: strict_rq.enqueue(task, 3, job_id="same"), strict_rq)


def test_unique_is_dedupe_until_the_holder_has_failed(strict_rq):
    strict_rq.enqueue(task, job_id="same", unique=True)
    with scope():
        careless(strict_rq, task, job_id="same", unique=True)
    assert len(strict_rq.dropped) == 1
    strict_rq.fail("same")
    with expect("retained-id"), pytest.raises(DuplicateJobError):
        strict_rq.enqueue(task, job_id="same", unique=True)


def test_a_stalled_job_without_retries_fails(strict_rq):
    strict_rq.enqueue(task)
    strict_rq.stall_next_job()
    assert len(strict_rq.work().failed) == 1


def test_complete_keeps_the_result(strict_rq):
    assert strict_rq.complete(strict_rq.enqueue(task).id, "kept").return_value() == "kept"


def test_a_synchronous_queue_runs_the_job_at_once():
    StrictRQQueue(connection=MagicMock(), is_async=False).enqueue(task, 1)
    assert producers.ran == [1]
    StrictRQQueue("default").assert_enqueued(task)


def test_a_broker_runs_the_forking_worker_in_process(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *args: None)
    with Listener() as listener:
        queue = rq.Queue(connection=redis.Redis.from_url(listener.url))
        with Broker():
            queue.enqueue(task, 1)
            rq.Worker([queue]).work(burst=True)
        assert (producers.ran, listener.connections()) == ([1], 0)


def test_a_view_uses_the_applications_serializer(strict_broker):
    rq.Queue("json", redis.Redis.from_url(URL), serializer=JSONSerializer).enqueue(task, 4)
    assert strict_broker.queue("json").work().completed[0].return_value() == 8


def test_a_real_clients_pipeline_is_refused(strict_rq):
    with Listener() as listener, redis.Redis.from_url(listener.url).pipeline() as pipeline:
        with pytest.raises(ValueError, match="pipeline or job of a real client"):
            strict_rq.enqueue(task, pipeline=pipeline)
        assert pipeline.command_stack == []


def test_a_pipeline_can_overwrite_its_own_job(strict_rq):
    with expect("overwritten-job"), strict_rq.connection.pipeline() as pipeline:
        for n in (1, 2):
            strict_rq.enqueue(task, n, job_id="same", pipeline=pipeline)
        pipeline.execute()


def test_each_run_of_a_repeating_job_is_completed(strict_rq):
    strict_rq.enqueue(task, repeat=rq.Repeat(times=2))
    assert len(strict_rq.work().completed) == 3


def test_a_method_is_named_by_its_class_too(strict_rq):
    strict_rq.enqueue(producers.RQ().transient)
    strict_rq.assert_enqueued(producers.RQ.transient)


def test_dependent_jobs_are_retryable(strict_rq):
    assert_retryable(lambda: strict_rq.enqueue(task, depends_on=strict_rq.enqueue(task)), strict_rq)
    strict_rq.assert_enqueued(times=6)


async def test_idle_waits_for_a_worker_in_a_thread(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *args: None)
    with Broker() as broker:
        queue = rq.Queue(connection=redis.Redis.from_url(URL))
        queue.enqueue(task, 1)
        worker = rq.SimpleWorker([queue])
        worker.death_penalty_class = TimerDeathPenalty
        thread = threading.Thread(target=worker.work, kwargs={"max_jobs": 2})
        thread.start()
        await broker.idle()
        assert producers.ran == [1]
        queue.enqueue(task, 2)
        thread.join()


def follow_up(job_id=None):
    current = rq.get_current_job()
    careless(rq.Queue(current.origin, connection=current.connection), task, 7, job_id=job_id)


def test_a_job_that_enqueues_on_its_own_connection_is_seen(strict_rq):
    strict_rq.enqueue(follow_up)
    strict_rq.work()
    strict_rq.assert_enqueued(task, (7,), times=1)
    strict_rq.enqueue(follow_up, "a:b")
    with expect("swallowed-error"):
        strict_rq.work()
    assert not hasattr(rq.Queue.enqueue, "__wrapped__")


def enqueue_elsewhere():
    queue = rq.Queue(connection=fakeredis.FakeRedis())
    queue.enqueue(task)
    return queue.count


def test_a_job_that_enqueues_on_another_connection_is_left_alone(strict_rq):
    strict_rq.enqueue(enqueue_elsewhere)
    assert strict_rq.work().completed[0].return_value() == 1
    strict_rq.assert_not_enqueued(task)


def test_rqs_option_objects_match_by_value(strict_rq):
    strict_rq.enqueue(task, retry=rq.Retry(3), on_success=rq.Callback(print))
    strict_rq.assert_enqueued(retry=rq.Retry(3), on_success=rq.Callback(print))
    strict_rq.assert_not_enqueued(retry=rq.Retry(2))
    strict_rq.assert_not_enqueued(on_success=rq.Callback(follow_up))


@pytest.mark.parametrize("event", ["on_success", "on_failure", "on_stopped"])
def test_a_callback_that_no_worker_could_import(strict_rq, event):
    with pytest.raises(ValueError, match="Invalid attribute name"):
        strict_rq.enqueue(task, **{event: rq.Callback(lambda *args: None)})
    strict_rq.assert_not_enqueued()


async def test_an_async_job_runs_in_an_async_test(strict_rq):
    strict_rq.enqueue(asyncio.sleep, 0, "slept")
    assert strict_rq.work().completed[0].return_value() == "slept"
    await asyncio.sleep(0)


def test_a_job_that_has_expired_says_so(strict_rq):
    strict_rq.enqueue(task, result_ttl=0)
    strict_rq.work()
    with pytest.raises(UsageError, match="RQ no longer has the job"):
        strict_rq.enqueued[0].get_status()
