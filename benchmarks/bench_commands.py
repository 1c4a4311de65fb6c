"""`record`, `--auto`, `--unproven` and `--check`, at a usual size and at ten times that.

Each is timed once through the CLI, in CPU seconds, against the runs of pytest that would tell a
user the same. Those leave out the user's own time, and a long loop is estimated from a sample.
"""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench_mutate import run, timed
from benchmarks.mutate_project import write_files
from benchmarks.timing import Figure, duration, speedup

TESTS_PER_MODULE = 50
SAMPLE = 3

PYPROJECT = '[tool.pytest.ini_options]\npythonpath = ["."]\n'

MODULE = """\
from rq import Queue


def charge(queue: Queue, order):
    job = queue.enqueue("shop.work.charge", order, job_id=f"charge-{order}")
    return job.id
"""
#: A colon in the id, a fixed id, a dropped id, a swallowed enqueue and a removed one.
AUTO_BUGS_PER_MODULE = 5

TEST_MODULE = """\
from unittest.mock import Mock

import pytest

from shop.billing_{m} import charge


def test_charge():
    charge(queue := Mock(), 1)
    assert queue.enqueue.call_args.kwargs["job_id"] == "charge-1"


def test_outage():
    with pytest.raises(ConnectionError):
        charge(Mock(**{{"enqueue.side_effect": ConnectionError}}), 1)
"""
OTHER_TEST = "\n\ndef test_other_{n}():\n    assert int('{n}') == {n}\n"

BUG = """\
title = "The id has a colon"
red = ["tests/test_billing_{m}.py::test_charge"]

[[edit]]
file = "shop/billing_{m}.py"
find = "charge-"
replace = "charge:"
"""


class Cost(NamedTuple):
    size: str
    ours: float
    by_hand: float | None = None


def write_project(root: Path, *, modules: int, bugs: int = 0) -> Path:
    files = {"pyproject.toml": PYPROJECT, "shop/__init__.py": "", ".gitignore": "__pycache__/\n"}
    others = "".join(OTHER_TEST.format(n=n) for n in range(TESTS_PER_MODULE - 2))
    for m in range(modules):
        files[f"shop/billing_{m}.py"] = MODULE
        files[f"tests/test_billing_{m}.py"] = TEST_MODULE.format(m=m) + others
    files |= {f"mutation/bug-{n}.toml": BUG.format(m=n % modules) for n in range(bugs)}
    return write_files(root, files)


def commit(project: Path) -> None:
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for words in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run([*git, *words], cwd=project, check=True, capture_output=True)


def pytest_cost(project: Path, *tests: str, rounds: int = 1) -> float:
    """One run, with the bytecode cached, as it is in a working tree."""
    run(project, "pytest", "-q", "--collect-only", *tests)
    return timed(lambda: [run(project, "pytest", "-q", *tests) for _ in range(rounds)]) / rounds


def record(root: Path, scale: int) -> Cost:
    """By hand: the suite without the bug, and with it."""
    project = write_project(root, modules=2 * scale)
    commit(project)
    suite = pytest_cost(project)
    (project / "shop/billing_0.py").write_text(MODULE.replace("charge-", "charge::"))
    ours = timed(lambda: run(project, "strictmocks", "record", "colon"))
    return Cost(f"{2 * scale * TESTS_PER_MODULE:,} tests", ours, 2 * suite)


def auto(root: Path, scale: int) -> Cost:
    """By hand: the module's own test file, once for each injected bug."""
    project, bugs = write_project(root, modules=2 * scale), 2 * scale * AUTO_BUGS_PER_MODULE
    one_file = pytest_cost(project, "tests/test_billing_0.py", rounds=SAMPLE)
    ours = timed(lambda: run(project, "strictmocks", "mutate", "--auto", "shop"))
    return Cost(f"{bugs} bugs", ours, bugs * one_file)


def unproven(root: Path, scale: int, bugs: int = 5) -> Cost:
    """By hand: the suite without any bug, and with each."""
    project = write_project(root, modules=2 * scale, bugs=bugs)
    suite = pytest_cost(project)
    ours = timed(lambda: run(project, "strictmocks", "mutate", "--unproven"))
    return Cost(f"{bugs} bugs, {2 * scale * TESTS_PER_MODULE:,} tests", ours, (1 + bugs) * suite)


def check(root: Path, scale: int) -> Cost:
    """Nobody checks anchors by hand, so there is no ratio."""
    project = write_project(root, modules=20 * scale, bugs=20 * scale)
    ours = timed(lambda: run(project, "strictmocks", "mutate", "--check"))
    return Cost(f"{20 * scale} bugs", ours)


COMMANDS: dict[str, tuple[Callable[[Path, int], Cost], str]] = {
    "record": (record, "two runs of the suite"),
    "mutate --auto": (auto, "a pytest run per bug"),
    "mutate --unproven": (unproven, "a run of the suite per bug"),
    "mutate --check": (check, ""),
}


def measure() -> Iterator[Figure]:
    for name, (cost, instead) in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            small, large = (cost(Path(folder, str(scale)), scale) for scale in (1, 10))
        for one in (small, large):
            if one.by_hand is None:
                yield Figure(f"`{name}`, {one.size}", one.ours, "s")
            else:
                yield speedup(f"`{name}`, {one.size}, against {instead}", one.ours, one.by_hand)
        growth = large.ours / small.ours
        detail = f"{duration(large.ours)} against {duration(small.ours)}"
        yield Figure(f"`{name}`, cost at ten times the size", growth, at_most=10, detail=detail)
