import asyncio
import contextvars
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import cycle
from unittest.mock import AsyncMock

import freezegun
import pytest

from strictmocks import Store, StoreError, StrictQueue, assert_idempotent, assert_idempotent_async
from strictmocks.delivery import overlap, patience


class Notifier:
    def __init__(self):
        self.store = Store()
        self.marks = self.store.table("marks", ["key", "sent"], unique=["key"])
        self.sent = []
        self.check = {"observe": lambda: self.sent, "reset": self.reset}

    def reset(self):
        self.store.reset()
        self.sent.clear()
        for key in "ab":
            self.marks.insert(key=key)

    def is_sent(self, key):
        return self.marks.get(key=key)["sent"]

    def claim(self, key):
        return self.marks.update({"key": key, "sent": None}, sent=True)

    def checks_then_marks(self, key):
        if not self.is_sent(key):
            self.sent.append(key)
            self.claim(key)

    async def checks_then_marks_async(self, key):
        if not self.is_sent(key):
            await AsyncMock(side_effect=self.sent.append)(key)  # which never suspends
            self.claim(key)


@pytest.fixture
def app():
    return Notifier()


RACE = """\
  schedule: m1 | m1 @2
    first:  marks.get
    second: marks.get, marks.update
    first:  marks.update
  m1: 'a'
  after one delivery: ['a']
  after the schedule: ['a', 'a']
"""


@pytest.mark.parametrize("replay", [None, "m1 | m1 @2"])
async def test_check_then_mark_is_caught_the_same_way_on_every_run(app, replay, monkeypatch):
    monkeypatch.setattr(patience, "FIRST_WAIT", 10)  # however busy the machine is
    for _ in range(25):
        with pytest.raises(AssertionError, match=re.escape(RACE)):
            assert_idempotent(app.checks_then_marks, ["a", "b"], **app.check, replay=replay)
        with pytest.raises(AssertionError, match=re.escape(RACE)):
            await assert_idempotent_async(
                app.checks_then_marks_async, ["a", "b"], **app.check, replay=replay
            )


def test_without_a_reset_nothing_overlaps(app):
    app.reset()
    assert_idempotent(app.checks_then_marks, ["a"], observe=lambda: app.sent)


def test_a_race_in_a_later_message_is_found_and_shown_alone(app):
    def handle(key):
        if key == "b":
            app.checks_then_marks(key)
        elif app.claim(key):
            app.sent.append(key)

    with pytest.raises(AssertionError, match=r"schedule: m2 \| m2 @2\n"):
        assert_idempotent(handle, ["a", "b"], **app.check)


def test_a_race_that_needs_two_switches_is_found(app):
    def handle(key):  # each withdraws if it sees the other, so both may
        me = app.marks.insert(key=threading.get_ident(), sent=False)["key"]
        alone = len(app.marks.find(sent=False)) == 1
        if alone and app.claim(key):
            app.sent.append(key)
        app.marks.delete(key=me)

    with pytest.raises(AssertionError, match=r"(?s)m1 \| m1 @\d @\d\n.*schedule: \[\]"):
        assert_idempotent(handle, ["a"], **app.check)


async def test_an_await_is_a_switch_point_with_no_store_at_all():
    sent = []

    async def handle(key):
        if key not in sent:
            await asyncio.sleep(0)
            sent.append(key)

    with pytest.raises(AssertionError, match="first:  await"):
        await assert_idempotent_async(handle, ["a"], observe=lambda: sent, reset=sent.clear)


async def test_a_delivery_waits_for_a_transaction_that_spans_an_await(app):
    async def handle(key):
        with app.store.transaction():
            if app.claim(key):
                await asyncio.sleep(0)
                app.sent.append(key)

    await assert_idempotent_async(handle, ["a", "b"], **app.check)
    await assert_idempotent_async(handle, ["a"], **app.check, replay="m1 | m1 @2")


@pytest.mark.parametrize("spawn", [asyncio.create_task, asyncio.to_thread])
async def test_a_handler_may_hand_its_calls_to_a_task_or_a_thread(app, spawn):
    async def claim(key):
        with app.store.transaction():
            won = app.claim(key)
            await asyncio.sleep(0)
        return won

    async def handle(key):
        with app.store.transaction():
            app.marks.update({"key": "b"}, sent=True)
            await asyncio.sleep(0)
        in_task = spawn is asyncio.create_task
        if await (spawn(claim(key)) if in_task else spawn(app.claim, key)):
            app.sent.append(key)

    await assert_idempotent_async(handle, ["a"], **app.check)


async def test_a_lock_of_the_handlers_own_is_respected(app):
    lock = asyncio.Lock()

    async def handle(key):
        async with lock:
            await app.checks_then_marks_async(key)

    await assert_idempotent_async(handle, ["a"], **app.check)


async def test_timeouts_and_context_variables_work_inside_a_delivery(app):
    request = contextvars.ContextVar("request")
    request.set("outer")

    async def handle(key):
        assert request.get() == "outer"
        token = request.set(asyncio.current_task())
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        if app.claim(key):
            app.sent.append(request.get() is asyncio.current_task())
        request.reset(token)

    await assert_idempotent_async(handle, ["a"], **app.check)
    assert app.sent == [True]


def test_a_loser_that_keeps_raising_is_reported(app):
    def handle(key):
        if len(app.marks.find(sent=False)) > 1:
            raise RuntimeError("two claims")
        if not app.marks.find(sent=False):
            app.marks.insert(sent=False)
            if len(app.marks.find(sent=False)) > 1:
                raise RuntimeError("two claims")
            app.sent.append(key)

    with pytest.raises(AssertionError, match=r"(?s)m1 raised RuntimeError.*later:  redelivered"):
        assert_idempotent(handle, ["a"], **app.check)


def test_a_handler_that_fails_whenever_it_overlaps_is_not_passed_unexplored(app):
    def handle(key):
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("wrong thread")
        app.checks_then_marks(key)

    with pytest.raises(AssertionError, match="wrong thread"):
        assert_idempotent(handle, ["a"], **app.check)


def test_a_deadlocks_victim_may_retry_at_once(app):
    orders = cycle(["ab", "ba"])

    def handle(key):
        order = next(orders)
        while True:
            with suppress(StoreError), app.store.transaction():
                if sum(map(app.claim, order)):
                    app.sent.append(key)
                return

    assert_idempotent(handle, ["a"], **app.check)


def test_a_loser_may_poll_until_the_winner_is_done(app):
    def handle(key):
        if app.claim(key):
            app.sent.append(key)
            app.claim("b")
        while not app.is_sent("b"):
            pass

    assert_idempotent(handle, ["a"], **app.check)


def test_pytest_fail_in_a_delivery_reaches_the_test(app):
    def handle(key):
        if not app.is_sent(key):
            app.sent.append(key) if app.claim(key) else pytest.fail("lost the race")

    with pytest.raises(pytest.fail.Exception, match="lost the race"):
        assert_idempotent(handle, ["a"], **app.check)


async def test_deliveries_that_deadlock_fail_and_do_not_hang(app, monkeypatch):
    monkeypatch.setattr(overlap, "LONGEST_STALL", 0.2)

    async def handle(key):
        if not app.is_sent(key):
            app.sent.append(key) if app.claim(key) else await asyncio.Event().wait()

    with pytest.raises(AssertionError, match="probably deadlocked"):
        await assert_idempotent_async(handle, ["a"], **app.check)


async def test_deliveries_switch_at_an_add_to_a_strict_queue(app):
    async def handle(key):
        if not app.is_sent(key):
            await queue.add("push", {"key": key})
            app.sent.append(key)
            app.claim(key)

    queue = StrictQueue("push")
    with pytest.raises(AssertionError, match="second: marks.get, push.add"):
        await assert_idempotent_async(handle, ["a"], **app.check)


async def in_task_group(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(work)
        group.create_task(asyncio.sleep(0))


@pytest.mark.parametrize(
    "hand_over",
    [
        lambda app, key: asyncio.wait_for(app.checks_then_marks_async(key), 60),
        lambda app, key: asyncio.gather(app.checks_then_marks_async(key)),
        lambda app, key: in_task_group(app.checks_then_marks_async(key)),
        lambda app, key: asyncio.to_thread(app.checks_then_marks, key),
        lambda app, key: asyncio.get_running_loop().run_in_executor(
            None, app.checks_then_marks, key
        ),
    ],
    ids=["wait_for", "gather", "task group", "to_thread", "executor"],
)
async def test_a_race_in_a_task_or_a_thread_of_the_handlers_is_found(app, hand_over):
    with pytest.raises(AssertionError, match=r"(?s)Overlapping.*schedule: \['a', 'a'\]"):
        await assert_idempotent_async(lambda key: hand_over(app, key), ["a"], **app.check)
    assert asyncio.get_running_loop().get_task_factory() is None


def test_a_race_in_a_thread_pool_is_found(app):
    def handle(key):
        pool.submit(app.checks_then_marks, key).result()

    with ThreadPoolExecutor(2) as pool, pytest.raises(AssertionError, match="Overlapping"):
        assert_idempotent(handle, ["a"], **app.check)


async def test_a_task_of_the_handlers_keeps_its_result_and_may_be_cancelled_or_outlive_it(app):
    started, background = [], []
    loop = asyncio.get_running_loop()
    loop.set_task_factory(lambda _, work, **how: started.append(1) or asyncio.Task(work, **how))
    go = asyncio.Event()

    async def later():
        await go.wait()
        return app.is_sent("a")

    async def handle(key):
        asyncio.create_task(later()).cancel()
        background.append(asyncio.create_task(later()))
        if await asyncio.create_task(asyncio.sleep(0, app.claim(key))):
            app.sent.append(key)

    await assert_idempotent_async(handle, ["a"], **app.check)
    loop.set_task_factory(None)
    go.set()
    assert all(await asyncio.gather(*background))
    assert len(started) >= 3 * len(background)


def test_a_handler_that_is_bound_to_its_thread_is_told_so(app):
    with closing(sqlite3.connect(":memory:")) as database:

        def handle(key):
            database.execute("SELECT 1")
            app.checks_then_marks(key)

        with pytest.raises(AssertionError, match="bound to one thread") as caught:
            assert_idempotent(handle, ["a"], **app.check)
    assert "production" not in str(caught.value)


@pytest.mark.parametrize("seconds", [0.08, 0.4])
def test_a_slow_step_is_not_taken_for_a_wait_on_a_lock(app, seconds):
    def handle(key):
        time.sleep(seconds)
        app.checks_then_marks(key)

    with pytest.raises(AssertionError, match=re.escape(RACE)):
        assert_idempotent(handle, ["a"], **app.check, replay="m1 | m1 @2")


async def test_a_race_behind_slow_work_in_a_thread_is_found(app):
    def handle(key):
        time.sleep(0.08)
        app.checks_then_marks(key)

    with pytest.raises(AssertionError, match="Overlapping"):
        await assert_idempotent_async(partial(asyncio.to_thread, handle), ["a"], **app.check)


def test_a_race_is_found_when_only_the_overlapping_deliveries_are_slow(app):
    def handle(key):
        if threading.current_thread() is not tests_thread:
            time.sleep(0.08)  # as if to open this thread's connection
        app.checks_then_marks(key)

    tests_thread = threading.current_thread()
    with pytest.raises(AssertionError, match="Overlapping"):
        assert_idempotent(handle, ["a"], **app.check)


def test_a_handler_that_moves_a_frozen_clock_is_not_taken_for_a_slow_one():
    waits = patience.Patience()
    with freezegun.freeze_time() as clock, waits.timing(0):
        clock.tick(3600)
    assert waits.seconds_at("start") < 60
