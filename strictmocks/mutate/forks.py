"""The harness's end of the fork server in inside/forks.py."""

import json
import os
import select
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from strictmocks.mutate.processes import POLL_SECONDS, check_stop, supervise

ANSWER_SECONDS = 120

Start = Callable[[list[str], tuple[int, ...]], subprocess.Popen[bytes]]


class Unfit(Exception):
    """This server cannot stand in for a fresh process."""


class ForkServer:
    def __init__(self, start: Start, stage: str) -> None:
        their_orders, self._orders = os.pipe()
        self._answers, their_answers = os.pipe()
        theirs = (their_orders, their_answers)
        self._process = start(["-m", "_strictmocks_forks", *map(str, theirs), stage], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        self._unread = b""
        self._offered: set[str] = set()
        self._wanted: dict[str, bool] = {}
        self._variables_read: set[str] = set()
        self._variables_set: set[str] = set()
        #: The files that the server has imported, which a fork would not read again.
        self._loaded: set[str] = set()

    @property
    def is_cold(self) -> bool:
        return not self._loaded

    def has_loaded(self, files: Iterable[Path]) -> bool:
        return not self._loaded.isdisjoint(map(str, files))

    def learn(self, modules: dict[str, bool], variables: list[str]) -> None:
        """Note what a run imported, and which environment variables it set."""
        self._wanted |= {name: modules[name] for name in modules if name not in self._offered}
        self._variables_set.update(variables)

    def preload(self) -> None:
        """Import what earlier runs had to, so that later ones need not."""
        if self._wanted or self.is_cold:
            state = self._ask(self._wanted)
            self._offered.update(self._wanted)
            self._wanted = {}
            self._loaded = set(state["files"])
            self._variables_read = set(state["variables"])
            if state["threads"] > 1:
                raise Unfit  # a fork would lose the thread
        if self._variables_read & self._variables_set:
            raise Unfit  # a library has read a setting that the tests mean to change first

    def run(self, limit: float | None) -> int | None:
        """Fork one run. Gives its exit code, or None if time ran out."""
        in_time = supervise(self._ask(None), self._has_answer, limit)
        code = int(self._answer())
        return code if in_time else None

    def close(self) -> None:
        os.close(self._orders)
        os.close(self._answers)
        try:
            supervise(self._process.pid, lambda _: True, None)
        finally:
            self._process.wait()

    def _ask(self, order: dict[str, bool] | None) -> Any:
        with suppress(BrokenPipeError), open(self._orders, "wb", closefd=False) as orders:
            orders.write(json.dumps(order).encode() + b"\n")
        return self._answer()

    def _answer(self) -> Any:
        deadline = time.monotonic() + ANSWER_SECONDS
        while not self._has_answer(POLL_SECONDS):
            check_stop()
            if time.monotonic() > deadline:
                raise Unfit
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def _has_answer(self, seconds: float) -> bool:
        if b"\n" not in self._unread and select.select([self._answers], [], [], seconds)[0]:
            if not (data := os.read(self._answers, 1 << 16)):
                raise Unfit
            self._unread += data
        return b"\n" in self._unread
