from functools import partial

import pytest


@pytest.fixture
def jobs(strict_store):
    jobs = strict_store.table("jobs", ["id", "lease"])
    jobs.insert(id=1)
    return jobs


def is_free(lease, now):
    return lease is None or lease < now


@pytest.mark.parametrize(
    "test",
    [
        lambda t: t is None,
        lambda t: t is None or t < 100,
        lambda t: t is None or t != "me",
        lambda t: True if t is None else t != "me",
        lambda t: t in (None, "me"),
        lambda t: not t or t < 100,
        lambda t: (t or 0) < 100,
        lambda t: is_free(t, 100),
        partial(is_free, now=100),
    ],
)
def test_a_function_that_provides_for_null_matches_it(jobs, test):
    assert jobs.update({"id": 1, "lease": test}, lease=130) == 1


@pytest.mark.parametrize(
    "test",
    [
        lambda t: t < 100,
        lambda t: t != "me",
        lambda t: t not in ("done", "dead"),
        lambda t: t.startswith("a"),
        lambda t: t["owner"] is None,
        lambda t: t is not None and t < 100,
        bool,
    ],
)
def test_a_comparison_with_null_is_not_true(jobs, test):
    assert jobs.find(lease=test) == []


def test_a_function_that_asks_for_none_too_late_raises(jobs):
    with pytest.raises(TypeError, match="NoneType"):
        jobs.find(lease=lambda t: t < 100 or t is None)


def test_only_the_columns_own_argument_asks_for_none(jobs):
    assert jobs.find(lease=lambda t, cutoff=100: cutoff is None or t < cutoff) == []
