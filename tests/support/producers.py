"""One way to drive each queue library, so that one suite can test them all."""

import inspect
from importlib.util import find_spec

import strictmocks

URL = "redis://redis.invalid"

ran = []  # the `n` of each delivery
failures = []  # raised in turn by the next deliveries


def task(n=0, **more):
    ran.append(n)
    if failures:
        raise failures.pop(0)
    return n * 2


async def call(value):
    return await value if inspect.isawaitable(value) else value


class BullMQ:
    method = "add"
    id_option = "jobId"

    def strict(self, *name):
        return strictmocks.StrictQueue(*name)

    def plain(self, name):
        from bullmq import Queue

        return Queue(name, {"connection": URL})

    def add(self, queue, id=None, delay=0, retries=0, **data):
        opts = {"jobId": id, "delay": delay * 1000, "attempts": retries + 1, "backoff": 60_000}
        return queue.add("task", data, opts)

    def work(self, queue, **options):
        async def processor(job, token):
            return task(**job.data)

        return queue.work(processor, **options)

    def transient(self):
        return TimeoutError()


class RQ:
    method = "enqueue"
    id_option = "job_id"

    def strict(self, *name):
        return strictmocks.StrictRQQueue(*name)

    def plain(self, name):
        import redis
        import rq

        return rq.Queue(name, redis.Redis.from_url(URL))

    def add(self, queue, id=None, delay=0, retries=0, **data):
        from datetime import timedelta

        from rq import Retry

        opts = {"job_id": id, "retry": Retry(retries, interval=60) if retries else None}
        if delay:
            return queue.enqueue_in(timedelta(seconds=delay), task, **data, **opts)
        return queue.enqueue(task, **data, **opts)

    def work(self, queue, **options):
        return queue.work(**options)

    def transient(self):
        return TimeoutError()


class Arq:
    method = "enqueue_job"
    id_option = "_job_id"

    def strict(self, *name):
        return strictmocks.StrictArqRedis(default_queue_name=name[0] if name else "arq:queue")

    def plain(self, name):
        from arq.connections import ArqRedis

        return ArqRedis(host="redis.invalid", default_queue_name=name)

    def add(self, queue, id=None, delay=0, retries=0, **data):
        return queue.enqueue_job("task", **data, _job_id=id, _defer_by=delay)

    def work(self, queue, **options):
        from arq.worker import func

        async def run(ctx, **data):
            return task(**data)

        return queue.work([func(run, name="task")], **options)

    def transient(self):
        from arq import Retry

        return Retry(defer=60)


INSTALLED = {
    name: driver()
    for name, driver in {"bullmq": BullMQ, "rq": RQ, "arq": Arq}.items()
    if find_spec(name)
}
