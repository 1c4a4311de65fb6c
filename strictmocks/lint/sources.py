"""Which files lint reads, and turning one into a module."""

import codecs
import importlib
import importlib.util
import io
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from strictmocks.contract.errors import MissingDependency
from strictmocks.contract.extras import require
from strictmocks.lint import model as m
from strictmocks.lint import python

JAVASCRIPT_SUFFIXES = (".ts", ".tsx", ".js", ".jsx", ".mts", ".cts", ".mjs", ".cjs")
SUFFIXES = (".py", *JAVASCRIPT_SUFFIXES)
LARGEST_FILE = 2 * 1024 * 1024
TOO_DEEP = "skipped: it is nested too deeply"

_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Not a set's add, with its one plain argument. A method of RQ's or arq's.
_ADD = re.compile(rb"\.add[(<](?![\w.]*\))")
_ENQUEUE = re.compile(rb"\.enqueue(_job|_call|_at|_in)?[(,]")
_QUEUE_WORDS = (b"ueue", b"jobId", b"removeOn", b"QUEUE", b"q.add", b"Q.add", b"deduplication")


class Problem(NamedTuple):
    """Why a file was not checked, or not all of it."""

    path: Path
    cause: str
    is_error: bool = False  # the file is at fault, not one of lint's limits


class Unreadable(Exception):
    def __init__(self, cause: str, *, is_error: bool = False) -> None:
        super().__init__(cause)
        self.is_error = is_error


def read(path: Path) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > LARGEST_FILE:
                raise Unreadable("skipped: it is larger than 2 MB")
            return file.readall()
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}", is_error=True) from None


def may_enqueue(path: Path, content: bytes) -> bool:
    """Whether parsing could find anything. This search is what keeps lint fast."""
    if b"bullmq" in content or content.startswith(_UTF_16):
        return True
    if path.suffix == ".py" and (_ENQUEUE.search(content) or b".prepare_data(" in content):
        return True
    if b".add" not in content:
        return False
    if b".addBulk" in content or b"queueName" in content:
        return True
    return bool(_ADD.search(content)) and any(word in content for word in _QUEUE_WORDS)


@cache
def javascript_obstacle() -> str | None:
    """What keeps lint from reading JavaScript and TypeScript, if anything does."""
    try:
        for name in ("tree_sitter", "tree_sitter_javascript", "tree_sitter_typescript"):
            require(name, extra="lint-js")
    except MissingDependency as error:
        return str(error)
    return None


def lowered(path: Path, content: bytes) -> m.Module:
    if content.startswith(_UTF_16):
        raise Unreadable("is UTF-16: save it as UTF-8", is_error=True)
    try:
        if path.suffix == ".py":
            python.lower(module := m.Module(path, importlib.util.decode_source(content)))
        else:
            text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace")  # as Node does
            module = m.Module(path, text.read())
            importlib.import_module("strictmocks.lint.javascript").lower(module)
    except (RecursionError, MemoryError):  # the second is Python's parser running out of stack
        raise Unreadable(TOO_DEEP) from None
    except (UnicodeError, LookupError) as error:
        raise Unreadable(f"cannot be decoded: {error}", is_error=True) from None
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise Unreadable(TOO_DEEP) from None
        where = f" on line {error.lineno}" if error.lineno else ""
        raise Unreadable(f"syntax error{where}: {error.msg}", is_error=True) from None
    return module
