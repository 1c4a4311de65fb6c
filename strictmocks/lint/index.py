"""Which files may use or define a name, found without parsing them."""

import os
import re
import string
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from strictmocks.lint.project import Project

_WORD = (string.ascii_letters + string.digits + "_$").encode()
_ONLY_WORDS = bytes(byte if byte in _WORD or byte > 127 else 32 for byte in range(256))
# Each begins with a literal, which `re` finds many times faster than one of several.
_IMPORTS = [re.compile(rb"import (?:[({][^)}]{0,4000}|.*)"), re.compile(rb"from \S+")]
_REQUIRES = re.compile(rb"require\([^)\n]{0,200}")
_JOB = re.compile(rb"async def (\w+)")

Words = defaultdict[bytes, set[Path]]


class Index:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._users: Words = defaultdict(set)  # of every word, in the files that were asked about
        self._split: set[Path] = set()

    def users(self, name: str, home: Path, aliases: Iterable[str]) -> set[Path]:
        """The files that have this name, among its home and those that import an alias."""
        found: set[Path] = set()
        for files in [{home}, *(self._importers[_last_word(alias)] for alias in aliases)]:
            for path in files - self._split:
                self._split.add(path)
                _note(self._users, path, self._project.content(path))
            found |= files & self._users[name.lstrip("#").encode()]
        return found

    def definers(self, coroutine: str) -> set[Path]:
        return self._definers[coroutine.encode()]

    @cached_property
    def _importers(self) -> Words:
        return self._scan([*_IMPORTS, _REQUIRES])

    @cached_property
    def _definers(self) -> Words:
        return self._scan([_JOB])

    def _scan(self, patterns: list[re.Pattern[bytes]]) -> Words:
        words: Words = defaultdict(set)
        for path in self._project.paths:
            content = self._project.content(path)
            _note(words, path, b" ".join(b" ".join(each.findall(content)) for each in patterns))
        return words


def _note(words: Words, path: Path, text: bytes) -> None:
    for word in set(text.translate(_ONLY_WORDS).split()):
        words[word].add(path)


def _last_word(name: str) -> bytes:
    """`queue` for the file name `mail-queue`."""
    return os.fsencode(name).translate(_ONLY_WORDS).rpartition(b" ")[2]
