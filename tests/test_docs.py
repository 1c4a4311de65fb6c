"""Every Python example in the manual runs, and what the manual quotes is true."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from strictmocks.contract.rules import RULES

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run(pytester, page, name):
    pytester.makeini(
        "[pytest]\nasyncio_mode = auto\nasyncio_default_fixture_loop_scope = function\n"
        "filterwarnings = error\n  ignore:Call to deprecated close"
    )
    (pytester.path / name).write_text("\n\n".join(blocks(page, "python")), "utf-8")
    return pytester.runpytest_subprocess(name)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_the_examples_pass(pytester, page):
    if page.stem == "arq" and not find_spec("arq"):
        pytest.skip("runs in arq's own environment")
    result = run(pytester, page, "test_page.py")
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] > 0


def test_the_readme_shows_its_real_output(pytester):
    result = run(pytester, ROOT / "README.md", "test_readme.py")
    result.assert_outcomes(passed=1, failed=1)
    assert blocks(ROOT / "README.md", "text")[0] in result.stdout.str()


def test_every_rule_has_its_row():
    page = (ROOT / "docs/rules.md").read_text("utf-8")
    rows = re.findall(r"^\| `(.+?)` \| (.+) \| (.+) \|$", page, re.M)
    assert rows == [(rule.name, rule.fires_when, rule.timing) for rule in RULES.values()]


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = (page.parent / path if path else page).read_text("utf-8")
        headings = [
            re.sub(r"[^\w -]", "", h).lower() for h in re.findall(r"^#+ (.+)", target, re.M)
        ]
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings]
