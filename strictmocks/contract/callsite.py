"""Finding the application's line behind a call."""

import linecache
import sys
from pathlib import Path
from types import FrameType
from typing import NamedTuple

# Frames of these packages lie between the application and a check.
_INTERMEDIARIES = frozenset(
    {"strictmocks", "bullmq", "rq", "arq", "redis", "sqlalchemy", "greenlet", "mutmut"}
    | {"asyncio", "concurrent", "contextlib", "functools", "threading", "unittest"}
)


class CallSite(NamedTuple):
    path: str
    line: int
    function: str

    def __str__(self) -> str:
        path = Path(self.path)
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return f"{shown}:{self.line} in {self.function}"

    @property
    def source(self) -> str:
        return linecache.getline(self.path, self.line).strip()


def call_site(frame: FrameType | None = None) -> CallSite:
    """The innermost line that belongs to neither strictmocks nor a library that it runs."""
    frame = outside_frame(frame)
    return CallSite(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def outside_frame(frame: FrameType | None = None) -> FrameType:
    frame = frame or sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _INTERMEDIARIES:
        frame = frame.f_back
    return frame
