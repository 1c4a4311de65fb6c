import asyncio
import uuid
from datetime import datetime, timedelta

import bullmq
import pytest
from packaging.version import Version

from strictmocks import (
    ContractError,
    ContractViolated,
    StrictQueue,
    assert_retryable,
    expect,
    scope,
)
from strictmocks.queues.bullmq.options import python_job_options

has_deduplication = pytest.mark.skipif(
    "deduplication" not in python_job_options(), reason="added in bullmq 2.18"
)
has_schedulers = pytest.mark.skipif(
    not hasattr(bullmq.Queue, "upsertJobScheduler"), reason="added in bullmq 2.26"
)


async def done(job, token):
    return "done"


@pytest.mark.parametrize(
    ("opts", "rule", "message"),
    [
        ({"jobId": "a:b"}, "colon-id", "Custom Id cannot contain :"),
        ({"jobId": "NaN"}, "integer-id", "Custom Id cannot be integers"),
        ({"jobId": "-1.5"}, "integer-id", "Unknown code -1.5 error for undefined. addJob"),
        ({"jobId": "0"}, "integer-id", "JobId cannot be '0' or start with '0:'"),
        ({"jobId": 7}, "id-type", "The job id must be a string, not int"),
        ({"jobId": uuid.UUID(int=1)}, "id-type", "The job id must be a string, not UUID"),
        ({"jobId": "meta"}, "reserved-id", "The job id 'meta' collides with BullMQ's own keys"),
        ({"jobId": "repeat:s:1"}, "reserved-id", "The job id 'repeat:s:1' collides"),
        ({"priority": 1.5}, "node-option", "Priority should not be float"),
        ({"delay": timedelta(seconds=1)}, "bad-option", "delay must be a number of milliseconds"),
        ({"backoff": 1.5}, "bad-option", "backoff must be an int of milliseconds"),
        ({"backoff": {"delay": 5}}, "bad-option", "backoff must be"),
        ({"backoff": {"type": "exponental"}}, "bad-option", "Unknown backoff strategy exponental."),
        ({"timestamp": 1.5}, "bad-option", "timestamp must be a whole number"),
        ({"keepLogs": "5"}, "bad-option", "keepLogs must be an int"),
        ({"stackTraceLimit": 1.5}, "bad-option", "stackTraceLimit must be an int"),
        ({"removeOnFail": {"age": "1"}}, "bad-option", "removeOnFail must be a bool"),
        ({"parent": {"id": "p"}}, "bad-option", "parent must be {'id'"),
        ({"jobID": "a"}, "unknown-option", "Unknown option 'jobID'. Did you mean 'jobId'?"),
        (
            {"removeOnFail": {"cout": 1}},
            "unknown-option",
            "Unknown option 'cout'. Did you mean 'count'?",
        ),
    ],
)
async def test_a_refusal_names_its_rule(strict_queue, opts, rule, message):
    with pytest.raises(ContractError) as refusal:
        await strict_queue.add("job", {}, opts)
    assert refusal.value.rule == rule
    assert str(refusal.value).startswith(message)
    assert await strict_queue.client.keys() == []


async def test_the_note_gives_the_line_the_value_who_refuses_the_fix_and_the_opt_out(strict_queue):
    with pytest.raises(ContractError) as refusal:
        await strict_queue.add("job", {}, {"jobId": "a:b"})
    where, *rest = refusal.value.__notes__[0].splitlines()
    assert where.startswith("[colon-id] at ") and "test_rules.py:" in where
    assert rest == [
        '    await strict_queue.add("job", {}, {"jobId": "a:b"})',
        "The job id is 'a:b'. Node's BullMQ refuses this; the Python client does not check it.",
        'Fix: join its parts with hyphens. In Python, job_id("label", value) does.',
        'To allow it: @pytest.mark.strictmocks(allow=["colon-id"])',
    ]


@pytest.mark.strictmocks(allow=["node-only"])
async def test_node_only_leaves_the_rules_that_protect_python():
    queue = StrictQueue("a:b")
    for job_id in ("a:b", "123"):
        assert (await queue.add("job", {}, {"jobId": job_id})).id == job_id
    for opts, rule in [
        ({"jobId": "x:lock"}, "reserved-id"),
        ({"jobId": "0:x"}, "reserved-id"),
        ({"priority": 1.5}, "bad-option"),
    ]:
        with expect(rule):
            await queue.add("job", {}, opts)


@pytest.mark.parametrize(
    ("args", "rule"),
    [
        (("a:b",), "queue-name"),
        (("",), "queue-name"),
        (("q", {"host": "localhost"}), "unknown-option"),
        (("q", {"defaultJobOptions": {"remove_on_fail": True}}), "unknown-option"),
        (("q", {"defaultJobOptions": {"jobId": "fixed"}}), "bad-option"),
        (("q", {"connection": {"hots": "x"}}), "swallowed-error"),
        (("q", {"connection": "http://x"}), "swallowed-error"),
        (("q", {"backend": "postgres"}), "swallowed-error"),
    ],
)
def test_the_constructor_is_checked(args, rule):
    with expect(rule):
        StrictQueue(*args)


async def test_default_options_are_checked_with_each_add():
    queue = StrictQueue("q", {"defaultJobOptions": {"attempts": "3"}})
    with expect("bad-option"):
        await queue.add("job", {})


async def test_a_custom_backoff_is_legal(strict_queue):
    await strict_queue.add("job", {}, {"backoff": {"type": "custom"}})
    declared = StrictQueue("q", {"settings": {"backoffStrategy": min}})
    await declared.add("job", {}, {"backoff": {"type": "linear"}})
    assert len(strict_queue.enqueued + declared.enqueued) == 2


async def test_deduplication_follows_the_installed_version(strict_queue):
    add = strict_queue.add("job", {}, {"deduplication": {"id": "d"}})
    if Version(bullmq.__version__) >= Version("2.18"):
        assert (await add).id == "1"
    else:
        with expect("unknown-option"):
            await add


@pytest.mark.parametrize("data", [{"at": datetime(2027, 1, 1)}, {1, 2}, b"x", float("nan")])
async def test_the_clients_own_errors_keep_their_type(strict_queue, data):
    with pytest.raises((TypeError, ValueError), match="JSON"):
        await strict_queue.add("job", data)


async def test_a_wrong_argument_reads_as_in_the_real_client(strict_queue):
    with pytest.raises(
        TypeError, match=r"^Queue.add\(\) got an unexpected keyword argument 'jobId'"
    ):
        await strict_queue.add("job", {}, jobId="x")


async def test_the_data_is_what_a_worker_sees(strict_queue):
    await strict_queue.add("job", {1: (2, 3)})
    assert strict_queue.enqueued[0].data == {"1": [2, 3]}


async def test_a_misspelt_bulk_key_is_refused(strict_queue):
    with expect("unknown-option"):
        await strict_queue.addBulk([{"name": "job", "data": {}, "options": {"delay": 5}}])


@pytest.mark.parametrize("method", ["pause", "close", "getJobCounts"])
async def test_any_call_that_is_never_awaited_is_a_violation(strict_queue, method):
    with pytest.raises(ContractViolated, match=rf"\[not-awaited\] {method}\(\) was never"), scope():
        getattr(strict_queue, method)()


async def test_dedupe_is_silent_and_listed(strict_queue):
    await strict_queue.add("job", {"n": 1}, {"jobId": "same"})
    second = await strict_queue.add("job", {"n": 2}, {"jobId": "same"})
    assert (second.id, second.data) == ("same", {"n": 2})
    assert [job.data for job in strict_queue.enqueued] == [{"n": 1}]
    assert strict_queue.dropped[0].reason == "the id 'same' is held by the unfinished job 'job'"
    with pytest.raises(AssertionError, match="Matching, but dropped"):
        strict_queue.assert_enqueued("job", {"n": 2})


async def test_racing_adds_agree_on_which_was_dropped(strict_queue):
    await asyncio.gather(*(strict_queue.add("job", n, {"jobId": "same"}) for n in range(5)))
    assert (len(strict_queue.enqueued), len(strict_queue.dropped)) == (1, 4)


async def test_a_bulk_can_drop_its_own_jobs(strict_queue):
    ids = ["a", None, "a"]
    await strict_queue.addBulk({"name": "job", "data": {}, "opts": {"jobId": id}} for id in ids)
    assert [job.id for job in strict_queue.enqueued] == ["a", "2"]
    assert [job.id for job in strict_queue.dropped] == ["a"]


async def test_a_huge_bulk_is_stored_whole():
    queue = StrictQueue()
    await queue.addBulk([{"name": "job", "data": n} for n in range(1100)])
    assert [job.id for job in queue.enqueued] == [str(n) for n in range(1, 1101)]


@has_deduplication
async def test_the_deduplication_option_drops_until_its_ttl(strict_broker, strict_queue):
    opts = {"deduplication": {"id": "d", "ttl": 5000}}
    await strict_queue.addBulk([{"name": "job", "data": n, "opts": opts} for n in (1, 2)])
    await strict_queue.add("job", 3, opts)
    strict_broker.advance(6)
    await strict_queue.add("job", 4, opts)
    assert [job.data for job in strict_queue.enqueued] == [1, 4]
    assert {job.reason for job in strict_queue.dropped} == {
        "the deduplication id 'd' is held by the job '1'"
    }


@has_deduplication
async def test_replace_stores_over_a_delayed_job_and_drops_otherwise(strict_queue):
    for data, name, delay in ((1, "a", 1000), (2, "a", 1000), (3, "b", 0), (4, "b", 0)):
        opts = {"delay": delay, "deduplication": {"id": name, "replace": True}}
        await strict_queue.add("job", data, opts)
    assert [job.data for job in strict_queue.dropped] == [4]


async def test_a_failed_job_retains_its_id(strict_queue):
    opts = {"jobId": "push-1", "removeOnComplete": True, "removeOnFail": 100}
    await strict_queue.add("push", {}, opts)
    await strict_queue.fail("push-1")
    with pytest.raises(ContractViolated) as violation, scope():
        await strict_queue.add("push", {}, opts)
    for words in (
        "[retained-id]",
        "the id 'push-1' is held by the failed job 'push'",
        "kept because removeOnFail is 100",
        "remove or retry the old job",
    ):
        assert words in str(violation.value)


async def test_a_completed_job_may_drop_only_its_own_payload(strict_queue):
    await strict_queue.add("push", {"n": 1}, {"jobId": "same"})
    await strict_queue.work(done)
    with scope():
        await strict_queue.add("push", {"n": 1}, {"jobId": "same"})
    with pytest.raises(ContractViolated, match="removeOnComplete is not set"), scope():
        await strict_queue.add("push", {"n": 2}, {"jobId": "same"})


@pytest.mark.parametrize("frees", [True, 0, {"count": 0}, {"age": 0}])
async def test_each_way_of_removing_frees_the_id(strict_queue, frees):
    opts = {"jobId": "same", "removeOnComplete": frees, "removeOnFail": frees}
    await assert_retryable(lambda: strict_queue.add("job", {}, opts), strict_queue)
    strict_queue.assert_enqueued(times=3)


@pytest.mark.parametrize(
    ("option", "ended"), [("removeOnComplete", "failed"), ("removeOnFail", "completed")]
)
async def test_assert_retryable_finishes_both_ways(strict_queue, option, ended):
    with pytest.raises(AssertionError, match=f"After the job {ended}, the next call was dropped"):
        await assert_retryable(
            lambda: strict_queue.add("job", {}, {"jobId": "same", option: True}), strict_queue
        )


async def test_assert_retryable_must_be_awaited(strict_queue):
    with expect("not-awaited"):
        assert_retryable(lambda: None, strict_queue)


@pytest.mark.strictmocks(allow=["integer-id"])
async def test_an_automatic_id_overwrites_a_custom_one(strict_queue):
    await strict_queue.add("job", "custom", {"jobId": "2"})
    with pytest.raises(ContractViolated, match=r"\[overwritten-job\].*'2'"), scope():
        await strict_queue.add("job", "automatic")


@has_schedulers
@pytest.mark.parametrize(
    ("repeat", "opts", "rule"),
    [
        ({"cron": "* * * * *"}, {}, "unknown-option"),
        ({"every": 5}, {"jobId": "x"}, "unknown-option"),
        ({"every": 5, "endDate": "2001-01-01"}, {}, "bad-option"),
        ({"every": 5, "startDate": datetime(2099, 1, 1)}, {}, "bad-option"),
    ],
)
async def test_schedulers_are_checked(strict_queue, repeat, opts, rule):
    with expect(rule):
        await strict_queue.upsertJobScheduler("s", repeat, opts=opts)
