"""StrictQueue against the real client on a real Redis: the same results, and the same keys."""

import asyncio
import contextlib
import json
import time

import redis
import time_machine
from bullmq import FlowProducer, Job, Queue, Worker
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from strictmocks import StrictQueue
from strictmocks.contract.scopes import TestScope
from strictmocks.server.clients import sync_client

IDS = st.sampled_from(["a", "b", "c", "é/1"])
KEEP = st.sampled_from(
    [True, False, 0, 1, {"count": 1}, {"age": 0}, {"age": 5}, {"age": 5, "count": 2}]
)
# A ttl outlasts the run: real Redis keeps its own time.
DEDUPLICATION = st.fixed_dictionaries(
    {"id": st.sampled_from(["x", "y"])},
    optional={
        "ttl": st.just(10**9),
        **dict.fromkeys(["extend", "replace", "keepLastIfActive"], st.just(True)),
    },
)
COMMON = {
    "delay": st.sampled_from([0, 3000]),
    "priority": st.integers(0, 2),
    "lifo": st.booleans(),
    "attempts": st.integers(1, 3),
    "backoff": st.sampled_from([2000, {"type": "exponential", "delay": 1000}]),
    "removeOnComplete": KEEP,
    "removeOnFail": KEEP,
}
OPTS = st.fixed_dictionaries({}, optional={**COMMON, "jobId": IDS, "deduplication": DEDUPLICATION})
CHILD_OPTS = st.sampled_from(
    [
        {},
        {"failParentOnFailure": True},
        {"ignoreDependencyOnFailure": True},
        {"removeDependencyOnFailure": True},
    ]
)
DATA = st.fixed_dictionaries({"fails": st.booleans(), "text": st.sampled_from(["", "é/\n"])})
STATES = st.sampled_from(["completed", "failed", "wait", "delayed", "prioritized"])


async def processor(job, token):
    if job.data["fails"]:
        raise OSError("as asked")
    return job.data


def dump(client):
    """Every key's value. Event ids hold the server's own time, and tracebacks hold our frames."""

    def value(key):
        kind = client.type(key)
        if kind == "hash":
            fields = client.hgetall(key)
            fields.pop("stacktrace", None)
            return {
                k: json.loads(v) if k in ("opts", "parent", "pd") else v for k, v in fields.items()
            }
        if kind == "stream":
            return [fields for _, fields in client.xrange(key)]
        if kind == "zset":
            return [tuple(pair) for pair in client.zrange(key, 0, -1, withscores=True)]
        readers = {"list": lambda k: client.lrange(k, 0, -1), "set": client.smembers}
        return readers.get(kind, client.get)(key)

    return {key: (value(key), client.pttl(key) > 0) for key in client.scan_iter(count=1000)}


def plain(result):
    if isinstance(result, Job):
        return result.id, result.name, result.data, result.attemptsMade, result.returnvalue
    return [plain(item) for item in result] if isinstance(result, list) else result


class Queues(RuleBasedStateMachine):
    def __init__(self, url, runner):
        super().__init__()
        self.exits, self.run = contextlib.ExitStack(), runner.run
        self.exits.enter_context(TestScope(allow=["retained-id"]))
        self.clock = self.exits.enter_context(time_machine.travel(int(time.time()), tick=False))
        self.client = self.exits.enter_context(redis.Redis.from_url(url, decode_responses=True))
        self.client.flushdb()
        self.strict, self.real = StrictQueue("q"), Queue("q", {"connection": url})
        self.worker = Worker("q", processor, {"connection": self.real.client, "autorun": False})
        self.flows = 0

    def teardown(self):
        self.run(self.real.close())
        self.exits.close()

    def both(self, action):
        async def outcome(queue):
            try:
                return plain(await action(queue))
            except (TypeError, AttributeError) as error:  # the client's errors, or no such job
                return str(error)

        assert self.run(outcome(self.strict)) == self.run(outcome(self.real))

    def added_events(self):
        return sum(fields["event"] == "added" for _, fields in self.client.xrange("bull:q:events"))

    @rule(data=DATA, opts=OPTS)
    def add(self, data, opts):
        before = self.added_events(), len(self.strict.enqueued)
        self.both(lambda queue: queue.add("job", data, opts))
        assert self.added_events() - before[0] == len(self.strict.enqueued) - before[1]

    @rule(
        jobs=st.lists(
            st.fixed_dictionaries({"name": st.just("bulk"), "data": DATA, "opts": OPTS}), max_size=3
        )
    )
    def add_bulk(self, jobs):
        before = self.added_events(), len(self.strict.enqueued)
        self.both(lambda queue: queue.addBulk(jobs))
        assert self.added_events() - before[0] == len(self.strict.enqueued) - before[1]

    @rule(data=DATA, opts=CHILD_OPTS, parent_opts=st.fixed_dictionaries({}, optional=COMMON))
    def add_flow(self, data, opts, parent_opts):
        self.flows += 1
        node = {"name": "node", "queueName": "q", "data": data}
        child = {**node, "opts": {**opts, "jobId": f"child-{self.flows}"}}
        flow = {
            **node,
            "opts": {**parent_opts, "jobId": f"parent-{self.flows}"},
            "children": [child],
        }

        async def add(queue):
            return (await FlowProducer({"connection": queue.client}).add(flow))["job"]

        self.both(add)

    @rule()
    def work(self):
        async def by_the_real_worker():
            ids = []
            while job := await self.worker.moveToActive("token"):
                await self.worker.processJob(job, "token")
                ids.append(job.id)
            return ids

        async def by_work():
            worked = await self.strict.work(processor, raise_errors=False)
            return [job.id for job in worked.completed + worked.failed + worked.retried]

        assert sorted(self.run(by_work())) == sorted(self.run(by_the_real_worker()))

    @rule(seconds=st.sampled_from([1, 10]))
    def wait(self, seconds):
        self.clock.shift(seconds)

    @rule(
        method=st.sampled_from(
            ["pause", "resume", "drain", "retryJobs", "promoteJobs", "getJobCounts"]
        )
    )
    def on_the_queue(self, method):
        self.both(lambda queue: getattr(queue, method)())

    @rule(
        job_id=IDS | st.sampled_from(["1", "parent-1"]),
        method=st.sampled_from(["getState", "remove", "promote", "retry"]),
    )
    def on_a_job(self, job_id, method):
        async def act(queue):
            return await getattr(await Job.fromId(queue, job_id), method)()

        self.both(act)

    @rule(state=STATES, grace=st.sampled_from([0, 5000]))
    def clean(self, state, grace):
        self.both(lambda queue: queue.clean(grace, 2, state))

    @rule(state=STATES)
    def read(self, state):
        self.both(lambda queue: queue.getJobs([state]))

    @rule()
    def obliterate(self):
        self.both(lambda queue: queue.obliterate())

    @invariant()
    def the_keys_are_the_same(self):
        assert dump(sync_client(decode=True)) == dump(self.client)


def test_the_state_machine(redis_url):
    with asyncio.Runner() as runner:
        run_state_machine_as_test(
            lambda: Queues(f"{redis_url}/2", runner),
            settings=settings(max_examples=100, stateful_step_count=30),
        )
