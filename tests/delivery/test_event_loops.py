"""Handlers that pass their work to an event loop, as a web framework's test client does."""

import asyncio
import threading
from contextlib import closing, suppress

import pytest
from anyio.from_thread import start_blocking_portal

from strictmocks import Store, UniqueViolation, assert_idempotent, assert_idempotent_async
from strictmocks.contract.errors import UsageError
from strictmocks.delivery import tasks

SHARED = r"(?s)share one event loop.*Fix: .*assert_idempotent_async"


class Webhook:
    def __init__(self):
        store = Store()
        self.claims = store.table("claims", ["key"], unique=["key"])
        self.rows = store.table("rows", ["key"])
        self.check = {"observe": self.rows.find, "reset": store.reset}

    def races_in_a_thread(self, key):
        if not self.rows.find(key=key):
            self.rows.insert(key=key)

    async def races(self, key):
        self.races_in_a_thread(key)

    async def is_correct(self, key):
        with suppress(UniqueViolation):
            self.claims.insert(key=key)
            self.rows.insert(key=key)


@pytest.fixture
def app():
    return Webhook()


@pytest.fixture
def portal():
    with start_blocking_portal() as portal:
        yield portal


@pytest.mark.parametrize("replay", [None, "m1 | m1 @2"])
@pytest.mark.parametrize("route", ["races", "is_correct"])
def test_deliveries_on_one_loop_are_refused_and_not_judged(app, portal, route, replay):
    def post(key):
        portal.call(getattr(app, route), key)

    with pytest.raises(UsageError, match=SHARED):
        assert_idempotent(post, ["a"], **app.check, replay=replay)


async def test_the_async_check_refuses_another_threads_loop_too(app, portal):
    def post(key):
        return asyncio.to_thread(portal.call, app.races, key)

    with pytest.raises(UsageError, match=SHARED):
        await assert_idempotent_async(post, ["a"], **app.check)


async def test_a_handler_that_blocks_the_tests_loop_is_refused_and_does_not_hang(app, monkeypatch):
    monkeypatch.setattr(tasks, "LONGEST_BLOCK", 0.1)

    def post(key):
        with start_blocking_portal() as portal:
            portal.call(app.races, key)

    with pytest.raises(UsageError, match="blocks the event loop"):
        await assert_idempotent_async(post, ["a"], **app.check)


def test_a_loop_that_each_delivery_runs_in_turn_is_refused(app):
    def handle(key):
        with closing(app.races(key)) as work:
            loop.run_until_complete(work)

    with closing(asyncio.new_event_loop()) as loop, pytest.raises(UsageError, match=SHARED):
        assert_idempotent(handle, ["a"], **app.check)


def test_a_task_that_was_already_waiting_for_the_work_is_refused(app, portal):
    inbox = asyncio.Queue()

    async def consume():
        while True:
            await app.races(await inbox.get())
            inbox.task_done()

    async def post(key):
        await inbox.put(key)
        await inbox.join()

    consumer = portal.start_task_soon(consume)
    try:
        with pytest.raises(UsageError, match=SHARED):
            assert_idempotent(lambda key: portal.call(post, key), ["a"], **app.check)
    finally:
        consumer.cancel()


def test_with_no_reset_a_shared_loop_is_fine(app, portal):
    assert_idempotent(lambda key: portal.call(app.is_correct, key), ["a"], observe=app.rows.find)


def test_a_loop_for_each_delivery_overlaps(app):
    def post(route, key):
        with start_blocking_portal() as portal:
            portal.call(route, key)

    assert_idempotent(lambda key: post(app.is_correct, key), ["a"], **app.check)
    with pytest.raises(AssertionError, match="Overlapping"):
        assert_idempotent(lambda key: post(app.races, key), ["a"], **app.check)


def test_a_sync_route_overlaps_whatever_else_uses_the_loop(app, portal):
    stop = threading.Event()

    async def poll():
        while not stop.is_set():
            app.claims.find()
            await asyncio.sleep(0)

    def post(key):
        portal.call(asyncio.to_thread, app.races_in_a_thread, key)

    async def rows():
        return app.rows.find()

    portal.start_task_soon(poll)
    try:
        with pytest.raises(AssertionError, match="Overlapping") as caught:
            assert_idempotent(post, ["a"], **app.check | {"observe": lambda: portal.call(rows)})
    finally:
        stop.set()
    assert "claims" not in str(caught.value)
