"""How a bug could fail to reach the tests, or a fork could differ from a new process."""

import pytest

from strictmocks.mutate.runner import Runner
from support.projects import Project

HARD_TESTS = """
    import importlib.util, inspect, multiprocessing, os, pathlib, runpy, subprocess, sys
    import pytest
    import helper
    from shop import rates

    ROOT = pathlib.Path(__file__).parent.parent

    def output(*command, **keywords):
        return subprocess.check_output(command, text=True, cwd="/", **keywords).strip()

    def test_constant():
        assert rates.RATE == 10

    def test_python_m():
        assert output(sys.executable, "-m", "shop.cli") == "10"

    def test_console_script():
        assert output(pathlib.Path(sys.executable).with_name("shop")) == "10"

    def test_spawn():
        process = multiprocessing.get_context("spawn").Process(target=rates.exit_with_rate)
        process.start()
        process.join()
        assert process.exitcode == 10

    def test_script_by_path():
        assert output(sys.executable, ROOT / "script.py") == "10"

    def test_runpy():
        assert runpy.run_path("script.py")["VALUE"] == 10

    def test_migration():
        spec = importlib.util.spec_from_file_location("one", ROOT / "migrations" / "0001.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        assert module.VALUE == 10

    def test_sql():
        assert pathlib.Path(rates.__file__).with_name("q.sql").read_text() == "SELECT 10"

    def test_getsource():
        assert "RATE = 10" in inspect.getsource(rates)

    def test_conftest(ten):
        assert ten == 10

    def test_rewritten_helper():
        helper.check()

    def test_symlink():
        from shop import alias
        assert alias.RATE == 10

    def test_empty_environment():
        assert output(sys.executable, "-B", "-m", "shop.cli", env={}) == "10"

    def test_in_a_worker():
        assert os.environ["PYTEST_XDIST_WORKER"] and rates.RATE == 10
"""
RATES = "src/shop/rates.py"
HARD_CASES = {
    "constant": RATES,
    "python_m": RATES,
    "console_script": RATES,
    "spawn": RATES,
    "script_by_path": "script.py",
    "runpy": "script.py",
    "migration": "migrations/0001.py",
    "sql": "src/shop/q.sql",
    "getsource": RATES,
    "conftest": "tests/conftest.py",
    "rewritten_helper": "tests/helper.py",
    "symlink": "src/shop/alias.py",
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A src layout, installed editable in a virtual environment inside the tree. It has no git."""
    project = Project(
        tmp_path_factory.mktemp("hard"),
        {
            "src/shop/__init__.py": "",
            RATES: "RATE = 10\n\ndef exit_with_rate():\n    raise SystemExit(RATE)\n",
            "src/shop/cli.py": "from shop.rates import RATE\nprint(RATE)",
            "src/shop/q.sql": "SELECT 10",
            "script.py": "VALUE = 10\nprint(VALUE)",
            "migrations/0001.py": "VALUE = 10",
            "tests/helper.py": "def check():\n    value = 10\n    assert value == 5 + 5",
            "tests/test_hard.py": HARD_TESTS,
            "tests/conftest.py": """
                import pytest
                pytest.register_assert_rewrite("helper")

                @pytest.fixture
                def ten():
                    return 10
            """,
            "pytest.ini": "[pytest]\nfilterwarnings = error",
        },
    )
    (project.root / "src/shop/alias.py").symlink_to(project.root / RATES)
    site = project.make_environment(project.root / "env")
    (site / "shop.pth").write_text(str(project.root / "src"))
    project.write({"env/bin/shop": f"#!/bin/sh\nexec '{project.python}' -c 'import shop.cli'"})
    (project.root / "env/bin/shop").chmod(0o755)
    for case, file in (HARD_CASES | {"empty_environment": RATES, "in_a_worker": RATES}).items():
        # Same-size edits, made within a second of each other.
        keys = {"fails_with": "assert 11 == "} if case == "rewritten_helper" else {}
        project.bug(case, file, "10", "11", red=[f"tests/test_hard.py::test_{case}"], **keys)
    return project


def count_fresh_runs(patch):
    runs, real = [], Runner._run_fresh
    patch.setattr(Runner, "_run_fresh", lambda *arguments: runs.append(1) or real(*arguments))
    return runs


@pytest.fixture(scope="module")
def hard(shop):
    before = shop.snapshot()
    with pytest.MonkeyPatch.context() as patch:
        fresh_runs = count_fresh_runs(patch)
        ran = shop.mutate(*HARD_CASES, PYTHONDONTWRITEBYTECODE="")
    assert fresh_runs == []
    assert shop.snapshot() == before
    return ran


@pytest.mark.parametrize("case", HARD_CASES)
def test_a_forked_run_reaches_the_hard_case(hard, case):
    assert hard.verdicts[case] == "caught", hard.bugs[case]


def test_an_xdist_worker_is_reached(shop):
    ran = shop.mutate("in_a_worker", "--", "-p", "xdist.plugin", "-n", "1")
    assert ran.verdicts == {"in_a_worker": "caught"}, ran.out


def test_a_subprocess_with_an_empty_environment_is_named_as_out_of_reach(shop):
    ran = shop.mutate("empty_environment")
    assert ran.code == 1
    assert "env/bin/python without passing on PYTHONPATH" in ran.bugs["empty_environment"]["cause"]


def twice(project, **keys):
    project.bug("a", **keys)
    project.bug("b", **keys)
    return project


BOTH_CAUGHT = {"a": "caught", "b": "caught"}


def test_installed_plugins_work_under_filterwarnings_error(tmp_path, monkeypatch):
    """Also: Hypothesis draws the same examples in each run, and replays none from the last."""
    test = """
        import os
        from hypothesis import given, settings, strategies as st
        from calc import double

        @settings(derandomize=True, max_examples=1)
        @given(st.none())
        def test_with_its_own_seed(nothing): ...

        @settings(max_examples=5, deadline=None, derandomize=False)
        @given(st.integers(1))
        def test_double(n):
            if double(1) == 2:
                with open(os.environ["DRAWN"], "a") as drawn:
                    print(n, file=drawn)
            assert "PYTEST_XDIST_WORKER" not in os.environ
            assert double(n) == n + n
    """
    ini = "[pytest]\nfilterwarnings = error\nasyncio_default_fixture_loop_scope = function"
    files = {"test_calc.py": test, "pytest.ini": ini + "\naddopts = -n 2"}
    project = twice(Project.calc(tmp_path, files), green=["test_calc.py::test_with_its_own_seed"])
    fresh_runs, drawn = count_fresh_runs(monkeypatch), tmp_path / "drawn"
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    ran = project.mutate(PYTEST_DISABLE_PLUGIN_AUTOLOAD="", DRAWN=str(drawn))
    assert (ran.verdicts, fresh_runs) == (BOTH_CAUGHT, []), ran.out
    numbers = drawn.read_text().split()
    assert numbers == numbers[:5] * 3


@pytest.fixture
def with_library(tmp_path):
    def make(library, conftest):
        project = twice(Project.calc(tmp_path, {"conftest.py": conftest}))
        (project.make_environment(tmp_path / "env") / "library.py").write_text(library)
        return project

    return make


def test_a_library_is_imported_once_for_all_runs_and_keeps_its_rewritten_asserts(
    with_library, monkeypatch
):
    library = "import os\nopen(os.environ['IMPORTS'], 'ab', buffering=0).write(b'.')\n"
    library += "def pytest_runtest_call():\n    import calc\n    assert calc.double(1) == 2"
    project = with_library(library, "pytest_plugins = ['library']")
    twice(project, fails_with="assert 3 == 2")
    fresh_runs, imports = count_fresh_runs(monkeypatch), project.base / "imports"
    ran = project.mutate("--", "-W", "error::pytest.PytestWarning", IMPORTS=str(imports))
    assert (ran.verdicts, fresh_runs) == (BOTH_CAUGHT, []), ran.out
    assert imports.read_text() == ".."  # to learn of it, and to preload it


def test_no_test_meets_a_library_that_read_its_settings_before_conftest_set_them(with_library):
    conftest = """
        import os
        os.environ["DATABASE"] = "for tests"
        import library

        def pytest_runtest_call():
            with open(os.environ["USED"], "a") as used:
                print(library.DATABASE, file=used)
    """
    project = with_library("import os\nDATABASE = os.getenv('DATABASE')", conftest)
    used = project.base / "used"
    assert project.mutate("a", DATABASE="real", USED=str(used)).verdicts == {"a": "caught"}
    assert set(used.read_text().splitlines()) == {"for tests"}


def test_a_library_with_a_thread_is_not_forked(with_library, monkeypatch):
    library = "from threading import *\nThread(target=Event().wait, daemon=True).start()"
    fresh_runs = count_fresh_runs(monkeypatch)
    assert with_library(library, "import library").mutate("a").verdicts == {"a": "caught"}
    assert len(fresh_runs) == 3


def test_a_failure_that_only_a_fork_has_is_not_a_catch(with_library):
    conftest = """
        import os, library

        def pytest_runtest_call():
            assert library.PID == os.getpid()
    """
    project = with_library("import os\nPID = os.getpid()", conftest)
    project.bug("a", replace="2 * n")
    assert project.mutate("a").verdicts["a"] == "survived"


def test_a_fork_server_that_dies_is_replaced_by_fresh_processes(with_library):
    conftest = """
        import os, library

        def pytest_runtest_call():
            if library.PID == os.getppid():
                os.kill(library.PID, 9)
    """
    project = with_library("import os\nPID = os.getpid()", conftest)
    assert project.mutate("a").verdicts == {"a": "caught"}


PLUGIN = """
import os

def pytest_sessionstart():
    {}
    open(os.environ["SESSIONS"], "ab", buffering=0).write(b".")
"""


@pytest.mark.parametrize(
    ("files", "line", "sessions"),
    [({}, "", 1), ({"conftest.py": ""}, "", 5), ({}, "import calc", 6)],
    ids=["one for all runs", "a conftest", "a plugin imports the file"],
)
def test_a_session_is_shared_only_without_a_conftest_and_the_edited_file(
    tmp_path, monkeypatch, files, line, sessions
):
    test = """
        from calc import double

        def test_double(cache):
            assert cache.get("ran", None) is None
            cache.set("ran", True)
            assert double(3) == 6
    """
    files = files | {"plugin.py": PLUGIN.format(line), "test_calc.py": test, "test_b.py": test}
    project = twice(Project.calc(tmp_path, files))
    project.bug("b", red=["test_b.py"])
    fresh_runs, log = count_fresh_runs(monkeypatch), tmp_path / "sessions"
    ran = project.mutate("--", "-p", "plugin", SESSIONS=str(log))
    assert (ran.verdicts, fresh_runs, log.read_text()) == (BOTH_CAUGHT, [], "." * sessions)
