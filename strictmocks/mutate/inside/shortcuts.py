"""A plugin for forked runs only: leaves out work that cannot matter to the listed tests.

A shortcut that loses a test costs only a second opinion, since a fresh process decides every miss.

PYTEST_DONT_REWRITE
"""

import sys
from functools import cache
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.option.tbstyle = "no"  # nobody reads the traceback of a catch


@cache
def listed() -> dict[Path, set[str]]:
    """The listed files and folders, with the classes and functions listed in each; "" is all."""
    request = sys.modules["_strictmocks_probe"].request
    names: dict[Path, set[str]] = {}
    for file, _, name in (test.partition("::") for test in request["tests"]):
        first = name.partition("::")[0].partition("[")[0]
        names.setdefault(Path(request["project"], file), set()).add(first)
    return names


@cache
def is_listed_whole(path: Path) -> bool:
    return "" in listed().get(path, ()) or (path != path.parent and is_listed_whole(path.parent))


@pytest.hookimpl(tryfirst=True)
def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """pytest does not ask about the listed paths, or the folders that hold them."""
    return None if is_listed_whole(collection_path) else True


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: pytest.Collector, name: str) -> list[pytest.Item] | None:
    if not isinstance(collector, pytest.Module) or is_listed_whole(collector.path):
        return None
    return None if name in listed().get(collector.path, ()) else []
