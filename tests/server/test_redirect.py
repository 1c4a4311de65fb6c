"""Inside a Broker, every redis-py client reaches its Redis, and no socket opens."""

import asyncio
import gc
import os
import socket
import threading
import time
from datetime import timedelta

import fakeredis
import freezegun
import pytest
import redis
import redis.asyncio
import time_machine
from redis.sentinel import Sentinel

from strictmocks import Broker
from support.listener import Listener


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener
        assert listener.connections() == 0


@pytest.fixture
def client(listener, strict_broker):
    return redis.Redis.from_url(listener.url, decode_responses=True)


@pytest.fixture
def aclient(listener, strict_broker):
    return redis.asyncio.Redis.from_url(listener.url, decode_responses=True)


async def test_sync_and_async_clients_share_one_empty_redis(client, aclient):
    assert client.keys() == []
    client.hset("h", mapping={"a": 1})
    assert await aclient.hgetall("h") == {"a": "1"}
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        await aclient.get("h")
    assert client.info()["maxmemory_policy"] == "noeviction"


@pytest.mark.parametrize("protocol", [2, 3])
def test_databases_and_protocols(listener, client, protocol):
    other = redis.Redis.from_url(f"{listener.url}/1", protocol=protocol)
    other.zadd("z", {"m": 1.5})
    assert (other.zscore("z", "m"), client.exists("z")) == (1.5, 0)


def test_other_kinds_of_client(listener, client):
    client.set("k", "v")
    sentinel = Sentinel([("127.0.0.1", listener.port)])
    for other in (
        redis.Redis("127.0.0.1", listener.port, single_connection_client=True),
        redis.Redis("127.0.0.1", listener.port, ssl=True),
        redis.Redis(connection_pool=redis.BlockingConnectionPool.from_url(listener.url)),
        sentinel.master_for("main"),
        fakeredis.FakeRedis(),
    ):
        assert [other.get("k"), *other.pipeline().get("k").execute()] == [b"v", b"v"]
    bare = redis.Connection(host="127.0.0.1", port=listener.port)
    bare.send_command("GET", "k")
    assert bare.read_response() == b"v"


def test_a_client_that_is_already_connected_sends_nothing():
    ours, theirs = socket.socketpair()
    with ours, theirs, Listener() as listener:
        client = redis.Redis.from_url(listener.url)
        connection = client.connection_pool.make_connection()
        connection._sock = ours
        client.connection_pool._available_connections.append(connection)
        with Broker():
            assert client.pipeline().set("k", 1).execute() == [True]
            assert client.get("k") == b"1"
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.recv(1)
        assert connection._sock is ours


def test_on_exit_all_is_as_it_was():
    classes = [redis.Redis, redis.asyncio.Redis, redis.connection.AbstractConnection]
    gc.collect()  # an earlier test's abandoned worker keeps the patches until then
    before = [dict(vars(cls)) for cls in classes]
    with Broker() as broker:
        broker.advance(days=1)
        moved = time.time()
    assert [dict(vars(cls)) for cls in classes] == before
    assert not hasattr(redis.Redis.execute_command, "__wrapped__")
    assert moved - time.time() > 86_000


def test_nested_brokers_have_their_own_data(client):
    client.set("k", "outer")
    with Broker():
        assert client.get("k") is None
    assert client.get("k") == "outer"


async def test_watch(client, aclient):
    async with aclient.pipeline() as pipeline:
        await pipeline.watch("k")
        client.set("k", 1)
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            await pipeline.set("k", 2).execute()
    async with aclient.pipeline() as pipeline:
        await pipeline.watch("k")
    client.set("k", 3)
    assert await aclient.pipeline().get("k").execute() == ["3"]


def test_a_pipeline_that_cannot_be_sent_leaves_nothing_behind(client):
    with pytest.raises(redis.DataError):
        client.pipeline().set("a", 1).set("b", None).execute()
    assert client.pipeline().get("a").execute() == [None]


async def test_pubsub(client, aclient):
    async with aclient.pubsub(ignore_subscribe_messages=True) as subscriber:
        await subscriber.subscribe("news")
        assert await subscriber.get_message() is None
        assert await subscriber.get_message(timeout=0.01) is None
        with client.pubsub() as other:
            other.subscribe("news")
            assert other.get_message()["type"] == "subscribe"
            assert client.eval("return redis.call('PUBLISH', 'news', 'hello')", 0) == 2
            assert other.get_message(timeout=1)["data"] == "hello"
        assert (await subscriber.get_message(timeout=1))["data"] == "hello"


async def test_blocked_reads_are_served_in_order(client, aclient):
    first, second = (asyncio.create_task(aclient.blpop("list")) for _ in range(2))
    await asyncio.sleep(0)
    threading.Thread(target=client.rpush, args=("list", "a", "b")).start()
    assert [(await first)[1], (await second)[1]] == ["a", "b"]
    assert client.blpop("list", timeout=0.01) is None


@pytest.mark.parametrize("pipelined", [False, True])
async def test_a_cancelled_read_takes_nothing(aclient, pipelined):
    read = aclient.pipeline(False).blpop("list").execute() if pipelined else aclient.blpop("list")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(read, 0.01)
    await aclient.rpush("list", "a")
    assert await aclient.llen("list") == 1


async def test_commands_wait_behind_a_blocked_one(aclient):
    reading = asyncio.create_task(aclient.pipeline(False).blpop("list").llen("list").execute())
    await asyncio.sleep(0.001)
    await aclient.rpush("list", "a", "b")
    assert (await reading)[1] == 1


async def test_polling_lets_other_tasks_run(aclient):
    setter = asyncio.create_task(aclient.set("k", 1))
    replies = [await aclient.get("k") for _ in range(3)]
    assert replies[-1] == "1"
    await setter


def test_redis_pys_lock_runs_its_scripts(client):
    with client.lock("l", timeout=5):
        assert not client.lock("l").acquire(blocking=False)
    assert not client.exists("l")


async def test_a_cluster_client_is_refused(listener, strict_broker):
    with pytest.raises(ValueError, match="cannot redirect a Redis Cluster client"):
        redis.RedisCluster("127.0.0.1", listener.port)
    with pytest.raises(ValueError, match="cannot redirect a Redis Cluster client"):
        await redis.asyncio.RedisCluster("127.0.0.1", listener.port).get("k")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_scripts(client):
    if (child := os.fork()) == 0:
        os._exit(client.eval("return 7", 0))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


async def test_advance_expires_keys_and_ends_waits(strict_broker, aclient):
    await aclient.set("k", 1, ex=60)
    waiting = asyncio.create_task(aclient.blpop("list", timeout=60))
    await asyncio.sleep(0)
    strict_broker.advance(timedelta(seconds=50))
    assert await aclient.ttl("k") == 10
    assert not waiting.done()
    strict_broker.advance(11)
    assert (await aclient.get("k"), await waiting) == (None, None)


@pytest.mark.parametrize(
    "frozen",
    [
        lambda: time_machine.travel(1e9, tick=False),
        lambda: freezegun.freeze_time("2001-09-09 01:46:40"),
    ],
    ids=["time-machine", "freezegun"],
)
def test_advance_works_inside_and_around_the_users_own_clock(frozen):
    with frozen():
        with Broker() as broker:
            broker.advance(60)
            assert time.time() == 1e9 + 60
        assert time.time() == 1e9
    started = time.time()
    with Broker() as broker:
        broker.advance(1000)
        with frozen():
            broker.advance(60)
            assert time.time() == 1e9 + 60
        assert 999 < time.time() - started < 1050
    assert 0 <= time.time() - started < 50


def test_misuse_is_explained():
    broker = Broker()
    with pytest.raises(ValueError, match="until it is entered"):
        broker.advance(1)
    with broker:
        with pytest.raises(ValueError, match="already open"), broker:
            pass
        with pytest.raises(ValueError, match="only moves forward"):
            broker.advance(-1)
    with pytest.raises(ValueError, match="has ended"):
        broker.advance(1)
    with pytest.raises(ValueError, match="inside the Broker"):
        broker.queue("q").work()
