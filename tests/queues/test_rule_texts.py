"""The rule functions by themselves: each verdict, and every word that a user reads in it."""

import time
from pathlib import Path

import pytest

from strictmocks.queues.arq import rules as arq
from strictmocks.queues.bullmq import job_rules, options
from strictmocks.queues.bullmq.id_rules import check_job_id, check_reserved
from strictmocks.queues.bullmq.job_rules import check_bulk, check_queue, check_worker
from strictmocks.queues.rq import rules as rq

EXPECTED = Path(__file__).with_name("rule_texts.txt")
PARENT = {"id": "p", "queue": "bull:q"}


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """Stands a package of these files in for bullmq. At first there is none, so all is known."""

    def install(**files):
        for name, text in {"__init__.py": "", **files}.items():
            path = tmp_path / "bullmq" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(options, "PathFinder", finder)

    finder = options.PathFinder
    monkeypatch.setattr(options, "PathFinder", type("None", (), {"find_spec": lambda name: None}))
    for cached in (
        options.python_job_options,
        options.deduplication_options,
        options.constructor_options,
    ):
        monkeypatch.setattr(options, cached.__name__, cached.__wrapped__)
    return install


def add(data=None, **opts):
    return job_rules.check_add("probe", data, opts)


def flow(children=(), **opts):
    return job_rules.check_flow_node({"name": "node", "data": "é", "children": children}, opts)


def schedule(repeat, has_strategy=False, **opts):
    return job_rules.check_scheduler(repeat, opts, has_strategy=has_strategy)


def refusals():
    """Label, then breaches."""
    for job_id in ("0", "0:a:b", "12", "NaN", " -1e3", "a:b", "a:lock", "de:a:b", "wait", 7):
        yield f"id {job_id!r}", add(jobId=job_id)
    yield "id alone", check_job_id("-.5")
    yield "id alone", check_job_id("0")
    yield "id alone", check_job_id("0:")
    yield "size", add({"é": ["\ud800", Path("p")]}, sizeLimit=20.0)
    yield "exclusive", add(failParentOnFailure=[], removeDependencyOnFailure=1)
    for priority in (0.5, "5", True, 2**21):
        yield f"priority {priority!r}", add(priority=priority)
    for value in ({}, "d", {"id": "d", "ttl": 1.5}, {"id": "d", "tll": 1}):
        yield f"deduplication {value!r}", add(deduplication=value)
    yield "deduplicated child", add(deduplication={"id": "d"}, parent=PARENT, jobId="a:b:c")
    yield "debounce", add(debounce=None)
    for jitter in (-0.1, 1.1):
        yield f"jitter {jitter}", add(backoff={"type": "fixed", "delay": 1, "jitter": jitter})
    for value in (
        True,
        {"type": "fixed"},
        {"type": ""},
        {"type": 1},
        {"type": "Linear", "dely": 1},
    ):
        yield f"backoff {value!r}", add(backoff=value)
    for value in ("1", {"age": "1"}, {"count": 1.5, "lmit": 1}):
        yield f"retention {value!r}", add(removeOnComplete=value, removeOnFail=value)
    for value in ("p", {"id": "p"}, {"queue": "q", "queu": 1}):
        yield f"parent {value!r}", add(parent=value)
    yield "numbers", add(attempts=float("inf"), delay="soon", keepLogs=1.0, stackTraceLimit=True)
    yield "names", add(job_id=1, repeat=1, timeout=1, retries=1, zzz=1)
    yield (
        "bulk",
        check_bulk([{"name": "a", "data": "long", "opts": {"sizeLimit": 1, "x": 1}, "op": 1}]),
    )
    yield (
        "bulk order",
        check_bulk([{"opts": {"backoff": {"type": "linear"}}}, {"opts": {"jobId": "0"}}]),
    )
    yield "flow", flow([{}], jobId="a:b:c", sizeLimit=3, deduplication={"id": "d"})
    yield "flow", flow(parent=PARENT, deduplication={"id": "d", "keepLastIfActive": True})
    yield "flow", flow(backoff={"type": "constant"})
    yield "flow", job_rules.check_flow_node({"queuename": "q"}, {})
    for end in (1, "1000", "2001-01-01T00:00:00Z", "soon"):
        yield f"end {end!r}", schedule({"endDate": end})
    yield "start", schedule({"startDate": [1], "cron": "*"})
    yield (
        "template",
        schedule({}, debounce=1, jobId="a", delay=1, timestamp=1, backoff={"type": "fixd"}),
    )
    yield "queue", check_queue("", {"host": 1, "defaultJobOptions": {"jobId": "a", "atempts": 1}})
    yield "queue", check_queue("a:b", {})
    yield "worker", check_worker(None, {"removeOnFail": "1", "concurency": 1, "drainDelay": "5"})
    limits = {
        "maxStalledCount": -1,
        "maxStartedAttempts": -1,
        "stalledInterval": 0,
        "concurrency": 0.5,
    }
    yield "worker", check_worker("q", limits)
    for job_id in (7, "a:b", "a b", ""):
        yield f"rq {job_id!r}", rq.check_job_id(job_id)
    yield "arq", arq.check_job_id(7)
    yield "arq", arq.check_keywords(["user", "job_id"])


def render():
    lines = []
    for label, breaches in refusals():
        lines.append(f"# {label}")
        lines += [f"[{b.rule}] {b.message}\n  {b.detail}\n  Fix: {b.fix}" for b in breaches]
    return "\n".join(lines) + "\n"


def test_each_refusal_reads_as_recorded():
    assert render().splitlines() == EXPECTED.read_text("utf-8").splitlines()


def test_what_is_only_just_legal():
    now = time.time() * 1000
    legal = [
        *(
            check_job_id(job_id)
            for job_id in (None, "", "-0", "-0.0", "1" * 22, "a:b:failed", "-x")
        ),
        check_reserved(7),
        check_bulk([{"data": 1, "opts": {"sizeLimit": 1}}]),
        job_rules.check_flow_node({"data": 1}, {"sizeLimit": 1}),
        add({"é": ["\ud800", Path("p")]}, sizeLimit=21),
        add("long", sizeLimit=0, failParentOnFailure=True, removeDependencyOnFailure=False),
        add(priority=2**21 - 1, delay="5", attempts=2.5, timestamp=1.0, keepLogs=1),
        add(priority=-1.0, deduplication={"id": "d", "ttl": None}, jobId="a:b:c", backoff=None),
        *(add(backoff={"type": "fixed", "delay": 0, "jitter": jitter}) for jitter in (0, 1)),
        add(
            backoff={"type": "linearise"}, removeOnComplete={"age": 0.5}, removeOnFail={"count": 1}
        ),
        job_rules.check_add("probe", {}, {"backoff": {"type": "linear"}}, has_strategy=True),
        check_bulk([{"opts": {"backoff": {"type": "linear"}}}, {"opts": None}], has_strategy=True),
        flow(jobId="a:b:c", deduplication={"id": "d", "keepLastIfActive": True}),
        flow([{}]),
        job_rules.check_flow_node({"queueName": "q", "opts": {}, "prefix": "p"}, {}),
        *(
            schedule({"endDate": end})
            for end in (0, now + 9000, str(int(now + 9000)), "2999-01-01")
        ),
        schedule({"startDate": 1}, has_strategy=True, backoff={"type": "linear"}),
        check_queue("q", {"defaultJobOptions": None, "concurrency": 0}),
        check_worker("q", {"maxStalledCount": 0, "concurrency": 1, "drainDelay": 0.1}),
        *(rq.check_job_id(job_id) for job_id in (None, "Az_0-")),
        *(arq.check_job_id(job_id) for job_id in (None, 0, "a:b")),
    ]
    assert [(at, breach) for at, breaches in enumerate(legal) for breach in breaches] == []


def test_the_known_options_follow_the_installed_source(install):
    everything = options.python_job_options()
    assert options.deduplication_options() == {
        *("id", "ttl", "extend", "replace", "reschedule", "keepLastIfActive")
    }
    install(
        **{
            "scripts.py": "# é\nfailParentOnFailure",
            "types/job_options.py": "\nremoveDependencyOnFailure, deduplication_id",
            "commands/addJob.lua": "deduplicationOpts['id'] -- ttl",
        }
    )
    lacking = {"deduplication", "continueParentOnFailure", "ignoreDependencyOnFailure"}
    assert everything - options.python_job_options() == lacking
    assert options.deduplication_options() == {"id"}
    assert [breach.fix for breach in add(deduplication={"id": "d"})] == [
        "upgrade bullmq: this version lacks the option."
    ]
