import pytest

from support.example_bugs import copy_example


@pytest.fixture
def audit(pytester):
    def run(bug=None):
        tests = copy_example(pytester.path, bug) / "tests" / "test_on_mocks.py"
        pytester.makeini("[pytest]\npythonpath = examples\nasyncio_mode = auto")
        return pytester.runpytest_subprocess("--strictmocks-audit", tests)

    return run


def test_the_correct_example_is_seen_and_passes(audit):
    result = audit()
    assert result.ret == 0
    result.stdout.re_match_lines([r"Checked [1-9]\d* enqueues, and found 0 problems"])


@pytest.mark.parametrize(
    ("bug", "file", "rule"),
    [
        ("a", "answers.py", "colon-id"),
        ("b", "transcription.py", "colon-id"),
        ("c", "reminders.py", "colon-id"),
        ("d", "answers.py", "integer-id"),
    ],
)
def test_tests_on_plain_mocks_catch_each_known_bug(audit, bug, file, rule):
    result = audit(bug)
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines([f"*askdesk/{file}:* in *: {rule} *", "* found 1 problem."])
