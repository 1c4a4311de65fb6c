"""Our verdicts and messages against those of Node's BullMQ, on generated ids and options."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strictmocks.queues.bullmq import job_rules
from strictmocks.queues.bullmq.options import PARENT_FAILURE_OPTIONS
from strictmocks.strategies import invalid_job_ids, valid_job_ids

NODES_RULES = ("colon-id", "integer-id", "node-option")
ZERO = "JobId cannot be '0' or start with '0:'"

NEAR_A_DOUBLE = st.builds(
    lambda digits, zeros, nudge: str(digits * 10**zeros + nudge),
    st.integers(-(10**17), 10**17),
    st.integers(0, 8),
    st.integers(-1, 1),
)
IDS = (
    valid_job_ids()
    | invalid_job_ids()
    | NEAR_A_DOUBLE
    | st.text("0123456789-+e.: \nNa", max_size=8)
    | st.floats(2**53, 1e22).map(lambda number: f"{number:.0f}")
)
ODD = st.sampled_from([None, True, False, "", "5", 0, [], {}])
DATA = st.recursive(
    st.text(max_size=5) | st.integers(-99, 99) | st.none(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
).map(lambda value: {"v": value})
OPTIONS = {
    "jobId": IDS,
    "sizeLimit": st.integers(-1, 40),
    "priority": ODD | st.integers(-5, 5) | st.integers(2**21 - 3, 2**21 + 3) | st.floats(-3, 3),
    "deduplication": ODD | st.fixed_dictionaries({}, optional={"id": st.text("a:", max_size=2)}),
    "debounce": ODD,
    "backoff": st.fixed_dictionaries(
        {"type": st.just("fixed"), "delay": st.just(5), "jitter": ODD | st.floats(-1, 2)}
    ),
    **dict.fromkeys(PARENT_FAILURE_OPTIONS, ODD),
}
SOME_OPTIONS = st.lists(st.sampled_from(list(OPTIONS)), max_size=4, unique=True).flatmap(
    lambda keys: st.fixed_dictionaries({key: OPTIONS[key] for key in keys})
)


@pytest.fixture(scope="module")
def node(redis_url):
    folder = Path(__file__).with_name("node")
    assert (folder / "node_modules/bullmq").is_dir(), "run `make conformance`, which installs it"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["node", "verdicts.mjs", f"{redis_url}/1"], cwd=folder, **pipes
    ) as process:

        def verdict(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield verdict


def compare(node, entry, data, opts):
    if entry == "add":
        breaches = list(job_rules.check_add("probe", data, opts))
    else:
        breaches = list(job_rules.check_bulk([{"name": "probe", "data": data, "opts": opts}]))
    theirs, ours = node(entry=entry, data=data, opts=opts), breaches[0] if breaches else None
    if theirs is None or "user_script" in theirs:  # a strict queue runs the same script
        assert ours is None or ours.rule not in NODES_RULES
    elif "WRONGTYPE" in theirs:  # from Redis: the id is one of the queue's keys
        assert ours.rule == "reserved-id"
    else:
        assert ours.message == theirs
        assert ours.rule in NODES_RULES or theirs == ZERO


@settings(max_examples=2000)
@given(entry=st.sampled_from(["add", "addBulk"]), job_id=IDS)
def test_ids(node, entry, job_id):
    compare(node, entry, {}, {"jobId": job_id})


@settings(max_examples=1500)
@given(entry=st.sampled_from(["add", "addBulk"]), data=DATA, opts=SOME_OPTIONS)
def test_options_and_their_order(node, entry, data, opts):
    compare(node, entry, data, opts)
