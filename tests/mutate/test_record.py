import pytest

from strictmocks.mutate import origins
from strictmocks.mutate.bugs import Edit, read_bug
from support.projects import CALC, TEST_CALC, Project

BUGGY = CALC.replace("n * 2", "n ** 2")
UNDO = (Edit("calc.py", "return n * 2", "return n ** 2"),)


@pytest.fixture
def project(tmp_path):
    made = Project.calc(tmp_path, {"NOTES.md": "old", "empty.py": "", "logo": b"\0a"})
    made.commit()
    return made


def recorded(project, name):
    return read_bug(project.root / "mutation" / f"{name}.toml", name)


def test_an_uncommitted_edit_is_recorded_with_uncommitted_tests(project):
    more = "\ndef test_four(): assert double(4) == 8\ndef test_two(): assert double(2) == 4\n"
    project.write({"calc.py": BUGGY, "test_calc.py": TEST_CALC + more, "NOTES.md": "new"})
    project.write({"logo": b"\0b"})
    before = project.snapshot()
    ran = project.run("record", "squares-it")
    bug = recorded(project, "squares-it")
    assert (ran.code, bug.title, bug.edits) == (0, "Squares it", UNDO)
    assert bug.red == ("test_calc.py::test_double", "test_calc.py::test_four")
    assert "Undo your edits to calc.py" in ran.out
    assert {path: state for path, state in project.snapshot().items() if path in before} == before


def test_a_fix_is_undone_in_the_source_only(project):
    project.write({"calc.py": BUGGY, "test_calc.py": ""})
    project.commit()
    project.write({"calc.py": CALC, "test_calc.py": TEST_CALC})
    fix = project.commit("Double, not square")
    # A later change on the very next line, which a three-way merge refuses.
    project.write({"calc.py": CALC.replace("(n)", "(n: int)"), "mutation/b.toml": "old"})
    assert project.run("record", "b", "--from-commit", fix, "--force").code == 0
    bug = recorded(project, "b")
    assert (bug.title, bug.edits) == ("Without the fix: Double, not square", UNDO)
    assert bug.red == ("test_calc.py::test_double",)


def test_a_fix_is_undone_where_its_line_now_occurs_twice(project):
    project.write({"calc.py": BUGGY + "\n\nX = 1\n"})
    project.commit()
    project.write({"calc.py": CALC + "\n\nX = 1\n"})
    fix = project.commit()
    later = "\n\nX = 1\n" + CALC.replace("double", "twice")
    project.write({"calc.py": (CALC + later).replace("\n", "\r\n").encode()})
    assert [one.text for one in origins.from_commit(project.root, fix, []).changes] == [
        BUGGY + later
    ]


def test_only_picks_the_files_whatever_they_are(project):
    project.write({"calc.py": BUGGY, "NOTES.md": "new"})
    origin = origins.from_working_tree(project.root, "b", [project.root / "NOTES.md"])
    assert [(one.file, one.source.text, one.text) for one in origin.changes] == [
        ("NOTES.md", "old", "new")
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [("n + n", "No test goes red, of 1 that pass."), ("n +", "does not compile")],
)
def test_nothing_is_written_unless_a_test_goes_red(project, code, message):
    project.write({"calc.py": CALC.replace("n * 2", code)})
    ran = project.run("record", "b")
    assert ran.code == 1
    assert message in ran.out
    assert not (project.root / "mutation").exists()


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({"mutation/b.toml": "mine", "calc.py": BUGGY}, ["b"], "mutation/b.toml exists"),
        ({"calc.py": BUGGY}, ["../b"], "is no name for a bug"),
        ({"test_calc.py": ""}, ["b"], "no source file differs from HEAD"),
        ({"empty.py": "x = 1"}, ["b"], "empty.py is empty"),
        ({}, ["b", "--from-commit", "nonsense"], "git log failed"),
        ({}, ["b", "--from-commit", "HEAD"], "has no parent here"),
        ({}, ["b", "--from-mutmut", "a"], "mutmut has left no results"),
    ],
)
def test_wrong_usage_changes_nothing(project, files, words, message):
    project.write(files)
    before = {path: state for path, state in project.snapshot().items() if ".git" not in path.parts}
    ran = project.run("record", *words)
    assert ran.code == 2
    assert message in ran.err
    assert before.items() <= project.snapshot().items()


def test_a_commit_that_cannot_be_undone_says_why(project):
    project.write({"NOTES.md": "new"})
    assert (
        "modifies no source file"
        in project.run("record", "b", "--from-commit", project.commit()).err
    )
    project.write({"calc.py": BUGGY})
    commit = project.commit()
    project.write({"calc.py": "double = (2).__mul__\n"})
    assert "calc.py has changed too much" in project.run("record", "b", "--from-commit", commit).err


def test_the_first_bug_can_be_recorded_from_a_subfolder(tmp_path):
    settings = "[tool.pytest.ini_options]\npythonpath = ['src']\n"
    files = {"pyproject.toml": settings, "src/calc.py": CALC, "test_calc.py": TEST_CALC}
    project = Project(tmp_path, files)
    project.commit()
    project.write({"src/calc.py": BUGGY})
    ran = project.run("record", "b", cwd="src")
    assert f"The project's root is {project.root}" in ran.out
    assert recorded(project, "b").edits[0].file == "src/calc.py"


def test_a_root_without_tests_is_named(project):
    project.write({"src/more.py": CALC})
    project.commit()
    project.write({"src/more.py": BUGGY})
    ran = project.run("record", "b", cwd="src")
    assert f"pytest finds no test in {project.root / 'src'}" in ran.err


def test_each_red_test_is_shown_with_its_reason(project):
    project.write({"calc.py": BUGGY, "test_calc.py": TEST_CALC + "def test_text(): double('a')\n"})
    lines = project.run("record", "b").out.splitlines()
    first, second = (line for line in lines if line.startswith("red"))
    assert first.startswith("red  test_calc.py::test_double") and first.endswith("assert 9 == 6")
    assert second.startswith("red  test_calc.py::test_text  TypeError: unsupported operand")


PADDING = "".join(f"LIMIT_{n} = {n}\n" for n in range(9))


@pytest.fixture
def fix(project):
    """A commit that fixes old.py, and renames it to new.py."""
    project.write({"old.py": PADDING + BUGGY})
    project.commit()
    project.git("mv", "old.py", "new.py")
    project.write({"new.py": PADDING + CALC})
    return project.commit()


def texts(origin):
    return [(one.file, one.source.text, one.text) for one in origin.changes]


def test_a_fix_that_renames_its_file_is_undone_under_the_new_name(project, fix):
    origin = origins.from_commit(project.root, fix, [project.root / "new.py"])
    assert texts(origin) == [("new.py", PADDING + CALC, PADDING + BUGGY)]


def test_a_file_is_followed_through_later_renames(project, fix):
    project.git("mv", "new.py", "newer.py")
    project.commit()
    project.git("mv", "newer.py", "newest.py")
    for only in ([], [project.root / "newest.py"]):
        origin = origins.from_commit(project.root, fix, only)
        assert texts(origin) == [("newest.py", PADDING + CALC, PADDING + BUGGY)]


def test_an_uncommitted_edit_may_be_in_a_renamed_file(project, fix):
    project.git("mv", "new.py", "newer.py")
    project.write({"newer.py": PADDING + BUGGY})
    origin = origins.from_working_tree(project.root, "b", [])
    assert texts(origin) == [("newer.py", PADDING + CALC, PADDING + BUGGY)]


def test_a_fixed_file_that_is_gone_is_named(project, fix):
    project.git("rm", "new.py")
    assert "new.py no longer exists" in project.run("record", "b", "--from-commit", fix).err
