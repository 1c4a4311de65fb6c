"""`Broker(url=...)` and `--strictmocks-redis`."""

import subprocess
import sys
from pathlib import Path

import pytest
import redis

from strictmocks import Broker
from support.listener import Listener
from support.producers import INSTALLED, call

TESTS = Path(__file__).parents[1]


@pytest.fixture
def url(redis_url):
    return f"{redis_url}/3"


@pytest.fixture
def outsider(url):
    """A client of the real server that no Broker redirects."""

    def ask(*words, db=3):
        port = url.split(":")[2].split("/")[0]
        command = ["redis-cli", "-h", "127.0.0.1", "-p", port, "-n", str(db), *words]
        return subprocess.check_output(command, text=True).split()

    yield ask
    ask("FLUSHDB")


def test_the_same_tests_pass_on_it(url, outsider):
    paths = ["queues/test_every_library.py", "server/test_lua.py"]
    paths += [f"queues/{name}" for name in INSTALLED if name != "bullmq"]
    if "bullmq" in INSTALLED:
        paths += [f"queues/bullmq/test_{name}.py" for name in ("cases", "rules")]
    command = [sys.executable, "-m", "pytest", "-q", "-rsf", f"--strictmocks-redis={url}", *paths]
    result = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "this test moves the clock, which a real Redis cannot follow" in result.stdout
    assert outsider("KEYS", "*") == []


@pytest.mark.parametrize("name", INSTALLED)
async def test_it_removes_only_what_it_wrote(url, outsider, name):
    lib = INSTALLED[name]
    with Broker(url=url) as broker:
        await call(lib.add(lib.plain("mail"), n=1))
        await call(lib.work(broker.queue("mail")))
        assert outsider("KEYS", "*")
        outsider("SET", "bull:theirs:1", "kept")
        assert redis.Redis(host="redis.invalid").get("bull:theirs:1") == b"kept"
    assert outsider("KEYS", "*") == ["bull:theirs:1"]


def test_a_database_that_is_not_empty_is_refused(url, outsider):
    outsider("SET", "theirs", "kept")
    with pytest.raises(ValueError, match=r"database 3 .* is not empty \(1 keys\)"), Broker(url=url):
        pass
    assert outsider("GET", "theirs") == ["kept"]


def test_nothing_reaches_another_database_or_the_servers_settings(url, outsider):
    outsider("SET", "theirs", "kept", db=4)
    with Broker(url=url):
        client = redis.Redis(host="redis.invalid", db=4)
        outsider("SET", "theirs", "kept")
        client.set("ours", 1)
        assert client.select(4) and client.flushall()
        assert client.keys() == [b"theirs"]
        for words in (
            "SWAPDB 3 4",
            "MOVE theirs 4",
            "COPY theirs x DB 4",
            "CONFIG SET maxmemory 1",
        ):
            with pytest.raises(ValueError, match="is refused on a real Redis"):
                client.execute_command(*words.split())
    assert outsider("KEYS", "*", db=4) == ["theirs"]


async def test_blocking_reads_and_pubsub(url):
    with Broker(url=url):
        client = redis.asyncio.Redis(host="redis.invalid")
        assert await client.blpop("list", timeout=0.05) is None
        async with client.pubsub() as subscriber:
            await subscriber.subscribe("news")
            assert (await subscriber.get_message(timeout=2))["type"] == "subscribe"
            await client.publish("news", "hello")
            assert (await subscriber.get_message(timeout=2))["data"] == b"hello"


def test_a_server_that_is_not_there():
    with Listener() as closed:
        pass
    with (
        pytest.raises(ValueError, match="cannot use the Redis at the given URL"),
        Broker(url=closed.url),
    ):
        pass


def test_xdist_is_refused(pytester, url):
    result = pytester.runpytest_subprocess("-n", "2", f"--strictmocks-redis={url}")
    result.stderr.fnmatch_lines(["*has one database to use*"])


def test_a_key_that_was_there_first_is_kept_and_a_stored_sort_is_not(url, outsider):
    with Broker(url=url):
        client = redis.Redis(host="redis.invalid")
        outsider("SET", "theirs", "kept")
        assert not client.set("theirs", "ours", nx=True)
        client.rpush("list", 1)
        client.sort("list", store="sorted")
    assert outsider("KEYS", "*") == ["theirs"]
