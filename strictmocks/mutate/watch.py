"""Which folders of the copy a run has touched, so that a large tree is not read after each."""

import ctypes
import os
import struct
import sys
from collections.abc import Mapping
from pathlib import Path

# From inotify(7): every event but those of reading.
CHANGES = 0xFCE
#: A folder has moved, and its subfolders with it; or events were lost.
LOST_TRACK = 0x800 | 0x4000
EVENT = struct.Struct("iIII")

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


class Watch:
    """Errs towards "touched": only a folder that the kernel vouches for counts as untouched."""

    def __init__(self) -> None:
        self._descriptor = _inotify()
        self._folders: dict[int, str] = {}

    def add(self, folders: Mapping[str, Path]) -> None:
        """Watch these folders from now on: what has happened in them so far is forgotten."""
        self.untouched()
        for name, path in folders.items():
            if _libc and self._descriptor is not None:
                number = _libc.inotify_add_watch(self._descriptor, os.fsencode(path), CHANGES)
                if number >= 0:  # a user may have only so many
                    self._folders[number] = name

    def untouched(self) -> set[str]:
        """The folders in which nothing has changed since they were added."""
        for number, mask in self._events():
            self._folders.pop(number, None)
            if mask & LOST_TRACK:
                self._folders.clear()
        return set(self._folders.values())

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _events(self) -> list[tuple[int, int]]:
        events = []
        while self._descriptor is not None:
            try:
                data, offset = os.read(self._descriptor, 1 << 16), 0
            except BlockingIOError:
                break
            while offset < len(data):
                number, mask, _, name_length = EVENT.unpack_from(data, offset)
                events.append((number, mask))
                offset += EVENT.size + name_length
        return events


def _inotify() -> int | None:
    descriptor: int = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if _libc else -1
    return descriptor if descriptor >= 0 else None
