"""What holds for BullMQ, RQ and arq alike. The conformance run repeats it on a real Redis."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import ANY, patch

import pytest
import redis

from strictmocks import Broker, ContractViolated, assert_retryable, expect, faults, scope
from support import producers
from support.producers import INSTALLED, call


@pytest.fixture(params=INSTALLED)
def lib(request):
    producers.ran.clear()
    producers.failures.clear()
    return INSTALLED[request.param]


@pytest.fixture
def queue(lib):
    return lib.strict()


async def test_enqueued_lists_each_add_in_order(lib, queue):
    await call(lib.add(queue, id="first", n=1))
    await call(lib.add(queue, n=2))
    assert [job.data for job in queue.enqueued] == [{"n": 1}, {"n": 2}]
    assert queue.enqueued[0].id == "first"
    assert queue.enqueued[1].id not in (None, "first")
    assert queue.dropped == []


async def test_the_data_is_kept_as_it_was_at_the_add(lib, queue):
    tags = ["a"]
    await call(lib.add(queue, tags=tags))
    tags.append("b")
    assert queue.enqueued[0].data == {"tags": ["a"]}


async def test_assert_enqueued_matches_in_part(lib, queue):
    await call(lib.add(queue, id="one", n=1, user={"id": 7, "name": "x"}))
    job = queue.assert_enqueued("task", {"user": {"id": 7}, "n": ANY}, **{lib.id_option: "one"})
    assert job is queue.enqueued[0]
    queue.assert_enqueued(times=1)
    queue.assert_not_enqueued("task", {"user": {"id": 8}})
    queue.assert_not_enqueued("other")


async def test_a_failed_match_shows_the_near_misses(lib, queue):
    await call(lib.add(queue, n=1, user=1))
    await call(lib.add(queue, n=2, user=1))
    with pytest.raises(AssertionError) as failure:
        queue.assert_enqueued("task", {"n": 2, "user": 9})
    lines = str(failure.value).splitlines()
    assert lines[0] == "Expected at least 1 'task' job with data {'n': 2, 'user': 9}, and found 0."
    assert lines[3] == "    data['user'] is 1, not 9"
    assert lines[5] == "    data['n'] is 1, not 2"


async def test_counts_and_absence_are_checked(lib, queue):
    with pytest.raises(AssertionError, match="Nothing was enqueued"):
        queue.assert_enqueued()
    await call(lib.add(queue))
    await call(lib.add(queue))
    with pytest.raises(AssertionError, match="Expected exactly 1 'task' job, and found 2"):
        queue.assert_enqueued("task", times=1)
    with pytest.raises(AssertionError, match=r"(?s)Expected no job, and found 2.*producers.py"):
        queue.assert_not_enqueued()


async def test_a_misspelt_option_cannot_make_absence_pass(lib, queue):
    with pytest.raises(ValueError, match=f"Did you mean '{lib.id_option}'"):
        queue.assert_not_enqueued("task", JobID="x")


async def test_calls_are_recorded_as_on_a_mock(lib, queue):
    spy = getattr(queue, lib.method)
    spy.assert_not_called()
    result = await call(lib.add(queue, n=1))
    spy.assert_called_once()
    assert spy.return_value is result
    assert [name for name, _, _ in queue.mock_calls] == [lib.method]


async def test_a_canned_result_still_stores_the_job(lib, queue):
    getattr(queue, lib.method).return_value = "canned"
    assert await call(lib.add(queue)) == "canned"
    queue.assert_enqueued(times=1)


async def test_an_injected_error_is_recorded_and_no_violation(lib, queue):
    getattr(queue, lib.method).side_effect = redis.ConnectionError
    with scope():
        await swallow(lambda: lib.add(queue))
    getattr(queue, lib.method).assert_called_once()
    queue.assert_not_enqueued()


async def swallow(action):
    try:
        await call(action())
    except Exception:
        return


async def test_a_swallowed_library_error_fails_the_scope(lib, queue):
    with pytest.raises(ContractViolated, match=r"\[swallowed-error\]"), scope():
        await swallow(lambda: lib.add(queue, unsendable=lambda: None))
    queue.assert_not_enqueued()


async def test_work_runs_what_is_ready(lib, queue):
    for n, delay in ((1, 0), (2, 3600), (3, 0)):
        await call(lib.add(queue, n=n, delay=delay, id=f"job-{n}"))
    worked = await call(lib.work(queue))
    assert producers.ran == [1, 3]
    assert (len(worked.completed), worked.failed, worked.retried) == (2, [], [])


async def test_work_raises_the_processors_error(lib, queue):
    producers.failures.append(error := KeyError("boom"))
    await call(lib.add(queue))
    with pytest.raises(KeyError) as raised:
        await call(lib.work(queue))
    assert raised.value is error


async def test_work_can_collect_errors(lib, queue):
    producers.failures.append(error := KeyError("boom"))
    await call(lib.add(queue, id="a"))
    await call(lib.add(queue, id="b"))
    worked = await call(lib.work(queue, raise_errors=False))
    assert (len(worked.failed), len(worked.completed), worked.errors) == (1, 1, [error])


async def test_skip_delays_goes_through_delays_and_retries(lib, queue):
    producers.failures.extend([lib.transient(), lib.transient()])
    await call(lib.add(queue, n=1, delay=3600, retries=2))
    worked = await call(lib.work(queue, skip_delays=True, raise_errors=False))
    assert producers.ran == [1, 1, 1]
    assert (len(worked.retried), len(worked.completed), worked.failed) == (2, 1, [])


async def test_work_stops_at_its_limit(lib, queue):
    for _ in range(3):
        await call(lib.add(queue))
    with pytest.raises(AssertionError, match="not empty after 1 deliveries"):
        await call(lib.work(queue, limit=1))


async def test_complete_and_fail_finish_one_job(lib, queue):
    for id, delay in (("a", 0), ("b", 0), ("c", 3600)):
        await call(lib.add(queue, id=id, n=ord(id), delay=delay, retries=3))
    await call(queue.fail("b"))
    await call(queue.complete("c"))
    await call(lib.work(queue))
    assert producers.ran == [ord("a")]
    for gone in ("b", "c", "never-added"):
        with pytest.raises(ValueError, match=f"cannot finish the job '{gone}'"):
            await call(queue.complete(gone))


async def test_a_failed_add_stores_nothing(lib, queue):
    queue.fail_next_add()
    with pytest.raises(redis.ConnectionError):
        await call(lib.add(queue, n=1))
    await call(lib.add(queue, n=2))
    await call(lib.work(queue))
    assert producers.ran == [2]


async def test_a_lost_reply_stores_the_job(lib, queue):
    queue.lose_next_reply(TimeoutError())
    with pytest.raises(TimeoutError):
        await call(lib.add(queue, n=1))
    await call(lib.work(queue))
    assert producers.ran == [1]


async def test_a_stalled_job_is_delivered_again(lib, queue):
    await call(lib.add(queue, n=1, retries=1))
    queue.stall_next_job()
    worked = await call(lib.work(queue, skip_delays=True))
    assert producers.ran == [1, 1]
    assert (len(worked.retried), len(worked.completed)) == (1, 1)


async def test_faults_fails_each_add_before_and_after(lib, queue):
    stored = {}
    for fault in faults():
        with fault:
            await swallow(lambda: lib.add(queue, id="same"))
        stored[str(fault).split()[1]] = len(queue.enqueued)
    assert stored == {"crash": 1, "before": 0, "after": 1}


async def test_fresh_ids_are_retryable(lib, queue):
    await call(assert_retryable(lambda: lib.add(queue), queue))
    queue.assert_enqueued(times=3)


async def test_a_call_that_enqueues_nothing_is_not_retryable(lib, queue):
    with pytest.raises(AssertionError, match="The first call enqueued nothing"):
        await call(assert_retryable(lambda: None, queue))
    once = iter([lambda: lib.add(queue), lambda: None])
    with pytest.raises(AssertionError, match="After the job failed.*`between`"):
        await call(assert_retryable(lambda: next(once)(), queue))


async def test_a_reused_id_never_goes_unnoticed(lib, queue):
    await call(lib.add(queue, id="same", n=1))
    if lib.method == "enqueue":
        with expect("overwritten-job"):
            await call(lib.add(queue, id="same", n=2))
    else:
        await call(queue.fail("same"))
        with expect("retained-id"):
            await call(lib.add(queue, id="same", n=1))


def test_threads_and_loops_share_a_named_queue(lib):
    def produce(n):
        asyncio.run(call(lib.add(lib.strict("shared"), n=n)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(produce, range(40)))
    asyncio.run(call(lib.work(lib.strict("shared"))))
    assert sorted(producers.ran) == list(range(40))


async def test_a_broker_covers_a_queue_built_before_it(lib):
    own = lib.plain("mail")
    with Broker() as broker:
        await call(lib.add(own, n=1))
        mail = broker.queue("mail")
        getattr(mail, lib.method).assert_called_once()
        await call(lib.work(mail))
    mail.assert_enqueued("task", {"n": 1}, times=1)
    assert producers.ran == [1]


async def test_a_broker_enforces_the_rules(lib):
    with pytest.raises(ContractViolated, match="swallowed-error"), Broker():
        await swallow(lambda: lib.add(lib.plain("mail"), unsendable=lambda: None))


async def test_a_typo_cannot_make_absence_pass(lib, strict_broker):
    early = strict_broker.queue("notifactions")
    await call(lib.add(lib.plain("notifications")))
    with pytest.raises(ValueError, match="Did you mean 'notifications'"):
        early.assert_not_enqueued()
    strict_broker.queue("unrelated").assert_not_enqueued()


async def test_a_similar_queue_that_exists_is_no_typo(lib):
    unused = lib.plain("mail-eu")
    with Broker() as broker:
        await call(lib.add(lib.plain("mail-us")))
        broker.queue("mail-eu").assert_not_enqueued()
        await call(lib.add(unused))
        broker.queue("mail-eu").assert_enqueued(times=1)


async def test_advance_makes_a_delayed_job_ready(lib, strict_broker):
    queue = lib.strict()
    await call(lib.add(queue, n=1, delay=600))
    strict_broker.advance(minutes=9)
    await call(lib.work(queue))
    assert producers.ran == []
    strict_broker.advance(seconds=61)
    await call(lib.work(queue))
    assert producers.ran == [1]


async def test_assertions_after_a_broker_are_about_its_jobs(lib):
    with Broker():
        queue = lib.strict("mail")
        await call(lib.add(queue))
    queue.assert_enqueued(times=1)


@pytest.mark.parametrize("name", INSTALLED)
def test_one_fake_imports_no_other_library(name):
    fake = {"bullmq": "StrictQueue", "rq": "StrictRQQueue", "arq": "StrictArqRedis"}[name]
    code = (
        f"import sys, strictmocks\nwith strictmocks.Broker(): strictmocks.{fake}()\n"
        "print(*{'bullmq', 'rq', 'arq'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [name]


async def test_an_automatic_id_can_be_matched(lib, queue):
    await call(lib.add(queue))
    queue.assert_enqueued(**{lib.id_option: queue.enqueued[0].id})


async def test_naming_a_queue_as_one_does_a_mock_hides_nothing(lib, queue):
    queue.name = "mail"
    await call(lib.add(queue))
    queue.assert_enqueued(times=1)


async def test_a_fault_that_never_fires_is_a_violation(lib, queue):
    with (
        pytest.raises(ContractViolated, match=r"\[unused-fault\] fail_next_add\(\) never"),
        scope(),
    ):
        queue.fail_next_add()
    await call(lib.add(queue))


async def test_an_error_may_be_given_as_a_class(lib, queue):
    queue.fail_next_add(KeyError)
    with pytest.raises(KeyError):
        await call(lib.add(queue))
    await call(lib.add(queue, id="a"))
    await call(queue.fail("a", KeyError))
    with pytest.raises(ValueError, match="give the job's id"):
        await call(queue.complete(queue.enqueued[0]))


async def test_a_mocked_clock_stops_skip_delays(lib, queue):
    with patch("time.time", return_value=time.time()):
        await call(lib.add(queue, delay=60))
        with pytest.raises(ValueError, match="the clock cannot move"):
            await call(lib.work(queue, skip_delays=True))


async def test_a_sibling_name_is_no_typo(lib, strict_broker):
    await call(lib.add(lib.plain("email")))
    strict_broker.queue("email-dlq").assert_not_enqueued()


async def test_a_mock_assigned_through_the_broker_reaches_the_application(lib, strict_broker):
    own = lib.plain("mail")
    mail = strict_broker.queue("mail")
    with patch.object(mail, lib.method, side_effect=KeyError), pytest.raises(KeyError):
        await call(lib.add(own))
    await call(lib.add(own))
    strict_broker.queue("mail").assert_enqueued(times=1)


async def test_a_queue_that_is_built_by_the_call_is_retryable(lib, strict_broker):
    lib.strict()  # its library is imported, beside any other
    queue = strict_broker.queue("lazy")
    check = assert_retryable(lambda: lib.add(lib.plain("lazy")), queue)
    assert (check is None) == (lib.method == "enqueue")
    await call(check)
    queue.assert_enqueued(times=3)


async def test_a_method_that_was_bound_before_the_broker_is_covered(lib):
    own = lib.plain("mail")
    early = SimpleNamespace(**{lib.method: getattr(own, lib.method)})
    with Broker() as broker:
        if lib.method == "enqueue_job":
            with pytest.raises(ValueError, match="bound before the Broker"):
                await lib.add(early)
            early = own
        await call(lib.add(early, n=1))
        broker.queue("mail").assert_enqueued("task", {"n": 1}, times=1)


async def test_a_shared_broker_can_be_reset(lib, strict_broker):
    own, mail = lib.plain("mail"), strict_broker.queue("mail")
    for n in (1, 2):
        strict_broker.reset()
        await call(lib.add(own, id="same", n=n))
        getattr(mail, lib.method).assert_called_once()
        mail.assert_enqueued(times=1)


async def test_a_failed_match_points_to_another_queue(lib, strict_broker):
    await call(lib.add(lib.plain("mail")))
    with pytest.raises(AssertionError, match=r"in another queue:\n  <.*> in '(bull:)?mail'"):
        strict_broker.queue("push").assert_enqueued("task")


async def test_a_reset_reaches_the_methods_that_a_test_still_holds(lib, strict_broker):
    unnamed, held = lib.strict(), getattr(strict_broker.queue("mail"), lib.method)
    await call(lib.add(unnamed))
    held.side_effect = OSError
    strict_broker.reset()
    getattr(unnamed, lib.method).assert_not_called()
    await call(lib.add(lib.plain("mail")))
    held.assert_called_once()


def test_a_reset_puts_the_clock_back(strict_broker):
    started = time.time()
    strict_broker.advance(days=1)
    strict_broker.reset()
    assert time.time() - started < 3600
