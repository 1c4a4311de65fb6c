"""What `--strictmocks-audit` adds to a whole pytest run.

Every test makes an enqueue and ten other mock calls, and does no real work, so a real suite pays
a smaller share.
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Figure, duration

APP = """
async def notify(queue, db, user):
    for step in range(10):
        db.execute("update steps", step)
    await queue.add("notify", {"user": user}, {"jobId": f"notify-{user}", "attempts": 3})
"""
HEADER = """
import asyncio
from unittest.mock import AsyncMock, MagicMock
from app import notify
"""
PAIR_OF_TESTS = """
def test_on_a_mock_N():
    queue = AsyncMock()
    asyncio.run(notify(queue, MagicMock(), N))
    queue.add.assert_awaited_once()

def test_on_a_fake_N():
    class FakeQueue:
        async def add(self, name, data, opts):
            self.last = data

    asyncio.run(notify(queue := FakeQueue(), MagicMock(), N))
    assert queue.last == {"user": N}
"""


def measure() -> Iterator[Figure]:
    for tests, rounds in (200, 15), (2_000, 7):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            (root / "app.py").write_text(APP)
            pairs = "".join(PAIR_OF_TESTS.replace("N", str(n)) for n in range(10))
            for number in range(tests // 20):
                (root / f"test_{number}.py").write_text(HEADER + pairs)
            plain = partial(_pytest, root, f"{tests} passed")
            audited = partial(_pytest, root, f"Checked {tests} enqueues", "--strictmocks-audit")
            samples = [(plain(), audited()) for _ in range(rounds)]
        # The least, since noise only ever adds, and by more than the audit does.
        without, with_it = map(min, zip(*samples, strict=True))
        yield Figure(
            f"Time that the audit adds to {tests:,} tests",
            100 * (with_it / without - 1),
            unit="%",
            at_most=5,
            detail=f"{duration(with_it)} against {duration(without)}",
        )


def _pytest(root: Path, expected: str, *options: str) -> float:
    """Its CPU seconds. -E, so that bytecode is cached as it is by default."""
    before = _cpu_of_children()
    command = [sys.executable, "-E", "-m", "pytest", "-q", *options]
    output = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    assert expected in output, output
    return _cpu_of_children() - before


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
