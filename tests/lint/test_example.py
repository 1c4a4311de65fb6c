import pytest

from strictmocks.lint.run import lint
from support.example_bugs import copy_example


@pytest.mark.parametrize(
    ("bug", "expected"),
    [
        (None, []),
        ("a", [("answers.py", "colon-id")]),
        ("b", [("transcription.py", "colon-id"), ("transcription.py", "swallowed-enqueue")]),
        ("c", [("reminders.py", "colon-id")]),
        ("d", [("answers.py", "integer-id")]),
    ],
)
def test_lint_finds_each_known_bug_and_nothing_else(tmp_path, bug, expected):
    outcome = lint([copy_example(tmp_path, bug)])
    assert [(f.place.module.path.name, f.breach.rule) for f in outcome.findings] == expected
    assert outcome.problems == []
