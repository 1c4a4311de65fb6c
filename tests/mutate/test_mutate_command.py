"""Each verdict and option, from bug files to output, with real runs of pytest."""

import pytest

from support.projects import CALC, Project

TESTS = """
    import os, pathlib, time, unittest, pytest
    from calc import double

    def test_double():
        assert double(3) == 6  # words in the source

    def test_zero():
        assert double(0) == 0

    @pytest.mark.parametrize("n", [0, 1, 2])
    def test_cases(n):
        assert double(n) == n + n

    class TestOld(unittest.TestCase):
        def test_subtests(self):
            for n in range(2):
                with self.subTest(n=n):
                    self.assertEqual(double(n), n + n)

    @pytest.fixture
    def checked_afterwards():
        yield
        if double(1) != 2:
            error = RuntimeError("violation")
            error.add_note("rule: colon-id")
            raise error

    def test_teardown(checked_afterwards): ...

    @pytest.fixture
    def checked_before():
        assert double(1) == 2

    def test_setup(checked_before): ...

    @pytest.mark.skip
    def test_skipped(): ...

    @pytest.mark.xfail
    def test_xfailed(): ...

    def test_wraps():
        try:
            double(1)
        except Exception as error:
            raise RuntimeError("job failed") from error

    def test_red():
        assert False

    def test_first():
        os.environ["FIRST_RAN"] = "1"

    def test_needs_first():
        assert os.environ.pop("FIRST_RAN")

    def test_every_other_time():
        if double(1) != 2:
            counter = pathlib.Path(os.environ["COUNTER"])
            counter.write_text(counter.read_text() + ".")
            assert len(counter.read_text()) % 2
"""


def red(*names):
    return {"red": [f"test_calc.py::{name}" for name in names]}


BUGS = {
    "caught": ("caught", red("test_cases", "test_double") | {"green": ["test_calc.py::test_zero"]}),
    "caught-in-a-subtest": ("caught", red("TestOld::test_subtests")),
    "caught-at-teardown": ("caught", red("test_teardown") | {"fails_with": "colon-id"}),
    "caught-by-any-error": ("caught", {"replace": "n / 0"}),
    "caught-named-import": (
        "caught",
        {"find": "def double", "replace": "def triple", "fails_with": "ImportError"},
    ),
    "stale-anchor": ("stale", {"find": "n * 22"}),
    "stale-test": ("stale", red("test_doubel")),
    "stale-skip": ("stale", red("test_skipped")),
    "stale-xfail": ("stale", red("test_xfailed")),
    "invalid": ("invalid", {"replace": "n *"}),
    "baseline-red": ("baseline-red", red("test_red")),
    "baseline-red-alone": ("baseline-red", red("test_needs_first")),
    "crashed": ("crashed", {"replace": "__import__('os')._exit(0)"}),
    "broken-name": ("broken", {"replace": "m * 2"}),
    "broken-wrapped": ("broken", red("test_wraps") | {"replace": "m * 2"}),
    "broken-setup": ("broken", red("test_setup")),
    "broken-conftest": ("broken", {"file": "settings.py", "find": "1", "replace": "1 / 0"}),
    "not-loaded": ("not-loaded", {"file": "unused.py"}),
    "survived": ("survived", red("test_zero")),
    "wrong-reason": ("wrong-reason", {"fails_with": "words in the source"}),
    "wrong-green": ("wrong-reason", {"green": ["test_calc.py::test_cases"]}),
    "flaky": ("flaky", red("test_every_other_time")),
}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    files = {"test_calc.py": TESTS, "unused.py": CALC, "settings.py": "LEVEL = 1"}
    files |= {
        "conftest.py": "import settings",
        "pytest.ini": "[pytest]\naddopts = -x --lf --sw --pdb",
    }
    project = Project.calc(tmp_path_factory.mktemp("verdicts"), files)
    for name, (_, keys) in BUGS.items():
        project.bug(name, **keys)
    (counter := project.base / "counter").touch()
    before = project.snapshot()
    ran = project.mutate("--jobs", "2", COUNTER=str(counter))
    assert project.snapshot() == before
    assert list(project.temp.iterdir()) == []
    return ran


@pytest.mark.parametrize("name", BUGS)
def test_verdict(everything, name):
    assert everything.verdicts[name] == BUGS[name][0], everything.bugs[name]


def test_the_output_has_a_line_for_each_bug_and_explains_only_the_missed(everything):
    lines = [" ".join(line.split()) for line in everything.out.splitlines()]
    assert everything.code == 1
    assert "caught caught 3 of 5 tests red" in lines
    assert "About caught" not in everything.out
    start = lines.index("survived: survived: About survived")
    assert lines[start + 5 : start + 8] == [
        "- return n * 2",
        "+ return n * 3",
        "test_calc.py::test_zero stayed green.",
    ]
    assert "The nearest match is test_calc.py::test_double" in lines
    assert lines[-1].startswith("22 bugs in ")
    assert lines[-1].endswith(
        ": 5 caught, 1 flaky, 2 wrong-reason, 1 survived, 1 not-loaded, 4 broken, 1 crashed,"
        " 2 baseline-red, 1 invalid, 4 stale"
    )


def test_json_lists_the_red_tests_in_the_order_of_the_ids(everything):
    assert everything.report["version"] == 1
    assert list(everything.bugs) == sorted(BUGS)
    assert (
        everything.bugs["caught"]["red"]
        == red("test_cases[1]", "test_cases[2]", "test_double")["red"]
    )
    assert "in test_calc.py::test_double, with exit code 0" in everything.bugs["crashed"]["cause"]


@pytest.fixture
def project(tmp_path):
    made = Project.calc(tmp_path, {"test_calc.py": TESTS})
    made.bug("a")
    return made


def test_repeats_find_a_catch_that_was_luck(project):
    project.bug("luck", **red("test_every_other_time"))
    (counter := project.base / "counter").write_text(".")
    ran = project.mutate("luck", "--repeat", "2", COUNTER=str(counter))
    assert ran.verdicts == {"luck": "flaky"}


def test_check_runs_no_tests(project):
    project.write({"conftest.py": "raise SystemExit"})
    ran = project.run("mutate", "--check")
    assert (ran.code, ran.out) == (0, "1 of 1 bug can be put back\n")
    project.bug("b", find="return n * 22")
    ran = project.run("mutate", "--check")
    assert ran.code == 1
    assert "The nearest match is at line 2:\n      return n * 2" in ran.out
    assert ran.out.endswith("1 of 2 bugs can be put back\n")


def test_bugs_in_subfolders_are_never_left_out_in_silence(project):
    project.bug("b", into="mutation/slow")
    assert project.mutate("--shard", "2/2").out.startswith("Leaving out 1 bug in subfolders.")
    assert project.run("mutate", "--check").out == "2 of 2 bugs can be put back\n"


def test_shards_share_out_every_bug_once(project):
    for name in "abc":
        project.bug(name, find="absent")
    shards = [project.mutate("--shard", f"{part}/2") for part in (1, 2)]
    assert [list(ran.bugs) for ran in shards] == [["a", "c"], ["b"]]
    assert project.mutate("--shard", "4/4").code == 0


def test_unproven_lists_the_selected_tests_that_no_bug_turns_red(project):
    project.bug("b", find="absent")
    ran = project.mutate("--unproven", "--", "-k", "double or zero or cases or red or setup")
    unproven = red("test_zero", "test_cases[0]", "test_setup")["red"]
    assert ran.report["unproven"] == unproven
    assert "3 tests that no bug turns red\n  " + "\n  ".join(unproven) in ran.out
    assert ran.bugs["a"]["red"] == red("test_double", "test_cases[1]", "test_cases[2]")["red"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--shard", "3/2"], "not I/N"),
        (["--shard", "0/2"], "not I/N"),
        (["--jobs", "0"], "not above zero"),
        (["--unproven", "--shard", "1/2"], "cannot be used with --shard"),
        (["--check", "--unproven"], "--check runs no tests"),
        (["--auto", "a", "b"], "--auto b"),
        (["--also-copy", "nowhere"], "--also-copy nowhere: there is no such path"),
        (["--", "--no-such-option"], "unrecognized arguments: --no-such-option"),
        (["--unproven", "--", "-k", "test_red"], "no selected test passes"),
        (["--shard", "2/2", "--html", "calc.py/x"], "cannot write the report calc.py/x"),
    ],
)
def test_wrong_usage_exits_2(project, words, message):
    ran = project.run("mutate", *words)
    assert ran.code == 2
    assert message in ran.err
    assert list(project.temp.iterdir()) == []


def test_files_as_people_save_them(tmp_path):
    def saved(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    test = "from café import greet\n\ndef test_grüß():\n    assert greet() == 'grüß'\n"
    bug = (
        'title = "Grüße ☃"\nred = ["my tests/test_é.py::test_grüß"]\n[[edit]]\nfile = "café.py"\n'
        "find = '''\ndef greet():\n    return 'grüß'\n'''\nreplace = \"def greet(): ...\"\n"
    )
    files = {"café.py": "def greet():\n    return 'grüß'\n", "my tests/test_é.py": test}
    files["mutation/no greeting.toml"] = bug
    ran = Project(tmp_path, {name: saved(text) for name, text in files.items()}).mutate(
        cwd="my tests"
    )
    assert (ran.code, ran.verdicts) == (0, {"no greeting": "caught"})
