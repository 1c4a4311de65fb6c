"""One call on a double, and what the caller's source says about it."""

import ast
import tokenize
import warnings
from collections.abc import Callable
from functools import cache
from itertools import islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

from strictmocks.queues.calls import RQ_METHODS, find_enqueues

METHODS = frozenset({"add", "addBulk", "enqueue_job", *RQ_METHODS})
CONSTRUCTORS = frozenset({"Queue", "Worker"})


class Observed(NamedTuple):
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    caller: FrameType
    is_async: bool
    kind: type | None  # the fake's class, or the class that the mock imitates


Observer = Callable[[Observed], None]


class Written(NamedTuple):
    """A call as its source has it."""

    method: str = ""
    is_awaited: bool = False
    library: str | None = None  # whose enqueue or constructor it is, if the file shows that


def written(frame: FrameType) -> Written:
    """The call that this frame is making."""
    return _written(frame.f_code.co_filename, frame.f_code, frame.f_lasti)


@cache
def _written(path: str, code: CodeType, offset: int) -> Written:
    _, line, _, column = next(islice(code.co_positions(), offset // 2, None))
    return _calls_in(path).get((line, column), Written())


@cache
def _calls_in(path: str) -> dict[tuple[int | None, int | None], Written]:
    """By where each call ends: the calls of a chain all start in one place."""
    try:
        # Not `linecache`, which calls `os.stat`: the running test may have patched that.
        with tokenize.open(path) as file, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError, RecursionError):  # not the source that is running
        return {}
    libraries: dict[ast.AST, str] = {found.call: found.library for found in find_enqueues(tree)}
    awaited, from_bullmq, calls = set(), set(), {}
    for node in ast.walk(tree):  # outermost first
        if isinstance(node, ast.Await):
            awaited.add(node.value)
        elif isinstance(node, ast.ImportFrom) and node.module == "bullmq":
            from_bullmq |= {alias.asname or alias.name for alias in node.names}
        elif isinstance(node, ast.Call):
            calls[node] = getattr(node.func, "attr", "")
    for node, method in calls.items():
        root = getattr(getattr(node.func, "value", node.func), "id", "")
        if method not in METHODS and (root == "bullmq" or root in from_bullmq):
            libraries[node] = "bullmq"
    return {
        (node.end_lineno, node.end_col_offset): Written(
            method, node in awaited, libraries.get(node)
        )
        for node, method in calls.items()
    }
