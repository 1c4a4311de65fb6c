"""Stopping cleanly. A signal only sets a flag, so no clean-up is ever cut in half."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

POLL_SECONDS = 0.02
#: How long a stopped run has to tear down its fixtures.
GRACE_SECONDS = 3.0

_received: list[int] = []


class Interrupted(Exception):
    """A signal asked the harness to stop."""


@contextmanager
def stoppable() -> Iterator[None]:
    """On a signal, let the body unwind from its next `check_stop`, then exit as a shell would."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = [signal.signal(one, lambda number, _: _received.append(number)) for one in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
        if _received:
            code = 128 + _received[0]
            _received.clear()
            print("strictmocks: interrupted", file=sys.stderr)
            raise SystemExit(code)


def check_stop() -> None:
    if _received:
        raise Interrupted


def supervise(leader: int, ended: Callable[[float], bool], limit: float | None) -> bool:
    """Wait for the leader of a process group, then end the group. False if time ran out.

    `ended(seconds)` waits that long at most, and says whether the leader has gone.
    """
    started = time.monotonic()
    try:
        while not ended(POLL_SECONDS):
            if _received or (limit is not None and time.monotonic() - started > limit):
                _signal_group(leader, gently=True)
                ended(GRACE_SECONDS)
                check_stop()
                return False
        return True
    finally:
        _signal_group(leader, gently=False)


def has_ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def running() -> set[int]:
    """The id of every process, where the system shows them."""
    names = os.listdir("/proc") if sys.platform == "linux" else []  # noqa: PTH208
    return {int(name) for name in names if name.isdigit()}


def end_strays(marker: Path, spared: Collection[int] = ()) -> None:
    """End our descendants that left their group, known by a private path in their environment."""
    for pid in running().difference(spared):
        with suppress(OSError):
            if os.fsencode(marker) in Path(f"/proc/{pid}/environ").read_bytes():
                os.kill(pid, signal.SIGKILL)


def _signal_group(leader: int, *, gently: bool) -> None:
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(leader)]
        subprocess.run(command, capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGINT if gently else signal.SIGKILL)
