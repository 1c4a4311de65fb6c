"""What `--auto` puts in a job's place must neither catch a bug nor hide a catch."""

import pytest

from support.projects import Project

APP = """
    import json, uuid
    import bullmq, rq

    def logs(queue):
        job = queue.enqueue(print, **{})
        job.meta["by"] = "me"
        job.save_meta()
        print("%s %d" % (job.origin, job.timeout), job.enqueued_at.isoformat(), f"{job.ttl!s:>4}")

    async def awaits(queue):
        job = await queue.add("a", {})
        json.dumps([job.name, job.data["n"], await job.getState(), int(job.id)])

    async def unpacks(queue):
        first, second = await queue.addBulk([{"name": "a"}, {"name": "b"}])

    def pops(queue, pending):
        queue.enqueue(print, pending.pop(), **{})

    def chokes(queue):
        job = queue.enqueue(print, **{})
        try:
            return 200 if bytes.fromhex(job.description) else 404
        except ValueError:
            return 500

    def returns(queue):
        return queue.enqueue(print, **{})

    def gives_the_id(queue):
        return str(uuid.UUID(queue.enqueue(print, **{}).id))

    def has_no_id(queue):
        queue.enqueue(print)

    def is_pinned(queue):
        queue.enqueue(print)
"""
TESTS = """
    import asyncio, uuid
    from types import SimpleNamespace
    from unittest.mock import AsyncMock, MagicMock
    import app

    def giving(**job):
        return MagicMock(**{"enqueue.return_value": SimpleNamespace(**job)})

    def test_logs():
        app.logs(MagicMock())

    def test_awaits():
        job = SimpleNamespace(id="1", name="a", data={"n": 1}, getState=AsyncMock(return_value=""))
        asyncio.run(app.awaits(AsyncMock(**{"add.return_value": job})))

    def test_unpacks():
        asyncio.run(app.unpacks(AsyncMock(**{"addBulk.return_value": [1, 2]})))

    def test_pops():
        app.pops(MagicMock(), pending := [1])
        assert pending == []

    def test_chokes():
        assert app.chokes(giving(description="ff")) == 200

    def test_returns():
        assert app.returns(giving(is_queued=True)).is_queued

    def test_gives_the_id():
        jobs = {(key := str(uuid.uuid4())): "job"}
        jobs[app.gives_the_id(giving(id=key))]

    def test_has_no_id():
        app.has_no_id(SimpleNamespace(enqueue=lambda function: None))

    def test_is_pinned():
        app.is_pinned(queue := MagicMock())
        queue.enqueue.assert_called_once_with(print)
"""


@pytest.fixture(scope="module")
def bugs(tmp_path_factory):
    """By the function that each is in, and its kind."""
    # The imports only show whose queues these are, and would slow every run.
    app = APP.replace("import bullmq, rq", "if False: import bullmq, rq")
    project = Project(tmp_path_factory.mktemp("auto"), {"app.py": app, "test_app.py": TESTS})
    return {
        (next(iter(bug["tests"])).partition("::test_")[2], name.rpartition(":")[2]): bug
        for name, bug in project.mutate("--auto", "app.py").bugs.items()
    }


@pytest.mark.parametrize(
    ("function", "kind", "verdict"),
    [
        ("logs", "removed-enqueue", "survived"),
        ("awaits", "removed-enqueue", "survived"),
        ("awaits", "missing-await", "survived"),
        ("unpacks", "removed-enqueue", "survived"),
        ("unpacks", "missing-await", "survived"),
        ("pops", "removed-enqueue", "survived"),
        ("chokes", "removed-enqueue", "broken"),
        ("has_no_id", "colon-id", "broken"),
        ("has_no_id", "fixed-id", "broken"),
        ("returns", "removed-enqueue", "caught"),
        ("gives_the_id", "removed-enqueue", "caught"),
        ("is_pinned", "colon-id", "caught"),
    ],
)
def test_only_a_tests_own_check_catches_a_bug(bugs, function, kind, verdict):
    assert bugs[function, kind]["verdict"] == verdict
