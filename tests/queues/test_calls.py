import ast

import pytest

from strictmocks.queues.calls import find_enqueues

BULLMQ, RQ = "from bullmq import Queue\n", "import rq\n"


def summary(enqueue):
    nodes = enqueue.argument, enqueue.job_id
    return enqueue.library, enqueue.holds, *(node and ast.unparse(node) for node in nodes)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x.add(n, d, {'jobId': i})", ("bullmq", "options", "{'jobId': i}", "i")),
        ("x.add(name=n, data=d, opts=dict(jobId=i))", ("bullmq", "options", "dict(jobId=i)", "i")),
        ("await self.mail_queue.add('a', d)", ("bullmq", "options", None, None)),
        ("await (await get_queue()).add(WELCOME, d, o)", ("bullmq", "options", "o", None)),
        ("await queues['a'].add(n, d, {**o})", ("bullmq", "options", "{**o}", None)),
        (BULLMQ + "push = Queue('p')\nrun(push.add(n, d))", ("bullmq", "options", None, None)),
        (BULLMQ + "def f(p: Queue | None): p.add(n, d, o)", ("bullmq", "options", "o", None)),
        (BULLMQ + "self.p: Queue = p\nself.p.add(n, d)", ("bullmq", "options", None, None)),
        (
            BULLMQ + "def f(self, p: Queue): self._p = p\nself._p.add(n, d)",
            ("bullmq", "options", None, None),
        ),
        ("await x.addBulk(jobs)", ("bullmq", "jobs", "jobs", None)),
        ("queue.addBulk(flows=f)", ("bullmq", "jobs", "f", None)),
        ("x.add({'queueName': q}, o)", ("bullmq", "flow", "{'queueName': q}", None)),
        (BULLMQ + "flow_producer.add(tree)", ("bullmq", "flow", "tree", None)),
        (RQ + "q.enqueue(send, 1)", ("rq", "id", None, None)),
        ("queue.enqueue(send, job_id=i)", ("rq", "id", "i", "i")),
        ("queue.enqueue('app.send', job_id=i)", ("rq", "id", "i", "i")),
        ("x.enqueue_in(delay, send, job_timeout=5)", ("rq", "id", None, None)),
        ("from django_rq import x\nq.enqueue_call(func=f, job_id=i)", ("rq", "id", "i", "i")),
        ("await pool.enqueue_job('send', 1)", ("arq", "id", None, None)),
        ("import arq\nawait jobs.enqueue_job('send')", ("arq", "id", None, None)),
        ("run(pool.enqueue_job(function='send', _job_id=i))", ("arq", "id", "i", "i")),
    ],
)
def test_an_enqueue_is_recognised(source, expected):
    assert [summary(found) for found in find_enqueues(ast.parse(source))] == [expected]


@pytest.mark.parametrize(
    "source",
    [
        BULLMQ + "seen.add(x)",
        BULLMQ + "queue.add(x)",
        BULLMQ + "await cache.add('key', value, 60)",
        BULLMQ + "await queue.add(n, d, o, extra)",
        BULLMQ + "await queue.add(n, d, timeout=1)",
        BULLMQ + "await queue.add(*a, d)",
        BULLMQ + "add(n, d, {'jobId': i})",
        "from .bullmq import Queue\nqueue.add(n, d)",
        "push = Queue()\nawait push.add('a', d)",
        "db.add('id', {'jobId': i})",
        "queue.add('a', d)",
        "await queue.add(item, priority)",
        "index.addBulk(documents)",
        "queue.enqueue(item)",
        "queue.enqueue('send', job_id=i)",
        "queue.enqueue({'a': 1}, job_id=i)",
        RQ + "await queue.enqueue('send', job_id=i)",
        RQ + "service.enqueue(send, job_id=i)",
        RQ + "queue.enqueue_at(when)",
        RQ + "queue.enqueue_job(job)",
        "await pool.enqueue_job()",
        "await service.enqueue_job('send', job_id=i)",
    ],
)
def test_a_look_alike_is_not(source):
    assert find_enqueues(ast.parse(source)) == []


def test_enqueues_come_in_source_order():
    source = "async def f():\n    await queue.add('a', d)\nawait pool.enqueue_job('b')"
    assert [found.library for found in find_enqueues(ast.parse(source))] == ["bullmq", "arq"]
