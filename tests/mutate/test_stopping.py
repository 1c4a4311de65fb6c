"""However a run ends, the working tree is as it was, and nothing is left behind."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from strictmocks.mutate.processes import check_stop
from support.projects import Project, is_running

# With the bug in, the test starts a child and a daemon, says who they are, and hangs.
HANGS = """
    import os, pathlib, subprocess, time, pytest
    from link import double

    @pytest.fixture
    def resource():
        yield
        pathlib.Path(os.environ["PIDS"] + ".torn-down").write_text(str(double(1)))

    def test_double(resource):
        pathlib.Path("link.py").touch()
        if double(3) != 6:
            children = [subprocess.Popen(["sleep", "60"], start_new_session=own) for own in (0, 1)]
            pids = [os.getpid(), *(child.pid for child in children)]
            pathlib.Path("pids").write_text(" ".join(map(str, pids)))
            os.replace("pids", os.environ["PIDS"])
            time.sleep(60)
"""


@pytest.fixture
def project(tmp_path):
    made = Project.calc(tmp_path, {"test_calc.py": HANGS})
    (made.root / "link.py").symlink_to(made.root / "calc.py")
    made.bug("a", "link.py")
    return made


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextlib.contextmanager
def harness(project, *words):
    command = [sys.executable, "-m", "strictmocks", "mutate", *words]
    environment = project.environment(PIDS=str(project.base / "pids"))
    with subprocess.Popen(command, cwd=project.root, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def pids_of(project):
    wait_until((project.base / "pids").exists)
    return [int(pid) for pid in (project.base / "pids").read_text().split()]


def assert_nothing_left(project):
    pids = pids_of(project)
    time.sleep(0.2 * any(map(is_running, pids)))  # a kill takes a moment to land
    assert not any(map(is_running, pids))
    assert list(project.temp.iterdir()) == []


@pytest.mark.parametrize(("number", "words"), [(signal.SIGINT, []), (signal.SIGTERM, ["--fresh"])])
def test_a_signal_while_the_bug_is_in(project, number, words):
    before = project.snapshot()
    with harness(project, *words) as process:
        pids_of(project)
        process.send_signal(number)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert project.snapshot() == before
    assert (project.base / "pids.torn-down").read_text() == "3"
    assert_nothing_left(project)


@pytest.mark.parametrize("moment", ["sm-*", "sm-*/boot/request", "sm-*/cache"])
def test_a_signal_while_starting(project, moment):
    project.write({f"assets/{number}": "" for number in range(300)})
    before = project.snapshot()
    with harness(project) as process:
        wait_until(lambda: any(project.temp.glob(moment)))
        process.terminate()
        assert process.wait(30) == 143
    assert project.snapshot() == before
    assert list(project.temp.iterdir()) == []


def test_a_signal_that_does_not_wake_the_main_thread(project, monkeypatch):
    def try_bug(*_):
        time.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        for _ in range(500):
            time.sleep(0.01)
            check_stop()
        unheard.append(True)

    unheard = []
    monkeypatch.setattr("strictmocks.mutate.trials.Bench.try_bug", try_bug)
    assert (project.mutate("a").code, unheard) == (143, [])


def test_sigkill_while_the_bug_is_in(project):
    before = project.snapshot()
    with harness(project):
        pids = pids_of(project)
    try:
        assert project.snapshot() == before
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)


def test_a_hang_is_a_timeout_and_its_whole_group_is_ended(project, monkeypatch):
    limit = "strictmocks.mutate.trials.Bench._limit_after"
    monkeypatch.setattr(limit, lambda _, seconds: 1 + 2 * seconds)
    bug = project.mutate("a", PIDS=str(project.base / "pids")).bugs["a"]
    assert bug["verdict"] == "timeout"
    assert bug["cause"].startswith("pytest was stopped in test_calc.py::test_double after")
    assert_nothing_left(project)


def test_the_timeout_option_bounds_every_run(project):
    project.write({"conftest.py": "import time; time.sleep(60)"})
    bug = project.mutate("--timeout", "0.3", PIDS="").bugs["a"]
    assert bug["cause"] == "Even without the bug: pytest was stopped after 0.3 seconds."
