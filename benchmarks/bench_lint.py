"""`strictmocks lint` on a made-up repository, against merely parsing half of its files.

The files are the standard library's modules of 4 to 24 KB, repeated. One in 20 also gets a
producer: it imports its id builder and its enqueue helper from other files, and one in 10 of
those has a bug.
"""

import ast
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks.timing import Figure, duration, race, speedup

HELPERS = """
from bullmq import Queue
queue = Queue("mail")

async def enqueue(name, data, job_id):
    await queue.add(name, data, {"jobId": job_id, "attempts": 3})

def make_id(label, key):
    return f"{label}-{key}"
"""
PRODUCER = """
from app.jobs import enqueue, make_id, queue

async def notify(user):
    await enqueue("notify", {}, make_id("LABEL", user.id))
    await queue.add("audit", {}, {"jobId": make_id("audit", user.id)})
"""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        half = _repository(small, 2_000)[:1_000]
        _repository(large, 20_000)
        seconds = race(
            {"lint": partial(_lint, small, 2_000), "parse": partial(_parse, half)}, rounds=3
        )
        yield speedup(
            "lint 2,000 files, against parsing 1,000", seconds["lint"], seconds["parse"], at_least=1
        )
        sizes = {"small": partial(_lint, small, 2_000), "large": partial(_lint, large, 20_000)}
        seconds = race(sizes, rounds=1)
        yield Figure(
            "lint 20,000 files, against 2,000",
            seconds["large"] / seconds["small"],
            at_most=12,
            detail=f"{duration(seconds['large'])} against {duration(seconds['small'])}",
        )


def _repository(root: Path, size: int) -> list[Path]:
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    fillers = cycle(path.read_bytes() for path in library if 4_000 < path.stat().st_size < 24_000)
    paths = [root / "app" / f"part{n // 50}" / f"module{n}.py" for n in range(size - 1)]
    for n, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        producer = PRODUCER.replace("LABEL", "a:b" if n % 200 == 0 else "a") if n % 20 == 0 else ""
        path.write_bytes(next(fillers) + producer.encode())
    (root / "app" / "jobs.py").write_text(HELPERS)
    return paths


def _lint(root: Path, size: int) -> None:
    """The whole command, with Python's start-up."""
    command = [sys.executable, "-m", "strictmocks", "lint", str(root)]
    summary = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert summary.startswith(f"{size // 200} findings in {size} files."), summary


def _parse(paths: list[Path]) -> None:
    for path in paths:
        ast.parse(path.read_bytes())
