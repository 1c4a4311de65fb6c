import enum
import itertools
import subprocess
import sys
from datetime import date, datetime
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictmocks import job_id
from strictmocks.queues.bullmq import id_rules
from strictmocks.queues.rq import rules as rq_rules
from strictmocks.strategies import id_parts, invalid_job_ids, valid_job_ids

AN_ID = UUID("7f1d3c1e-8a4b-4c55-9a31-0b6f1f2c9d10")
Channel = enum.Enum("Channel", {"PUSH": "push", "PAIR": (1, 2), "SEVEN": 7})


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("answer-notify", 123), "answer-notify-123"),
        (("stt", AN_ID), f"stt-{AN_ID}"),
        (("stt", str(AN_ID)), f"stt-{AN_ID}"),
        (("mail", date(2027, 1, 2), 5), "mail-2027-01-02-5"),
        (("mail", 2027, "01", "02"), "mail-_32027-01-02"),
        (("mail", datetime(2027, 1, 2, 3)), "mail-2027_2D01_2D02T03_3A00_3A00"),
        (("mail", *Channel), "mail-push-PAIR-7"),
        (("mail", "a:b", "é", -1, 0), "mail-a_3Ab-_C3_A9-_2D1-0"),
        (("a:b_c", 1), "a_3Ab_c-1"),
        (("Nightly",), "Nightly"),
    ],
)
def test_ids_stay_as_they_are(parts, expected):
    assert job_id(*parts) == expected


@pytest.mark.parametrize(
    "parts", [("a", None), ("a", ""), ("", 1), (None,), (123,), ("-5",), ("wait",)]
)
def test_refused_values(parts):
    with pytest.raises(ValueError, match="job id"):
        job_id(*parts)


@pytest.mark.parametrize("part", [True, 1.5, b"a", ["a"]])
def test_refused_types(part):
    with pytest.raises(TypeError, match="must be a str, int, UUID, enum or date"):
        job_id("a", part)


@given(st.text(min_size=1), st.lists(id_parts(), min_size=1, max_size=4))
def test_the_result_passes_every_rule(label, parts):
    built = job_id(label, *parts)
    assert [*id_rules.check_job_id(built), *rq_rules.check_job_id(built)] == []


def test_different_parts_never_collide():
    pieces = [
        "a",
        "b",
        "a-b",
        "a:b",
        "a_2Db",
        "-",
        "_",
        "2027",
        "01",
        "2027-01",
        "2027-01-01",
        "01-01",
    ]
    pieces += ["_32027", "\ud800"]
    tuples = [parts for n in range(5) for parts in itertools.product(pieces, repeat=n)]
    tuples += [(str(AN_ID),), tuple(str(AN_ID).split("-")), tuple(str(AN_ID).split("-", 1))]
    assert len({job_id("x", *parts) for parts in tuples}) == len(tuples)


@given(valid_job_ids(), invalid_job_ids())
def test_the_strategies_fall_on_each_side(valid, invalid):
    assert not any(id_rules.check_job_id(valid))
    assert any(id_rules.check_job_id(invalid))


def test_an_application_can_import_it_without_any_dependency():
    code = (
        "import sys; before = set(sys.modules); from strictmocks import job_id\n"
        "new = {name.partition('.')[0] for name in sys.modules.keys() - before}\n"
        "print(*new - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-I", "-c", code]).split() == [b"strictmocks"]
