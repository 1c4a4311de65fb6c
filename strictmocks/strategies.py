"""Hypothesis strategies, for testing your own id builders and message handlers."""

import string
from typing import TYPE_CHECKING

from strictmocks.contract.extras import require
from strictmocks.ids import Part
from strictmocks.queues.bullmq.id_rules import QUEUE_KEYS, check_job_id

if not TYPE_CHECKING:
    require("hypothesis", extra="hypothesis")

from hypothesis import strategies as st

from strictmocks.delivery.strategies import delivery_schedules

__all__ = ["delivery_schedules", "id_parts", "invalid_job_ids", "valid_job_ids"]

_WORDS = st.text(string.ascii_letters + string.digits + "-_", min_size=1, max_size=12)


def valid_job_ids() -> st.SearchStrategy[str]:
    """Ids that pass every BullMQ rule, with those that only just do."""
    near_integers = st.sampled_from(
        ["007", "-0", "+5", "1e3", "1.5", " 1", "9007199254740993", "٣"]
    )
    three_parts = st.tuples(_WORDS, _WORDS, _WORDS).map(":".join)
    candidates = _WORDS | st.uuids().map(str) | near_integers | three_parts | st.text(min_size=1)
    return candidates.filter(lambda job_id: not any(check_job_id(job_id)))


def invalid_job_ids() -> st.SearchStrategy[str]:
    """Ids that break a BullMQ rule: by a colon, as an integer, or as one of its own keys."""
    colons = st.sampled_from([2, 4, 5]).flatmap(lambda n: st.tuples(*[_WORDS] * n)).map(":".join)
    integers = st.integers(-(2**53), 2**53).map(str) | st.sampled_from(["NaN", str(10**20)])
    markers = st.tuples(st.just("0"), _WORDS, _WORDS).map(":".join)
    return colons | integers | markers | st.sampled_from(sorted(QUEUE_KEYS))


def id_parts() -> st.SearchStrategy[Part]:
    """Values that break naive id builders: separators, digits, times, and any other text."""
    separators = st.text("ab01:-_ ./%", min_size=1, max_size=6)
    times = st.dates() | st.datetimes()
    return separators | st.integers() | st.uuids() | times | invalid_job_ids() | st.text(min_size=1)
