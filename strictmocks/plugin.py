"""pytest hooks that open a scope around each test, and fail it for what that collects."""

import functools
import inspect
from collections.abc import Generator

import pytest

from strictmocks.contract import settings
from strictmocks.contract.errors import UsageError
from strictmocks.contract.rules import expand
from strictmocks.contract.scopes import TestScope
from strictmocks.fixtures import queues, stores

_SCOPE = pytest.StashKey[TestScope]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("strictmocks")
    group.addoption(
        "--strictmocks-redis", metavar="URL", help="run strict queues on this empty Redis database"
    )
    # Two flags, since one with an optional value would take the path that follows it.
    for flag, mode, purpose in (
        ("--strictmocks-audit", "fail", "fail each test that gives a mock a bad enqueue"),
        ("--strictmocks-audit=report", "report", "list those enqueues, and fail no test"),
    ):
        group.addoption(
            flag, action="store_const", const=mode, dest="strictmocks_audit", help=purpose
        )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "strictmocks(allow=[...]): turn these strictmocks rules off")
    for fixtures in (queues, stores):  # `pytest_plugins` would scan every entry point again
        config.pluginmanager.register(fixtures)
    url = config.option.strictmocks_redis
    if url and getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("--strictmocks-redis has one database to use: leave out -n")
    config.add_cleanup(functools.partial(setattr, settings, "run", settings.run))
    settings.run = settings.Run(config.rootpath, url)
    try:
        settings.allowed_in(config.rootpath)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    if mode := config.option.strictmocks_audit:
        from strictmocks.audit.plugin import Audit

        config.pluginmanager.register(Audit(config, fails_tests=mode == "fail"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    scope = item.stash[_SCOPE] = TestScope().__enter__()
    for marker in item.iter_markers("strictmocks"):
        if marker.args or marker.kwargs.keys() != {"allow"}:
            raise UsageError('write the marker as @pytest.mark.strictmocks(allow=["colon-id"])')
        scope.allowed |= expand(marker.kwargs["allow"])
    try:
        yield
    except BaseException as failure:
        scope.take_over()
        scope.judge(failure)
        raise
    scope.take_over()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    scope = item.stash[_SCOPE]
    function = getattr(item, "function", None)
    function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
    if code := function and getattr(inspect.unwrap(function), "__code__", None):
        scope.owners.add(code)
    try:
        yield
    except BaseException as failure:
        scope.judge(failure)
        raise
    # A unittest case reports its failure to pytest, and raises nothing.
    failures = getattr(item, "_excinfo", None)
    scope.judge(failures[0].value if failures else None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    scope = item.stash[_SCOPE]
    del item.stash[_SCOPE]
    try:
        yield
    except BaseException as failure:
        scope.__exit__(None, failure, None)
        raise
    scope.__exit__(None, None, None)
