import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictmocks.contract.errors import UsageError
from strictmocks.mutate.bugs import Bug, Edit, find_project, load_bugs, read_bug, to_toml

SAMPLE = Path(__file__).with_name("formats") / "format-1.toml"
HEAD = 'title = "t"\nred = ["a.py::b"]\n'
EDIT = '[[edit]]\nfile = "a.py"\nfind = "x"\nreplace = "y"\n'


def read(tmp_path, content):
    file = tmp_path / "format-1.toml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_bug(file, "format-1")


def test_format_1_keeps_its_meaning():
    assert read_bug(SAMPLE, "format-1") == Bug(
        id="format-1",
        title="The claim looks up by tenant, which the unique index lacks",
        edits=(
            Edit("shop/inbox.py", "group=group, key=key", "tenant=tenant, key=key"),
            Edit("shop/schema.sql", "CREATE UNIQUE INDEX claims\n    ON inbox (grp, key);\n", ""),
        ),
        red=(
            "tests/test_inbox.py::test_redelivery",
            "tests/test_inbox.py::TestRetries::test_count[3]",
        ),
        green=("tests/test_inbox.py::test_first",),
        fails_with="key-(mismatch|clash)",
    )


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = SAMPLE.read_text().replace("shop/", "shop\\\\").replace('"tests/', '".\\\\tests\\\\')
    assert read(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig")) == read_bug(
        SAMPLE, "format-1"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEAD + 'fail_with = "x"\n' + EDIT, "unknown key `fail_with`; did you mean `fails_with`?"),
        (HEAD + EDIT + 'zzz = "x"', "unknown key `zzz` in [[edit]]"),
        (HEAD + EDIT + "green = []", "move it above the first [[edit]]"),
        (HEAD + EDIT.replace('replace = "y"', ""), "`replace` is missing in [[edit]]"),
        (HEAD, "`edit` is missing"),
        (HEAD + "edit = []", "one or more [[edit]] tables"),
        (HEAD + EDIT.replace("[[edit]]", "[edit]"), "one or more [[edit]] tables"),
        (HEAD + EDIT.replace('"x"', '""'), "`find` is empty"),
        (HEAD + EDIT.replace('"y"', "3"), "`replace` must be a string, not 3"),
        ('title = "t"\nred = []\n' + EDIT, "`red` is empty"),
        ('title = "t"\nred = "a.py::b"\n' + EDIT, "`red` must be a list of test ids"),
        (HEAD + 'green = ["a.py::b"]\n' + EDIT, "a.py::b is in both `red` and `green`"),
        (HEAD + 'green = ["../a.py::b"]\n' + EDIT, "not at a path inside the project"),
        (HEAD + 'green = ["/a.py::b"]\n' + EDIT, "not at a path inside the project"),
        (HEAD + 'green = [""]\n' + EDIT, "not at a path inside the project"),
        ("```toml\n" + HEAD + EDIT, "it is not valid TOML: Invalid statement (at line 1"),
        (HEAD + 'fails_with = "a|"\n' + EDIT, "`fails_with` matches every failure"),
        (HEAD + 'fails_with = "("\n' + EDIT, "`fails_with` is not a regular expression"),
        ("format = 2\n" + HEAD + EDIT, "it is in format 2, and this strictmocks reads format 1"),
        (HEAD + "oops\n", "line 3"),
        ((HEAD + EDIT).encode("utf-16"), "not saved as UTF-8"),
        pytest.param(HEAD + EDIT + "#" * 1_000_000, "over 1 MB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UsageError, match=r"^mutation/format-1\.toml: ") as caught:
        read(tmp_path, content)
    assert cause in str(caught.value)


@given(st.text(min_size=1) | st.text("'\"\\\n\t a\x7f", min_size=1))
def test_any_text_survives_being_written(text):
    table = tomllib.loads(to_toml(Bug("b", text, (Edit("f", text, text),), (text,))))
    edit = {"file": "f", "find": text, "replace": text}
    assert table == {"title": text, "red": [text], "edit": [edit]}


def test_code_is_written_as_it_reads():
    assert "find = 'b(\"c\")'" in to_toml(Bug("b", "t", (Edit("f", 'b("c")', ""),)))
    assert "find = '''\nif a:\n    b(\"c\")\n'''" in to_toml(
        Bug("b", "t", (Edit("f", 'if a:\n    b("c")\n', ""),))
    )


@pytest.fixture
def project(tmp_path):
    (tmp_path / "mutation").mkdir()
    for name in ("b.toml", "colon.toml", "a.b.toml"):
        (tmp_path / "mutation" / name).write_text(HEAD + EDIT)
    (tmp_path / "mutation" / "._b.toml").write_bytes(b"\xff")
    return tmp_path


def test_bugs_in_subfolders_run_only_when_named(project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "mutation" / "arq").mkdir()
    (project / "mutation" / "arq" / "b.toml").write_text(HEAD + EDIT)
    assert [bug.id for bug in load_bugs(project)] == ["a.b", "b", "colon"]
    assert [bug.id for bug in load_bugs(project, ["mutation/"])] == ["a.b", "arq/b", "b", "colon"]
    for name in ("arq", "arq/b", "mutation/arq", "mutation/arq/b.toml"):
        assert [bug.path for bug in load_bugs(project, [name])] == ["mutation/arq/b.toml"]


def test_bugs_are_chosen_by_id_or_path(project, monkeypatch):
    monkeypatch.chdir(project)
    assert [bug.id for bug in load_bugs(project)] == ["a.b", "b", "colon"]
    assert [bug.id for bug in load_bugs(project, ["mutation/colon.toml", "a.b"])] == [
        "a.b",
        "colon",
    ]
    with pytest.raises(UsageError, match="no bug named 'colons'.*did you mean `colon`"):
        load_bugs(project, ["colons"])


def test_finding_no_bugs_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="no bug files in"):
        load_bugs(tmp_path)


def test_the_project_is_found_from_below_but_not_beyond_a_repository(project):
    (project / "inner" / ".git").mkdir(parents=True)
    assert find_project(project / "src" / "deep") == project
    assert find_project(project / "inner" / "src") == project / "inner" / "src"
