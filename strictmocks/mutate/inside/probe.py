"""The pytest plugin of a run: picks the requested tests, and logs how each one ends.

PYTEST_DONT_REWRITE
"""

import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
MAX_TEXT = 20_000
#: Holds the running test's id for reach.py, or nothing while code runs on behalf of many tests.
CURRENT_TEST = "STRICTMOCKS_TEST"
ID = pytest.StashKey[str]()

#: The fork server waits in one of these: before any conftest.py is loaded, or before collection.
pauses: dict[str, Callable[[], None]] = {}
#: The modules that the fork server has imported.
preloaded: set[str] = set()
request: dict[str, Any] = {}
# Bound early, because tests replace such things.
write, dumps = os.write, json.dumps
environment: dict[str, str] = {}
changed_variables: set[str] = set()


def log(event: str, **fields: Any) -> None:
    write(request["log"], dumps({"event": event, **fields}).encode() + b"\n")


def id_of(node: pytest.Item | pytest.Collector) -> str:
    """The node's id from the project's root, wherever pytest has put its rootdir."""
    _, separator, name = node.nodeid.partition("::")
    return Path(os.path.relpath(node.path, request["project"])).as_posix() + separator + name


def describe(error: BaseException | None, seen: set[int]) -> str:
    if error is None or id(error) in seen:
        return ""
    seen.add(id(error))
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    linked = [*grouped, error.__cause__ or error.__context__]
    own = "".join(traceback.format_exception_only(error))
    return own + "".join(describe(other, seen) for other in linked)


def is_breakage(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_breakage, error.exceptions))
    cause = getattr(error, "__cause__", None)  # code often wraps whatever it catches
    return isinstance(error, ImportError | NameError) or isinstance(cause, ImportError | NameError)


def steadying_options(config: pytest.Config) -> list[str]:
    """Options that make runs short and repeatable. They beat `addopts`, and lose to the user's."""
    for_plugin = {
        "xdist": "-n0",
        "pytest_cov": "--no-cov",
        "randomly": "--randomly-seed=0",
        "tmpdir": f"--basetemp={HERE.parent / 't'}",
    }
    present = [
        option for name, option in for_plugin.items() if config.pluginmanager.has_plugin(name)
    ]
    output = ["--tb=short", "--color=no", "--no-header", "--no-summary"]
    return [*present, *output, "--continue-on-collection-errors"]


def read_request() -> None:
    request.update(json.loads((HERE / "request").read_bytes()))
    request["log"] = os.open(HERE / "events", os.O_WRONLY | os.O_APPEND)
    environment.update(os.environ)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, args: list[str]
) -> Generator[None, None, None]:
    if pause := pauses.get("early"):
        pause()
    read_request()
    after_addopts = len(args) - len(early_config.invocation_params.args)
    args[after_addopts:after_addopts] = steadying_options(early_config)
    if request["files"]:
        early_config.known_args_namespace.file_or_dir = request["files"]
    try:
        return (yield)
    except Exception as error:
        output = "".join(traceback.format_exception(error.__cause__ or error, limit=-3))
        log("uncollected", id=".", error=describe(error, set()), output=output)
        log("finished", modules={}, variables=[])
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # A run that stops at its first failure has no complete report.
    vars(config.option).update(maxfail=0, stepwise=False, stepwise_skip=False, usepdb=False)
    if request["files"]:
        config.args = request["files"]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection(session: pytest.Session) -> Generator[None, object, object]:
    if pause := pauses.get("late"):
        pause()
        read_request()
        session.config.args = request["files"]
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.failed:
        output = report.longreprtext[-MAX_TEXT:]
        error = "\n".join(re.findall(r"^E +(.*)", output, re.MULTILINE)) or output
        log("uncollected", id=id_of(collector), error=error, output=output)
    return report


def pytest_itemcollected(item: pytest.Item) -> None:
    item.stash[ID] = id_of(item)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if request["tests"] is not None:
        listed = set(request["tests"])

        def is_listed(test: str) -> bool:
            ends = (match.start() for match in re.finditer(r"/|::|\[|$", test))
            return any(test[:end] in listed for end in ends)

        log("found", ids=[item.stash.get(ID, item.nodeid) for item in items])
        items[:] = [item for item in items if is_listed(item.stash.get(ID, ""))]


def pytest_collection_finish(session: pytest.Session) -> None:
    note_variables()
    seed_hypothesis(session)
    log("collected", ids=[item.stash.get(ID, item.nodeid) for item in session.items])


def pytest_runtest_protocol(item: pytest.Item) -> None:
    os.environ[CURRENT_TEST] = item.stash.get(ID, item.nodeid)


def seed_hypothesis(session: pytest.Session) -> None:
    """Do what `--hypothesis-seed=0` does, without its import of Hypothesis into every project.

    Relies on `hypothesis.core.global_force_seed`, which also turns the example database off.
    """
    if core := sys.modules.get("hypothesis.core"):
        vars(core)["global_force_seed"] = core.global_force_seed or 0
        # A derandomized test keeps its own seed, and Hypothesis warns of that.
        for item in session.items if session.config.pluginmanager.has_plugin("warnings") else ():
            item.add_marker(pytest.mark.filterwarnings("ignore:The --hypothesis-seed=0 option"))


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
    test = os.environ.get(CURRENT_TEST, "")
    if fixturedef.scope != "function":
        os.environ[CURRENT_TEST] = ""
    try:
        return (yield)
    finally:
        os.environ[CURRENT_TEST] = test


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error = call.excinfo.value if call.excinfo and report.failed else None
    vars(report)["strictmocks_probe"] = {
        "id": item.stash.get(ID, item.nodeid),
        "error": describe(error, set()),
        "broken": report.when == "setup" or is_breakage(error),
    }
    if report.when == "call":
        note_variables()
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    # An xdist worker has already logged the reports that reach the controller with a `node`.
    if hasattr(report, "strictmocks_probe") and not hasattr(report, "node"):
        output = report.longreprtext[-MAX_TEXT:] if report.failed else ""
        status = "skipped" if hasattr(report, "wasxfail") else report.outcome
        if not (status == "skipped" and hasattr(report, "context")):  # only a subtest skipped
            log("phase", when=report.when, status=status, output=output, **report.strictmocks_probe)


def note_variables() -> None:
    changed_variables.update(name for name, _ in os.environ.items() ^ environment.items())


def outside_modules() -> dict[str, bool]:
    """The imported modules that no bug can edit, and whether pytest rewrote their asserts."""
    scratch, found = str(HERE.parent), {}
    for name in [name for name in sys.modules if name not in preloaded]:
        try:  # not getattr, which would wake a lazy module
            spec = object.__getattribute__(sys.modules[name], "__spec__")
        except (AttributeError, KeyError):
            continue
        origin = getattr(spec, "origin", None)
        if isinstance(origin, str) and spec.name == name and not origin.startswith(scratch):
            found[name] = type(spec.loader).__name__ == "AssertionRewritingHook"
    return found


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if not hasattr(session.config, "workerinput"):
        log("finished", modules=outside_modules(), variables=sorted(changed_variables))
