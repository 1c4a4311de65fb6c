"""Inputs that were run through Node's BullMQ 5 and 6 and the Python client, with each outcome."""

import json
from pathlib import Path

import bullmq
import pytest

from strictmocks import Broker, ContractError, StrictQueue
from strictmocks.queues.bullmq.options import python_job_options

CASES = json.loads(Path(__file__).with_name("cases.json").read_text("utf-8"))["cases"]

# Every client takes these, and each does damage that the measurement was too short to show.
HARMFUL = {
    "reserved/fresh/limiter",
    "reserved/fresh/repeat",
    "addBulk/num_0",
    "flow.add/num_0",
    "flow.add:child/colon3",
    "flow.add:parent/colon3",
    "unknown/job_id",
    "unknown/remove_on_complete",
    "unknown/timeout",
}
# The Python client raises on these itself, or the measured message comes from a Node dependency.
OWN_WORDS = {"scheduler/bad_cron", "id/num_0", "id/false"}


def is_runnable(case):
    needs = {"deduplication", "removeDependencyOnFailure"} & case["opts"].keys()
    return (
        hasattr(bullmq.Queue, "upsertJobScheduler") or case["entry"] != "upsertJobScheduler"
    ) and (is_refused(case) or needs <= python_job_options())


def is_refused(case):
    outcomes = {case[client] for client in ("node5", "node6", "python")}
    return outcomes != {"accepted"} or case["id"] in HARMFUL


async def perform(case):
    opts, data, entry = case["opts"], case.get("data", {"k": 1}), case["entry"]
    name = case.get("queueName", "q")
    await StrictQueue("parents").add("parent", {}, {"jobId": "p1"})
    node = {"name": "probe", "queueName": name, "data": data, "opts": opts}
    other = {"name": "other", "queueName": name, "data": {}}
    if entry == "Worker":
        return bullmq.Worker(name, None, opts)
    if entry == "flow.addBulk":
        return await bullmq.FlowProducer().addBulk([node])
    if entry.startswith("flow"):
        trees = {"child": {**other, "children": [node]}, "parent": {**node, "children": [other]}}
        return await bullmq.FlowProducer().add(trees.get(entry.partition(":")[2], node))
    queue = StrictQueue(name)
    if entry == "addBulk":
        return await queue.addBulk(
            [{"name": "ok", "data": {}}, {"name": "probe", "data": data, "opts": opts}]
        )
    if entry == "upsertJobScheduler":
        return await queue.upsertJobScheduler(
            case["schedulerId"], case["repeat"], "probe", data, opts
        )
    if entry == "changePriority":
        return await (await StrictQueue("other").add("probe", data)).changePriority(opts)
    return await queue.add("probe", data, opts)


def cases(refused):
    chosen = [case for case in CASES if is_refused(case) == refused and is_runnable(case)]
    if not refused and bullmq.__version__ < "3":  # its changePriority always raises
        chosen = [case for case in chosen if case["entry"] != "changePriority"]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["id"])


@cases(refused=True)
async def test_refused_in_nodes_words_and_nothing_stored(case):
    with Broker():
        with pytest.raises((ContractError, ValueError)) as refusal:
            await perform(case)
        assert await StrictQueue("q").client.keys("bull:q:*") == []
    if "message" in case and case["id"] not in OWN_WORDS:
        assert str(refusal.value) == case["message"]


@cases(refused=False)
async def test_accepted(case):
    with Broker() as broker:
        result = await perform(case)
        if case["entry"] not in ("Worker", "changePriority"):
            broker.queue(case.get("queueName", "q")).assert_enqueued("probe", times=1)
        elif case["entry"] == "Worker":
            assert result.opts.items() >= case["opts"].items()
        else:
            job = await bullmq.Job.fromId(StrictQueue("other"), "1")
            assert job.priority == case["opts"]["priority"]
