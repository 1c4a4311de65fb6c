import codecs
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictmocks.cli import main
from strictmocks.lint import sources
from strictmocks.lint.run import lint
from strictmocks.queues.bullmq.id_rules import check_job_id

PYTHON = '# café\nname = "é"; await queue.add("a", {}, {"jobId": f"a:{uid}"})\n'
SCRIPT = "// café\nname = 'é'; await queue.add('a', {}, { jobId: `a:${uid}` });\n"
MESSAGE = (
    "Custom Id cannot contain : - The job id is 'a:{uid}'. Node's BullMQ refuses this; the Python"
    " client does not check it. Fix: join its parts with hyphens."
    ' In Python, job_id("label", value) does.'
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(files, *args):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["lint", *args]), *capsys.readouterr()

    return run


def places(out):
    return [line.partition(": ")[0] for line in out.splitlines()]


def test_findings_read_as_ruffs_do(run):
    code, out, err = run({"b.ts": SCRIPT, "app/a.py": PYTHON, "notes.md": PYTHON})
    assert code == 1
    assert out == f"app/a.py:2:48: colon-id {MESSAGE}\nb.ts:2:47: colon-id {MESSAGE}\n"
    assert err.startswith("2 findings in 2 files.\nTo allow one")


def test_a_clean_project_exits_zero(run):
    assert run({"a.py": PYTHON.replace("a:", "a-")}) == (0, "", "0 findings in 1 file.\n")


def test_a_finding_far_from_its_call_names_it_and_is_reported_once(run):
    use = 'from ids import make\nawait queue.add("a", {}, {"jobId": make(1)})'
    files = {"ids.py": 'def make(n):\n    return f"a:{n}"', "a.py": use, "b.py": use}
    _, out, _ = run(files, "a.py", "--", "b.py", "a.py")
    assert places(out) == ["ids.py:2:12"]
    assert "The call is at a.py:2. Fix" in out


def test_an_integer_is_shown_as_it_is_written(run):
    source = 'def f(uid: int):\n    queue.enqueue(send, job_id=uid)\n    await queue.add("a", {}, {"jobId": str(uid)})'  # noqa: E501
    first, second = run({"a.py": source})[1].splitlines()
    assert "id-type Job ID must be a string, not <class 'int'>. The job id is '{...}'." in first
    assert second.startswith("a.py:3:40: integer-id") and "The job id is '{uid}'." in second


def test_json(run):
    _, out, _ = run({"a.py": PYTHON, "b.py": "import bullmq\n("}, "--format", "json")
    report = json.loads(out)
    (finding,) = report.pop("findings")
    assert finding.keys() == {"path", "line", "column", "rule", "message", "detail", "fix", "call"}
    assert [finding[key] for key in ("path", "line", "column", "rule")] == [
        "a.py",
        2,
        48,
        "colon-id",
    ]
    assert finding["call"] == {"path": "a.py", "line": 2}
    problem = {"path": "b.py", "cause": "syntax error on line 2: '(' was never closed"}
    assert report == {"problems": [problem], "files": 2, "lacking_extra": 0}


def test_github_annotations_keep_text_as_text(run):
    files = {"a,b.py": PYTHON.replace("a:", "%0A:"), "c.ts": "// bullmq\n\n}"}
    finding, problem = run(files, "--format=github")[1].splitlines()
    assert finding.startswith("::error file=a%2Cb.py,line=2,col=48,title=colon-id::Custom Id")
    assert "'%250A:{uid}'" in finding
    assert problem == "::warning file=c.ts::syntax error on line 3: the rest was checked"


def test_the_projects_allow_setting_is_that_of_the_file(run):
    setting = '[tool.strictmocks]\nallow = ["node-only"]'
    files = {"a/pyproject.toml": setting, "a/x.py": PYTHON, "b/x.py": PYTHON}
    assert places(run(files)[1]) == ["b/x.py:2:48"]


def test_a_comment_allows_only_its_own_rule_and_line(run):
    line = PYTHON.splitlines()[1]
    source = f"{line}  # strictmocks: allow[colon-id]\n{line}  # strictmocks: allow[integer-id]"
    assert places(run({"a.py": source})[1]) == ["a.py:2:48"]


def test_a_misspelt_rule_in_a_comment_is_an_error(run):
    code, out, err = run({"a.py": PYTHON[:-1] + "  # strictmocks: allow[colon_id]"})
    assert (code, places(out)) == (2, ["a.py:2:48"])
    assert "a.py: line 2: unknown rule 'colon_id'. Did you mean 'colon-id'?" in err


def test_ignored_files_are_left_out_unless_named(run):
    files = {".gitignore": "dist/", "dist/a.js": SCRIPT, "node_modules/b.js": SCRIPT}
    assert run(files)[0] == 0
    assert places(run({}, "dist/a.js")[1]) == ["dist/a.js:2:47"]


@pytest.mark.parametrize(("path", "cause"), [("x.py", "no such file"), ("a.md", "lint reads only")])
def test_a_path_that_cannot_be_linted_is_refused(run, path, cause):
    code, _, err = run({"a.md": ""}, path)
    assert code == 2
    assert f"{path}: {cause}" in err


def test_without_the_extra_it_says_what_it_skipped(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "tree_sitter", None)
    monkeypatch.setattr(sources, "javascript_obstacle", sources.javascript_obstacle.__wrapped__)
    _, out, err = run({"a.py": PYTHON, "b.ts": SCRIPT, "c.js": ""})
    assert places(out) == ["a.py:2:48"]
    assert "Skipped 2 JavaScript or TypeScript files." in err
    assert "pip install 'strictmocks[lint-js]'" in err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("café", "coding: latin-1").encode("latin-1"),
        lambda text: text.replace("café", "\f\u2028").encode(),
    ],
    ids=["bom", "crlf", "latin-1", "odd-line-breaks"],
)
def test_a_file_reads_the_same_however_it_was_saved(run, save):
    code, out, _ = run({"a.py": save(PYTHON), "b.ts": save(SCRIPT)})
    assert (code, places(out)) == (1, ["a.py:2:48", "b.ts:2:47"])


@pytest.mark.parametrize(
    ("name", "content", "cause", "exit_code"),
    [
        ("x.py", PYTHON + "def (", "syntax error on line 3", 2),
        ("x.py", PYTHON + "\0", "syntax error", 2),
        ("x.py", "# coding: klingon\n" + PYTHON, "syntax error: unknown encoding", 2),
        ("x.py", "# coding: hex\n" + PYTHON, "cannot be decoded", 2),
        ("x.py", b"\n\n" + PYTHON.encode("latin-1"), "cannot be decoded", 2),
        ("x.ts", SCRIPT.encode("utf-16"), "is UTF-16", 2),
        ("x.py", "#" * (sources.LARGEST_FILE + 1), "skipped: it is larger than 2 MB", 1),
        ("x.py", PYTHON + "(" * 300 + ")" * 300, "skipped: it is nested too deeply", 1),
        ("x.py", PYTHON + "a" + " + a" * 5000, "skipped: it is nested too deeply", 1),
        ("x.js", SCRIPT + "[" * 5000 + "]" * 5000, "skipped: it is nested too deeply", 1),
        ("x.py", "i = i.strip()\n" * 900 + "q.add(a, b, {'jobId': i})", "skipped: it is nested", 1),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_file_that_cannot_be_read_is_named_and_the_run_goes_on(
    run, name, content, cause, exit_code
):
    code, out, err = run({name: content, "z.py": PYTHON})
    assert (code, places(out)) == (exit_code, ["z.py:2:48"])
    assert err.startswith(f"{name}: {cause}")
    assert "1 finding in 2 files, 1 not fully checked." in err


def test_a_file_that_cannot_matter_is_not_parsed(run):
    assert run({"old.py": "print 'queue'; seen.add(x)"}) == (0, "", "0 findings in 1 file.\n")


def test_many_branches_do_not_multiply(run):
    branches = "".join(f"if c{n}:\n    opts['delay'] = {n}\n    i += 'x'\n" for n in range(40))
    source = f"i = 'a:'\nopts = {{}}\n{branches}await queue.add('a', {{}}, {{'jobId': i, **opts}})"
    assert places(run({"a.py": source})[1]) == ["a.py:1:5"]


@given(st.lists(st.text("a01:", max_size=3), min_size=1, max_size=4), st.data())
def test_lint_agrees_with_the_rules_however_an_id_is_spelt(tmp_path_factory, parts, data):
    holes, listed = len(parts), ", ".join(map(repr, parts))
    name, spelling = data.draw(
        st.sampled_from(
            [
                ("a.py", " + ".join(map(repr, parts))),
                ("a.py", f"''.join([{listed}])"),
                ("a.py", f"'{'%s' * holes}' % ({listed},)"),
                ("a.py", f"'{'{}' * holes}'.format({listed})"),
                ("a.js", f"[{listed}].join('')"),
                ("a.js", "`" + "".join(f"${{{part!r}}}" for part in parts) + "`"),
            ]
        )
    )
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(f"queue.add('a', data, {{'jobId': {spelling}}})")
    found = {finding.breach.rule for finding in lint([path]).findings}
    assert found == {breach.rule for breach in check_job_id("".join(parts))}
