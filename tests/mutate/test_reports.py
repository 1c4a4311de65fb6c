"""Titles, diffs and test output stay text in every report."""

import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from strictmocks.mutate.bugs import Bug
from strictmocks.mutate.edits import Change, Plan, Source
from strictmocks.mutate.reports import github
from strictmocks.mutate.reports.data import as_json, as_junit
from strictmocks.mutate.reports.page import as_html
from strictmocks.mutate.reports.summary import Summary
from strictmocks.mutate.reports.terminal import Terminal
from strictmocks.mutate.trials import Result
from strictmocks.mutate.verdicts import Judgement, Verdict
from support.projects import Project

LINE = '</pre><script>"x"</script> ]]> &amp; [/bold] :smile: **b** 100%'
HOSTILE = f"{LINE}\n\n# ![i](u)\n::warning::w\x1b[2J\0\udcff"
SHOWN = f"{LINE}\n\n# ![i](u)\n::warning::w\\x1b[2J\\x00\\udcff"


def result(name, verdict, tests, text="plain"):
    change = Change("a,b.py", Source("one\ntwo\n", "utf-8", ("\n", "\n")), f"one\n{text}\n")
    return Result(Plan(Bug(name, text, ()), (change,)), Judgement(verdict, text, text), tests, 1.5)


SUMMARY = Summary(
    [
        result("good", Verdict.CAUGHT, {"t::a": "failed", "t::b": "passed"}),
        result(
            f"bad{LINE}", Verdict.SURVIVED, {"t::b": "passed", f"t::{LINE}": "skipped"}, HOSTILE
        ),
    ],
    seconds=3.0,
    unproven=[LINE],
)
TALLY = "2 bugs in 3.0 s: 1 caught, 1 survived"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.rows, self.links = set(), "", [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append(dict(attributes).get("title"))

    def handle_data(self, data):
        self.text += data


def test_json():
    report = json.loads(as_json(SUMMARY).encode())
    assert report["bugs"][0] == {
        "id": "good",
        "verdict": "caught",
        "red": ["t::a"],
        "title": "plain",
        "tests": {"t::a": "failed", "t::b": "passed"},
        "cause": "plain",
        "output": "plain",
        "file": "a,b.py",
        "line": 2,
        "diff": "--- a,b.py\n+++ a,b.py\n@@ -1,2 +1,2 @@\n one\n-two\n+plain",
        "seconds": 1.5,
    }
    assert (report["bugs"][1]["title"], report["unproven"]) == (HOSTILE, [LINE])


def test_junit():
    suite = ElementTree.fromstring(as_junit(SUMMARY).encode()).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    good, bad = suite
    assert (good.get("name"), list(good)) == ("good", [])
    assert bad[0].attrib == {"type": "survived", "message": f"survived: {SHOWN}"}
    assert bad[0].text.startswith(SHOWN)
    assert f"-two\n+{LINE}" in bad[0].text


def test_the_page_has_the_matrix_and_the_diffs_and_needs_nothing_else():
    page = Page(as_html(SUMMARY).encode().decode())
    assert page.rows[1:] == [["skipped", None], [None, "red"], ["green", "green"]]
    assert page.links == ["#bug-0", "#bug-1"]
    assert "script" not in page.tags
    assert page.text.count(SHOWN) == 3  # the title, the cause and the output
    assert f"-two\n+{LINE}" in page.text
    assert TALLY in page.text


def test_the_terminal(capsys):
    Terminal().conclude(SUMMARY)
    out = capsys.readouterr().out
    assert f"survived: bad{LINE}: {SHOWN}\n" in out
    assert f"  +{LINE}\n" in out
    assert f"  | {LINE}\n" in out
    assert out.endswith(f"1 test that no bug turns red\n  {LINE}\n\n{TALLY}\n")


@pytest.fixture
def step_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", "/checkout")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(file := tmp_path / "summary"))
    file.write_text("earlier\n\n")
    return file


def test_github(step_summary, capsys):
    github.publish(SUMMARY, Path("/checkout/app"))
    (line,) = capsys.readouterr().out.splitlines()
    _, properties, message = line.split("::", 2)
    assert properties.startswith("error file=app/a%2Cb.py,line=2,title=survived%3A bad</pre>")
    assert message.replace("%0A", "\n").replace("%25", "%").startswith(SHOWN)
    page = Page(MarkdownIt().render(step_summary.read_text(encoding="utf-8")))
    assert not page.tags & {"script", "img", "strong", "h1"}
    assert page.text.startswith(f"earlier\n{TALLY}")
    assert page.text.count(SHOWN) == 4


def test_a_step_summary_stays_within_githubs_limit(step_summary):
    large = result("large", Verdict.SURVIVED, {}, "é" * 50_000)
    github.publish(Summary([large] * 10, 1), Path("/checkout"))
    assert 500_000 < step_summary.stat().st_size < 2**20


def test_the_command_writes_each_report_and_pauses_workflow_commands(tmp_path):
    project = Project.calc(tmp_path)
    project.bug("a", find="absent", title="\n::warning::mine")
    words = ["--junit", "out/j.xml", "--html", "out/p.html"]
    variables = {"GITHUB_WORKSPACE": str(project.root), "GITHUB_STEP_SUMMARY": ""}
    lines = project.mutate(*words, GITHUB_ACTIONS="true", **variables).out.splitlines()
    token = lines[0].removeprefix("::stop-commands::")
    assert lines.index("::warning::mine") < lines.index(f"::{token}::") == len(lines) - 2
    assert lines[-1].startswith("::error file=mutation/a.toml,line=1,title=stale%3A a::")
    assert ElementTree.parse(project.root / "out/j.xml").find(".//failure").get("type") == "stale"
    assert "1 stale" in (project.root / "out/p.html").read_text(encoding="utf-8")
