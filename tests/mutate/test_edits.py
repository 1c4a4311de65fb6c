import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.anchors import minimal_edits
from strictmocks.mutate.bugs import Bug, Edit
from strictmocks.mutate.edits import apply_edits, is_test_file, occurrences, plan_bug

SOURCE = "def f(a):\n    b = a + 1\n    return b\n"


def plan(root, *edits, source=SOURCE, file="m.py", red=()):
    (root / file).write_bytes(source if isinstance(source, bytes) else source.encode())
    made = tuple(Edit(*edit) if len(edit) == 3 else Edit(file, *edit) for edit in edits)
    return plan_bug(root, Bug("b", "t", made, red))


def test_edits_apply_together_and_never_to_each_others_results(tmp_path):
    made = plan(tmp_path, ("return b", "a + 1"), ("a + 1", "a - 1"))
    assert made.problem is None
    assert made.files == {"m.py": b"def f(a):\n    b = a - 1\n    a + 1\n"}
    assert made.changes[0].line == 2
    assert "\n-    b = a + 1\n-    return b\n+    b = a - 1\n" in made.changes[0].diff


@pytest.mark.parametrize(
    ("edit", "verdict", "cause"),
    [
        (
            ("b = a + 2\n    return b", ""),
            "stale",
            "nearest match is at line 2:\n    b = a + 1\n  ",
        ),
        (("XYZ", ""), "stale", "`find` does not occur in m.py:\nXYZ"),
        (("b", "c"), "stale", "occurs 2 times in m.py, at lines 2, 3"),
        (("gone.py", "a", "b"), "stale", "gone.py does not exist"),
        (("a + 1", "a + 1"), "invalid", "leave m.py unchanged"),
        (("a + 1", "a +"), "invalid", "m.py does not compile: invalid syntax (m.py, line 2)"),
        (("return b", "await b"), "invalid", "does not compile"),
    ],
)
def test_verdicts_that_need_no_test(tmp_path, edit, verdict, cause):
    problem = plan(tmp_path, edit).problem
    assert problem.verdict == verdict
    assert cause in problem.cause


def test_a_missing_test_file_is_stale(tmp_path):
    problem = plan(tmp_path, ("+", "-"), red=("t.py::test",)).problem
    assert (problem.verdict, problem.cause) == (
        "stale",
        "t.py::test is not collected: t.py does not exist.",
    )


def test_matches_that_overlap_each_other_count_twice():
    assert occurrences("aaa", "aa") == [0, 1]


def test_overlapping_edits_are_refused_and_touching_ones_are_not(tmp_path):
    with pytest.raises(UsageError, match="mutation/b.toml: two edits overlap at m.py:2"):
        plan(tmp_path, ("a + 1", "a"), ("= a", "= 2"))
    assert plan(tmp_path, (" + 1", " + 2"), ("= a", "= 2")).problem is None


@pytest.mark.parametrize("name", ["../outside.py", "link.py", "{base}/outside.py"])
def test_a_path_outside_the_project_is_refused(tmp_path, name):
    (tmp_path / "outside.py").write_text(SOURCE)
    (root := tmp_path / "project").mkdir()
    (root / "link.py").symlink_to("../outside.py")
    with pytest.raises(UsageError, match="mutation/b.toml: .*py is outside the project"):
        plan(root, (name.format(base=tmp_path), "+", "-"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("file", "head", "encoding"),
    [
        ("m.py", "", "utf-8"),
        ("m.py", "", "utf-8-sig"),
        ("m.py", "# coding: latin-1\n", "latin-1"),
        ("a b.sql", "", "utf-8-sig"),
    ],
)
def test_a_file_is_edited_as_it_was_saved(tmp_path, newline, file, head, encoding):
    def saved(text):
        return (head + text).replace("\n", newline).encode(encoding)

    made = plan(tmp_path, ("'é'\ny", "'ü'\nz"), source=saved("x = 'é'\ny = 1\n"), file=file)
    assert made.files == {file: saved("x = 'ü'\nz = 1\n")}


def test_bytes_that_are_not_text_are_kept(tmp_path):
    made = plan(tmp_path, ("1", "2"), source=b"\xff 1", file="data.txt")
    assert made.files == {"data.txt": b"\xff 2"}


def test_python_that_cannot_be_decoded_is_named(tmp_path):
    with pytest.raises(UsageError, match="cannot read .*m.py"):
        plan(tmp_path, ("1", "2"), source=b"\xff = 1")


def test_what_counts_as_a_test_file():
    names = ["tests/a.py", "a/test/b.sql", "test_a.py", "a/b_test.py", "conftest.py", "a/tests.py"]
    others = ["contests/a.py", "latest_a.py", "testing.py"]
    assert list(filter(is_test_file, names + others)) == names


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a\n  b\nc\n", "a\n  x\nc\n", [("b", "x")]),
        ("a\n  b\nc\n", "a\nb\nc\n", [("  b\n", "b\n")]),
        ("a\nb\nc\n", "a\nc\n", [("b\n", "")]),
        ("a\nc\n", "a\nb\nc\n", [("a\n", "a\nb\n")]),
        ("a\nx\nb\nx\nc\n", "a\nx\nb\ny\nc\n", [("b\nx\n", "b\ny\n")]),
        ("a\nb\nc\n", "x\nb\ny\n", [("a", "x"), ("c", "y")]),
    ],
)
def test_anchors_are_minimal(old, new, expected):
    assert [(edit.find, edit.replace) for edit in minimal_edits("f", old, new)] == expected


texts = st.lists(st.sampled_from(["a\n", "b\n", "ab\n", "\n", "  a\n", "a"])).map("".join)


@given(texts.filter(bool), texts)
def test_anchors_occur_once_and_give_the_new_text(old, new):
    edits = minimal_edits("f", old, new)
    assert [len(occurrences(old, edit.find)) for edit in edits] == [1] * len(edits)
    assert apply_edits(old, edits) == new


def test_mixed_line_ends_stay_as_they_are(tmp_path):
    edits = [("b = 2", "b = 3\nz = 0"), ("d = 4", "d = 5")]
    made = plan(tmp_path, *edits, source=b"a = 1\nb = 2\r\nc = 3\r\nd = 4\ne = 5")
    assert made.files == {"m.py": b"a = 1\nb = 3\r\nz = 0\r\nc = 3\r\nd = 5\ne = 5"}
