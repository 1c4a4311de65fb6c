"""The ways that people build, replace and assert on a queue."""

import asyncio
import functools
import inspect
import subprocess
import sys
import threading
import types
from unittest.mock import ANY, DEFAULT, AsyncMock, MagicMock, call, patch

import bullmq
import pytest
import redis.asyncio
from hypothesis import given
from hypothesis import strategies as st

from strictmocks import Broker, ContractError, StrictQueue, expect

AT_IMPORT = StrictQueue("at-import")
GOOD, BAD = ("job", {"n": 1}, {"jobId": "a-1"}), ("job", {}, {"jobId": "a:1"})


@pytest.fixture
def app():
    module = types.ModuleType("app")
    module.Queue = bullmq.Queue

    async def send(name="mail"):
        queue = module.Queue(name, {"connection": "redis://redis.invalid"})
        try:
            return await queue.add(*GOOD)
        finally:
            await queue.close()

    module.send = send
    return module


@pytest.mark.parametrize("run", [1, 2])
async def test_a_queue_built_at_import_is_empty_in_each_test(run):
    await AT_IMPORT.add(*GOOD)
    AT_IMPORT.assert_enqueued(times=1)


@pytest.mark.parametrize(
    "connection",
    [
        "rediss://user:secret@redis.invalid:1/3",
        {"host": "redis.invalid", "db": 3},
        redis.asyncio.Redis(host="redis.invalid", db=3, decode_responses=True),
    ],
    ids=["url", "dict", "client"],
)
@pytest.mark.parametrize("prefix", ["app:bull", "{tag}"])
async def test_any_connection_and_prefix(connection, prefix):
    queue = StrictQueue(name="mail", opts={"connection": connection, "prefix": prefix})
    await queue.add(name="job", data={"n": 1}, opts={"jobId": "a-1"})
    assert isinstance(queue, bullmq.Queue)
    assert await queue.client.hget(f"{prefix}:mail:a-1", "data") == '{"n":1}'
    assert StrictQueue("mail", {"prefix": prefix, "connection": {"db": 3}}).enqueued
    assert not StrictQueue("mail", {"prefix": prefix, "connection": {"db": 4}}).enqueued
    handle = StrictQueue("mail", {"prefix": prefix})
    assert (
        len(handle.enqueued) == len((await handle.work(AsyncMock(return_value=1))).completed) == 1
    )
    assert not StrictQueue("mail", {"connection": {"db": 3}}).enqueued


async def test_a_mocked_connection_is_ignored():
    assert (await StrictQueue("q", {"connection": MagicMock()}).add(*GOOD)).id == "a-1"


async def test_unnamed_queues_share_nothing():
    first, second = StrictQueue(), StrictQueue()
    await first.add(*GOOD)
    second.assert_not_enqueued()
    second.add.assert_not_called()


def test_two_loops_and_a_thread(strict_queue):
    asyncio.run(strict_queue.add("job", 1))
    asyncio.run(strict_queue.add("job", 2))
    thread = threading.Thread(target=lambda: asyncio.run(strict_queue.add("job", 3)))
    thread.start()
    thread.join()
    assert asyncio.run(strict_queue.getJobCounts("waiting"))["waiting"] == 3


async def test_the_job_interface(strict_queue):
    await strict_queue.add(*GOOD)
    job = await bullmq.Job.fromId(strict_queue, "a-1")
    assert (job.data, await job.getState()) == ({"n": 1}, "waiting")
    await job.remove()
    assert await strict_queue.assert_enqueued("job").getState() == "unknown"


async def test_a_patched_class_keeps_a_mocks_assertions(app):
    with patch.object(app, "Queue", StrictQueue) as Queue:
        await app.send("mail")
        await app.send("push")
    assert Queue.call_args_list == [call("mail", ANY), call("push", ANY)]
    Queue.assert_called_with("push", {"connection": "redis://redis.invalid"})
    Queue.return_value.add.assert_has_awaits([call(*GOOD), call(*GOOD)])
    Queue.return_value.assert_enqueued(times=2)
    StrictQueue("mail").close.assert_awaited_once()


async def test_a_patched_class_can_be_configured_first(app):
    with patch.object(app, "Queue", StrictQueue) as Queue:
        Queue.return_value.add = AsyncMock(return_value="canned")
        assert await app.send() == "canned"
        Queue.return_value.add.assert_awaited_once_with(*GOOD)
        Queue.return_value.close.side_effect = OSError
        with pytest.raises(OSError):
            await app.send()
        Queue.side_effect = KeyError
        with pytest.raises(KeyError):
            await app.send()


async def test_a_patched_class_returns_only_strict_queues(app, strict_queue):
    with patch.object(app, "Queue", StrictQueue) as Queue:
        with pytest.raises(ValueError, match="would replace the strict queue"):
            Queue.return_value = AsyncMock()
        Queue.return_value = strict_queue
        await app.send()
    Queue.return_value.add.assert_awaited_once()
    strict_queue.assert_enqueued(times=1)


async def test_patching_the_package_and_its_worker():
    with patch("bullmq.Queue", StrictQueue), patch("bullmq.Worker"):
        queue = bullmq.Queue("mail")
        await queue.add(*GOOD)
        assert len((await queue.work(AsyncMock(return_value=None))).completed) == 1


async def test_patching_only_add(app, strict_queue):
    with patch("bullmq.Queue.add", strict_queue.add) as add:
        await app.send()
    add.assert_awaited_once_with(*GOOD)
    strict_queue.assert_enqueued("job")


async def test_arguments_match_by_position_or_name(strict_queue):
    await strict_queue.add("job", data={})
    strict_queue.add.assert_awaited_once_with("job", {})
    assert strict_queue.add.call_args.kwargs == {"data": {}}
    assert strict_queue.add.await_args[0] == ("job",)


async def test_a_method_looks_like_a_coroutine_function(strict_queue):
    assert inspect.iscoroutinefunction(strict_queue.add)
    assert list(inspect.signature(strict_queue.add).parameters) == ["name", "data", "opts"]
    assert strict_queue.toKey("x").endswith(":x")
    with pytest.raises(AttributeError):
        strict_queue.add.assert_awaited_onse()


async def test_a_methods_own_calls_are_not_recorded(strict_queue):
    await strict_queue.obliterate()
    assert strict_queue.mock_calls == [call.obliterate()]
    strict_queue.assert_has_calls([call.obliterate()])
    strict_queue.reset_mock()
    assert strict_queue.method_calls == []
    strict_queue.obliterate.assert_not_awaited()


async def test_a_canned_result_can_be_built_up(strict_queue):
    strict_queue.add.return_value.id = "canned"
    assert (await strict_queue.add(*GOOD)).id == "canned"
    strict_queue.add.reset_mock(return_value=True)
    assert (await strict_queue.add(*GOOD)).id == "a-1"


async def test_every_form_of_side_effect(strict_queue):
    strict_queue.add.side_effect = [OSError(), "second", DEFAULT]
    with pytest.raises(OSError):
        await strict_queue.add("job", 1)
    assert await strict_queue.add("job", 2) == "second"
    assert (await strict_queue.add("job", 3)).data == 3
    with pytest.raises(StopAsyncIteration):
        await strict_queue.add("job", 4)
    strict_queue.add.side_effect = lambda name, data: data * 2
    assert await strict_queue.add("job", 5) == 10
    strict_queue.reset_mock(side_effect=True)
    assert (await strict_queue.add("job", 6)).data == 6
    assert [job.data for job in strict_queue.enqueued] == [2, 3, 5, 6]


@pytest.mark.parametrize("setting", [{"return_value": 1}, {"side_effect": OSError}])
async def test_configuring_add_keeps_the_checks(strict_queue, setting):
    strict_queue.add.configure_mock(**setting)
    with expect("colon-id"):
        await strict_queue.add(*BAD)


async def test_assigning_a_mock_keeps_the_checks(strict_queue):
    strict_queue.add = mock = AsyncMock(return_value="canned")
    assert await strict_queue.add(*GOOD) == "canned"
    mock.assert_awaited_once_with(*GOOD)
    strict_queue.add.assert_awaited_once_with(*GOOD)
    strict_queue.assert_enqueued(times=1)
    with pytest.raises(ContractError):
        await strict_queue.add(*BAD)


async def test_patches_on_an_instance_are_undone(strict_queue, monkeypatch):
    with patch.object(strict_queue, "add", side_effect=OSError), pytest.raises(OSError):
        await strict_queue.add("job", 1)
    with monkeypatch.context() as patcher:
        patcher.setattr(strict_queue, "add", AsyncMock(return_value=None))
        assert await strict_queue.add("job", 2) is None
    assert (await strict_queue.add("job", 3)).data == 3


async def test_a_hand_written_wrapper_stores_once(strict_queue):
    original = strict_queue.add

    async def wrapper(name, data):
        return await original(name, data + 1)

    strict_queue.add = wrapper
    await strict_queue.add("job", 1)
    assert [job.data for job in strict_queue.enqueued] == [2]
    strict_queue.add.assert_awaited_once_with("job", 1)


NUMBERS = st.integers(0, 2)
ASSERTIONS = st.one_of(
    st.tuples(
        st.sampled_from(
            [
                f"assert_{form}"
                for verb in ("called", "awaited")
                for form in (verb, f"{verb}_once", f"not_{verb}")
            ]
        ),
        st.just(()),
    ),
    st.tuples(
        st.sampled_from(
            [
                f"assert_{verb}{once}_with"
                for verb in ("called", "awaited")
                for once in ("", "_once")
            ]
            + ["assert_any_call", "assert_any_await"]
        ),
        st.tuples(st.just("job"), NUMBERS),
    ),
    st.tuples(
        st.sampled_from(["assert_has_calls", "assert_has_awaits"]),
        st.tuples(st.lists(NUMBERS.map(lambda n: call("job", n)), max_size=2), st.booleans()),
    ),
)


@given(st.lists(NUMBERS, max_size=3), ASSERTIONS)
def test_every_assertion_agrees_with_asyncmock(numbers, assertion):
    def observe(add):
        for number in numbers:
            asyncio.run(add("job", number))
        try:
            verdict = getattr(add, assertion[0])(*assertion[1])
        except AssertionError as failure:
            verdict = str(failure)
        state = ["called", "call_count", "call_args", "call_args_list", "mock_calls"]
        state += ["await_count", "await_args", "await_args_list"]
        return verdict, [getattr(add, name) for name in state]

    assert observe(StrictQueue().add) == observe(AsyncMock().add)


@pytest.mark.parametrize(
    ("setup", "line"),
    [
        (
            "sys.modules['bullmq'] = None",
            "bullmq is not installed: pip install 'strictmocks[bullmq]'",
        ),
        (
            "sys.modules['bullmq'] = mock.MagicMock()",
            "is a stand-in, and strictmocks runs the real",
        ),
        ("import bullmq; bullmq.__version__ = '2.9.0'", "bullmq 2.9.0 is not supported"),
        ("mock.patch('redis.Redis').start()", "redis.Redis is patched, and strictmocks runs"),
    ],
)
def test_an_unusable_bullmq_gives_one_line(setup, line):
    code = f"import sys; from unittest import mock; {setup}; from strictmocks import StrictQueue"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert line in errors.splitlines()[-1]
    assert errors.count("Traceback") == 1


@functools.cache
def cached_queue():
    return StrictQueue("cached")


@pytest.mark.parametrize("error", [KeyError, OSError])
async def test_a_cached_queue_takes_each_tests_own_calls_and_side_effects(error):
    StrictQueue.return_value.add.side_effect = error
    with pytest.raises(error):
        await cached_queue().add(*GOOD)
    StrictQueue("cached").add.assert_awaited_once()


async def test_a_broker_opened_later_keeps_the_configuration_and_answers_afterwards(strict_queue):
    named = StrictQueue("mail")
    named.add.return_value = "canned"
    with Broker() as broker:
        assert await named.add(*GOOD) == "canned"
        await strict_queue.add(*GOOD)
    strict_queue.assert_enqueued(times=1)
    broker.queue("mail").add.assert_awaited_once()


def test_a_patch_that_is_active_at_first_use_is_not_kept():
    code = """
import asyncio, strictmocks
from unittest.mock import patch
with patch("bullmq.Queue.add", autospec=True), patch("bullmq.Worker.processJob"):
    queue = strictmocks.StrictQueue()
async def main():
    await queue.add("job", {})
    print(len((await queue.work(lambda job, token: asyncio.sleep(0))).completed))
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"


async def test_patching_only_add_keeps_each_queues_name_and_options(strict_queue):
    opts = {"connection": "redis://redis.invalid", "prefix": "app"}
    with patch("bullmq.Queue.add", strict_queue.add):
        for name in ("mail", "push"):
            await bullmq.Queue(name, opts).add(*GOOD)
    assert [job.address[1:3] for job in strict_queue.enqueued] == [("mail", "app"), ("push", "app")]
    with pytest.raises(ValueError, match=r"several queues \('mail', 'push'\)"):
        await strict_queue.work(AsyncMock())


async def test_a_patched_class_works_its_one_queue(app):
    with patch.object(app, "Queue", StrictQueue) as Queue:
        await app.send()
    assert len((await Queue.return_value.work(AsyncMock(return_value=1))).completed) == 1


async def test_patching_a_method_of_the_class_keeps_the_checks(strict_queue):
    with patch.object(StrictQueue, "add", AsyncMock(return_value="canned")):
        assert await strict_queue.add(*GOOD) == "canned"
        with expect("colon-id"):
            await strict_queue.add(*BAD)
    assert (await strict_queue.add("job", {})).name == "job"


async def test_an_assigned_mock_is_configured_through_the_queue(strict_queue):
    strict_queue.add = mock = AsyncMock(side_effect=OSError)
    strict_queue.configure_mock(**{"add.side_effect": None, "add.return_value": 1})
    assert await strict_queue.add(*GOOD) == 1
    strict_queue.reset_mock()
    mock.assert_not_called()


async def test_a_canned_result_has_awaitable_methods(strict_queue):
    strict_queue.add.return_value.getState.return_value = "canned"
    assert await (await strict_queue.add(*GOOD)).getState() == "canned"


def test_attach_mock_is_refused_for_it_would_record_nothing(strict_queue):
    with pytest.raises(ValueError, match="attach_mock would record nothing"):
        MagicMock().attach_mock(strict_queue.add, "add")


async def test_a_task_that_is_cancelled_at_once_was_not_forgotten(strict_queue):
    task = asyncio.create_task(strict_queue.add(*GOOD))
    task.cancel()
    await asyncio.wait([task])
    strict_queue.assert_not_enqueued()


async def test_a_recorded_job_shows_its_present_state(strict_queue):
    await strict_queue.add(*GOOD)
    await strict_queue.complete("a-1", "sent")
    assert strict_queue.enqueued[0].returnvalue == "sent"
