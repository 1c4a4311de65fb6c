"""The audit as users run it: on a suite that knows nothing of strictmocks."""

import builtins
from unittest import mock

import pytest

QUICK = (
    "-p",
    "no:asyncio",
    "-p",
    "no:hypothesispytest",
    "-p",
    "no:anyio",
    "-p",
    "no:cacheprovider",
)
APP = """\
async def notify(queue, job_id):
    try:
        return await queue.add("answer", {}, {"jobId": job_id})
    except Exception:
        return False
"""
SUITE = """\
import asyncio
import pytest
from unittest.mock import AsyncMock
from app import notify

@pytest.mark.parametrize("job_id", ["a:1", "a:2", "a-3"])
def test_notify(job_id):
    assert asyncio.run(notify(AsyncMock(**{"add.return_value": 7}), job_id)) == 7
"""


@pytest.fixture
def suite(pytester):
    pytester.makepyfile(app=APP, test_app=SUITE)
    pytester.syspathinsert()
    return lambda *args: pytester.runpytest(*QUICK, *args)


def test_a_bad_enqueue_fails_its_test_with_the_applications_line(suite):
    result = suite("--strictmocks-audit")
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines(
        [
            "*[[]colon-id[]] Custom Id cannot contain :",
            "*at app.py:3 in notify",
            "*= strictmocks audit =*",
            "app.py:3 in notify: colon-id Custom Id cannot contain :",
            "  The job id is 'a:1'. *",
            "  Fix: *",
            "  Seen in test_app.py::test_notify[[]a:1[]] (2 times in all)",
            "Checked 3 enqueues, and found 1 problem.",
        ]
    )


def test_report_mode_only_lists(suite):
    result = suite("--strictmocks-audit=report")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["app.py:3 in notify: colon-id *", "Checked 3 enqueues, *"])


def test_without_the_option_nothing_happens(suite):
    result = suite()
    result.assert_outcomes(passed=3)
    result.stdout.no_fnmatch_line("*strictmocks audit*")


def test_the_option_leaves_a_following_path_alone(suite):
    result = suite("--strictmocks-audit", "test_app.py::test_notify[a-3]")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["Checked 1 enqueue, and found 0 problems."])
    result.stdout.no_fnmatch_line("*says nothing*")


def test_an_unknown_mode_is_refused(suite):
    assert suite("--strictmocks-audit=loud").ret == pytest.ExitCode.USAGE_ERROR


def test_seeing_nothing_is_told_from_finding_nothing(suite, pytester):
    pytester.makepyfile(test_app="def test_nothing(): pass")
    suite("--strictmocks-audit").stdout.fnmatch_lines(["Checked 0 enqueues*", "*says nothing*"])


@pytest.mark.parametrize("mode", ["--strictmocks-audit", "--strictmocks-audit=report"])
def test_an_allowed_rule_is_off(suite, pytester, mode):
    marker = 'pytestmark = pytest.mark.strictmocks(allow=["node-only"])\n'
    pytester.makepyfile(test_app=SUITE + marker)
    result = suite(mode)
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["Checked 3 enqueues, and found 0 problems."])


def test_its_hooks_are_gone_after_the_run(suite):
    before = builtins.__build_class__, mock.CallableMixin._increment_mock_call
    suite("--strictmocks-audit").assert_outcomes(failed=2, passed=1)
    assert (builtins.__build_class__, mock.CallableMixin._increment_mock_call) == before


def test_it_adds_up_under_xdist_and_needs_no_queue_library(suite, pytester):
    pytester.makeconftest("import sys\nsys.modules.update(bullmq=None, rq=None, arq=None)")
    result = pytester.runpytest_subprocess(*QUICK, "--strictmocks-audit", "-n2")
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.fnmatch_lines(["*(2 times in all)", "Checked 3 enqueues, and found 1 problem."])
