"""A swallowed violation fails the test, and shows the application's line, under each runner."""

import sys

import pytest

APP = """
async def notify(queue, id="a:1"):
    try:
        await queue.add("push", {}, {"jobId": id})
    except Exception:
        return False
"""
HEAD = """
import asyncio, threading, unittest
import pytest, strictmocks
from strictmocks import StrictQueue
from app import notify
"""
SWALLOWERS = """
from hypothesis import given, strategies as st

def test_sync(strict_queue):
    asyncio.run(notify(strict_queue))

@pytest.mark.asyncio
async def test_asyncio(strict_queue):
    await notify(strict_queue)

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_anyio(strict_queue, anyio_backend):
    await notify(strict_queue)

class Case(unittest.IsolatedAsyncioTestCase):
    async def test_case(self):
        await notify(StrictQueue())

def test_thread(strict_queue):
    thread = threading.Thread(target=lambda: asyncio.run(notify(strict_queue)))
    thread.start()
    thread.join()

@given(st.integers())
def test_hypothesis(n):
    asyncio.run(notify(StrictQueue(), f"a:{n}"))

@given(st.integers(min_value=0))
def test_shrinks(n):
    with strictmocks.scope():
        asyncio.run(notify(StrictQueue(), f"a:{n}" if n >= 10 else "a"))
"""


@pytest.fixture
def run(pytester):
    pytester.makepyfile(app=APP)
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function\npythonpath = .")

    def run(body, *args):
        pytester.makepyfile(test_it=HEAD + body)
        return pytester.runpytest_subprocess(*args)

    return run


@pytest.mark.parametrize("args", [(), ("-n", "1")], ids=["plain", "xdist"])
def test_every_runner(run, args):
    result = run(SWALLOWERS, *args)
    result.assert_outcomes(failed=7)
    assert result.stdout.str().count("at app.py:3 in notify") >= 7
    result.stdout.fnmatch_lines(["*The job id is 'a:10'*"])
    result.stdout.no_fnmatch_line("*strictmocks/contract/*.py:*: *")  # a line of a traceback


def test_fixtures_markers_and_earlier_failures(run):
    result = run("""
@pytest.fixture
def in_setup():
    asyncio.run(notify(StrictQueue()))

@pytest.fixture
def in_teardown():
    yield
    asyncio.run(notify(StrictQueue()))

def test_setup(in_setup): pass
def test_teardown(in_teardown): pass

def test_already_failed():
    queue = StrictQueue()
    for id in ("a:1", "same", "same"):
        asyncio.run(notify(queue, id))
    assert "own" == "failure"

class Case(unittest.TestCase):
    def test_already_failed(self):
        asyncio.run(notify(StrictQueue(), "b:2"))
        self.fail("own")

@pytest.mark.strictmocks(allow=["colon-id"])
def test_allowed():
    assert asyncio.run(notify(StrictQueue())) is None

@pytest.mark.strictmocks("colon-id")
def test_bad_marker(): pass

@pytest.mark.xfail(strict=True)
def test_xfail():
    asyncio.run(notify(StrictQueue()))
""")
    result.assert_outcomes(failed=3, passed=2, errors=2, xfailed=1)
    result.stdout.fnmatch_lines(
        [
            "*write the marker as*",
            "*'own' == 'failure'*",
            "*[[]colon-id]*",
            "*Adds dropped as duplicates (1)*",
            "*'b:2'*",
        ]
    )


def test_a_module_scoped_broker_persists_and_reports_to_each_test(run):
    result = run("""
@pytest.fixture(scope="module", autouse=True)
def broker():
    with strictmocks.Broker() as broker:
        yield broker

def test_first():
    asyncio.run(notify(StrictQueue("q"), "kept"))
    asyncio.run(notify(StrictQueue("q")))

def test_second(broker):
    broker.queue("q").assert_enqueued(jobId="kept")

def test_third():
    asyncio.run(notify(StrictQueue("q")))
""")
    result.assert_outcomes(failed=2, passed=1)


def test_the_projects_setting(run, pytester):
    pytester.makepyprojecttoml('[tool.strictmocks]\nallow = ["node-only"]')
    run("def test(strict_queue): asyncio.run(notify(strict_queue))").assert_outcomes(passed=1)
    pytester.makepyprojecttoml('[tool.strictmocks]\nallow = ["colonid"]')
    run("").stderr.fnmatch_lines(["ERROR: *pyproject.toml: unknown rule 'colonid'*"])


def test_plain_unittest_needs_no_setup(pytester):
    pytester.makepyfile(
        app=APP,
        test_it=HEAD
        + """
class Case(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.queue = StrictQueue("q")

    async def test_a_swallowed(self):
        await notify(self.queue, "stored")
        await notify(self.queue)

    async def test_b_seen_and_empty(self):
        self.queue.assert_not_enqueued()
        with self.assertRaises(strictmocks.ContractError):
            await self.queue.add("push", {}, {"jobId": "a:1"})
""",
    )
    result = pytester.run(sys.executable, "-m", "unittest", "test_it")
    result.stderr.fnmatch_lines(["FAIL: test_a_swallowed*", "*at app.py:3*", "FAILED (failures=1)"])


def test_an_unused_plugin_imports_nothing_heavy(pytester):
    pytester.makepyfile("""
import sys

def test():
    assert not {"bullmq", "redis", "fakeredis", "lupa", "rich", "hypothesis"} & sys.modules.keys()
""")
    pytester.runpytest_subprocess("--disable-plugin-autoload", "-p", "strictmocks").assert_outcomes(
        passed=1
    )
