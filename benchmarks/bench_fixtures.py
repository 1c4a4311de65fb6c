"""Whole pytest runs on each fixture, imports included, against the fixture that it replaces."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Figure, race, speedup
from tests.support.redis_server import redis_server

INI = "[pytest]\nasyncio_mode = auto\nasyncio_default_fixture_loop_scope = function"
QUEUE_TEST = """
import pytest, redis
from unittest.mock import AsyncMock
from bullmq import Queue  # as the application would

@pytest.fixture
def mock():
    return AsyncMock()

@pytest.fixture
async def real():
    yield (queue := Queue("mail", {{"connection": "{url}"}}))
    await queue.client.flushdb()
    await queue.close()

@pytest.fixture
def in_a_broker(strict_broker):
    return Queue("mail", {{"connection": "{url}"}})

@pytest.mark.parametrize("n", range({tests}))
async def test(n, {fixture}):
    for user in range(3):
        assert await {fixture}.add("welcome", {{"user": user}}, {{"jobId": f"welcome-{{user}}"}})
"""
STORE_TEST = """
import pytest
from unittest.mock import MagicMock

@pytest.fixture
def mock():
    return MagicMock()

@pytest.mark.parametrize("n", range({tests}))
def test(n, {fixture}):
    inbox = {fixture}.table("inbox", ["key"], unique=["key"])
    for key in range(20):
        inbox.insert(key=key)
        assert inbox.get(key=key)
"""
RIVALS = [
    (QUEUE_TEST, "strict_queue", "mock", "strict_queue against AsyncMock"),
    (QUEUE_TEST, "strict_queue", "real", "strict_queue against Redis"),
    (QUEUE_TEST, "in_a_broker", "real", "strict_broker against Redis"),
    (STORE_TEST, "strict_store", "mock", "strict_store against MagicMock"),
]


def measure() -> Iterator[Figure]:
    with redis_server() as url, tempfile.TemporaryDirectory() as folder:
        Path(folder, "pytest.ini").write_text(INI)
        for tests, rounds in (100, 7), (1_000, 3):
            for template, *fixtures, label in RIVALS:
                runs = {}
                for fixture in fixtures:
                    file = Path(tempfile.mkdtemp(dir=folder), "test_it.py")
                    file.write_text(template.format(url=url, tests=tests, fixture=fixture))
                    runs[fixture] = partial(run_pytest, file)
                yield speedup(f"{label}, {tests:,} tests", *race(runs, rounds=rounds).values())


def run_pytest(file: Path) -> None:
    """-E, so that bytecode is cached as it is by default."""
    subprocess.run([sys.executable, "-E", "-m", "pytest", file], check=True, capture_output=True)
