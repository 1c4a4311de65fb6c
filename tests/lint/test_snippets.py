import pytest

from strictmocks.lint.run import lint
from strictmocks.queues.bullmq.options import python_job_options
from support.lint_snippets import snippets

BAD, GOOD = snippets("bad"), snippets("good")


def reported(snippet, folder):
    snippet.write(folder)
    outcome = lint([folder])
    assert outcome.problems == []
    return sorted((f.place.module.path.name, f.place.line, f.breach.rule) for f in outcome.findings)


@pytest.mark.parametrize("snippet", BAD, ids=lambda snippet: snippet.name)
def test_bad_code_is_reported_on_the_marked_lines_alone(snippet, tmp_path):
    assert reported(snippet, tmp_path) == sorted(snippet.expected) != []


@pytest.mark.parametrize("snippet", GOOD, ids=lambda snippet: snippet.name)
def test_good_code_is_left_alone(snippet, tmp_path):
    if "deduplication" in snippet.name and "deduplication" not in python_job_options():
        pytest.skip("the installed bullmq would ignore the option, so lint is right to report it")
    assert reported(snippet, tmp_path) == []


def test_there_are_at_least_sixty_of_each():
    assert min(len(BAD), len(GOOD)) >= 60


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_a_scripts_lines_may_end_in_any_way(ending, tmp_path):
    (tmp_path / "a.js").write_text(f"f();{ending}q.add('a', 1, {{jobId: 'a:b'}})", newline="")
    assert [(f.place.line, f.column) for f in lint([tmp_path]).findings] == [(2, 23)]
