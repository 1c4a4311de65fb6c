"""Lint over large bodies of correct code: no crash, and no false alarm."""

import sysconfig
from pathlib import Path

import bullmq
import pytest

from strictmocks.lint import sources
from strictmocks.lint.run import lint

STDLIB = Path(sysconfig.get_path("stdlib"))
PACKAGES = {
    "pypi": Path(bullmq.__file__).parent,
    "npm": Path(__file__).parent / "node" / "node_modules" / "bullmq",
}


@pytest.fixture
def parse_every_file(monkeypatch):
    """The search for queue words would otherwise keep most of a corpus from the front ends."""
    monkeypatch.setattr(sources, "may_enqueue", lambda path, content: True)


def test_the_standard_library_with_its_own_tests():
    paths = [path for path in STDLIB.rglob("*.py") if "site-packages" not in path.parts]
    outcome = lint(paths)
    assert outcome.files > 500
    assert outcome.findings == []
    # Its tests hold files that are broken on purpose.
    assert [p for p in outcome.problems if not {"test", "tests"} & set(p.path.parts)] == []


@pytest.mark.usefixtures("parse_every_file")
@pytest.mark.parametrize("corpus", ["stdlib", *PACKAGES])
def test_every_file_parsed(corpus):
    outcome = lint([PACKAGES[corpus]] if corpus in PACKAGES else STDLIB.glob("*.py"))
    assert outcome.files > 10
    assert (outcome.findings, outcome.problems, outcome.lacking_extra) == ([], [], 0)
