"""Which calls the audit sees and how it judges them, with its hooks around each test here."""

import asyncio
import inspect
import re
import sys
import typing
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from unittest.mock import AsyncMock, MagicMock, create_autospec
from urllib.parse import quote

import bullmq
import pytest
import rq

BAD = {"jobId": "a:1"}


def recorder():
    class Recorder:
        async def add(self, job_name, payload, options=None):
            """Records."""
            return job_name

    return Recorder


def with_future():
    future = asyncio.get_running_loop().create_future()
    future.set_result(None)
    return MagicMock(**{"add.return_value": future})


@pytest.mark.parametrize(
    "double",
    [
        AsyncMock,
        with_future,
        lambda: MagicMock(add=AsyncMock()),
        lambda: SimpleNamespace(add=AsyncMock()),
        lambda: SimpleNamespace(add=AsyncMock(name="other")),
        lambda: create_autospec(bullmq.Queue, instance=True),
        lambda: recorder()(),
    ],
)
async def test_each_kind_of_double_is_checked(seen, double):
    await double().add("a", {}, BAD)
    assert seen() == (1, ["colon-id"])


@pytest.mark.parametrize("autospec", [None, True])
async def test_a_patched_method_is_checked(seen, autospec):
    with mock.patch.object(bullmq.Queue, "add", autospec=autospec):
        await object.__new__(bullmq.Queue).add("a", {}, opts=BAD)
    assert seen() == (1, ["colon-id"])


async def test_a_fake_that_existed_before_the_audit_is_checked(request):
    fake = recorder()()
    so_far = request.getfixturevalue("seen")
    await asyncio.gather(fake.add("a", {}, BAD))
    assert so_far() == (1, ["colon-id"])


async def test_a_fake_behaves_as_before(seen):
    made = recorder()
    assert await made().add("name", {}) == await made.add(made(), "name", {}) == "name"
    assert inspect.iscoroutinefunction(made().add)
    assert list(inspect.signature(made().add).parameters) == ["job_name", "payload", "options"]
    assert (made.add.__name__, made.add.__doc__) == ("add", "Records.")
    assert await create_autospec(made, instance=True).add("a", {})


def test_a_metaclass_still_sees_the_locals_around_its_class(seen):
    class Curious(type):
        def __init__(cls, *_):
            cls.around = sys._getframe(1).f_code.co_name, sys._getframe(1).f_locals.get("local")

    local = 7

    class Model(metaclass=Curious):
        pass

    assert Model.around == ("test_a_metaclass_still_sees_the_locals_around_its_class", local)


async def test_a_call_that_is_passed_on_counts_once(seen):
    class FakeQueue:
        inner = AsyncMock()

        async def add(self, *args):
            await self.inner.add(*args)

    await AsyncMock(**{"add.side_effect": FakeQueue().add}).add("a", {}, BAD)
    assert seen() == (1, ["colon-id"])


async def test_the_applications_own_class_is_left_alone(seen):
    source = "class {}:\n    async def add(self, name, data, opts): pass"
    for name, expected in ("SafeQueue", (0, [])), ("FakeQueue", (1, ["colon-id"])):
        names = {"__name__": "app"}
        exec(compile(source.format(name), Path(__file__).parents[2] / "app.py", "exec"), names)
        await names[name]().add("a", {}, BAD)
        assert seen() == expected


async def test_an_add_without_telltale_options_needs_other_evidence(seen):
    queue, anything, imitation = AsyncMock(), AsyncMock(), AsyncMock(spec=bullmq.Queue)
    await queue.add("a", {}, {"job_id": "a-1"})
    await imitation.add(name="a", data={})
    assert seen() == (2, ["unknown-option"])
    await anything.add("key", {}, {"ttl": 5})
    assert seen() == (0, [])


async def test_look_alikes_are_not_enqueues(seen):
    queue, db = AsyncMock(), MagicMock()
    db.add("id", {}, BAD)
    db.addBulk([{"name": "a", "opts": BAD}])
    db.add({"queueName": "q", "opts": BAD})
    db.enqueue("item", job_id="a:1")
    await queue.add(object())
    await queue.add(1, 2, BAD)
    await queue.add("a", {}, 60)
    await queue.add("a", {}, BAD, timeout=1)
    await queue.addBulk(["document"])
    await queue.enqueue(print, job_id="a:1")
    await queue.enqueue_job("send", job_id="a:1")
    await queue.remove("a", {}, BAD)
    assert seen() == (0, [])


async def test_a_call_too_malformed_to_judge_still_gives_its_result(seen):
    queue = AsyncMock(**{"add.return_value": 7})
    assert await queue.add({"queueName": "q", "children": [1]}) == 7
    assert seen() == (0, [])


async def test_values_that_a_mock_supplied_are_not_judged(seen):
    queue, row = AsyncMock(), MagicMock(name="a:b")
    await queue.add("a", {}, {"jobId": row.id, "backoff": {"type": "fixed", "delay": row.delay}})
    await queue.add("a", {}, {"jobId": f"a-{row.id}", "backoff": {"type": "custom", "delay": 1}})
    MagicMock().enqueue(print, job_id=f"a-{row.id}")
    assert seen() == (3, [])
    await queue.add("a", {}, {"jobId": f"a:{row.id}"})
    assert seen() == (1, ["colon-id"])


@pytest.mark.parametrize("double", [MagicMock, AsyncMock, mock.Mock, mock.NonCallableMagicMock])
@pytest.mark.parametrize(
    "transform",
    [
        str.lower,
        str.upper,
        str.title,
        quote,
        lambda text: text[:8],
        lambda text: text[:20],
        lambda text: text[-8:],
        lambda text: text.split()[0],
        lambda text: text.strip("<>"),
        lambda text: text.replace(" ", "_"),
        lambda text: re.sub(r"[^\w.]+", "-", text),
    ],
)
def test_a_mocks_text_is_not_judged_however_the_code_reshapes_it(seen, double, transform):
    MagicMock().enqueue(print, job_id=f"order-{transform(str(double().id))}-1")
    assert seen() == (1, [])


async def test_the_text_around_a_mocks_is_judged_unless_some_was_cut_off(seen):
    queue, row = AsyncMock(), MagicMock()
    await queue.add("a", {}, {"jobId": f"a:{row.id}:b"[:20]})
    assert seen() == (1, [])
    await queue.add("a", {}, {"jobId": f"a:{row.id}".lower()})
    await queue.add("a", {}, {"jobId": "user:mock-id-1"})
    MagicMock().enqueue(print, job_id="mail-<abc@example.com>")
    assert seen() == (3, ["colon-id", "colon-id", "bad-option"])


async def test_each_job_of_a_bulk_or_flow_is_checked(seen):
    queue = AsyncMock()
    await queue.addBulk([{"name": "a", "data": {}}, {"name": "a", "opts": {"jobId": "1"}}])
    assert seen() == (2, ["integer-id"])
    child = {"name": "c", "queueName": "q", "opts": {"jobId": "a:b:c"}}
    flow = {"name": "p", "queueName": "q", "children": [child]}
    await queue.add(flow)
    assert seen() == (2, ["reserved-id"])
    await queue.addBulk([child])
    assert seen() == (1, [])


def test_a_patched_constructor_is_checked_if_it_is_bullmqs(seen):
    with mock.patch("bullmq.Queue"), mock.patch("rq.Queue"):
        rq.Queue("app:mail")
        bullmq.Queue("mail")
        assert seen() == (0, [])
        bullmq.Queue(name="app:mail")
        assert seen() == (0, ["queue-name"])


def test_rq_has_its_own_rules(seen):
    queue = MagicMock()
    queue.enqueue(print, job_id="123")
    queue.enqueue_in(5, "app.send", job_id="a:b:c")
    queue.enqueue_call(func=print, job_id=7)
    assert seen() == (3, ["colon-id", "id-type"])


async def test_arq_has_its_own_rules(seen, monkeypatch):
    async def send_mail(ctx, expires): ...

    monkeypatch.setattr(asyncio, "send_mail", send_mail, raising=False)
    pool = AsyncMock()
    await pool.enqueue_job("send_mail", _job_id="a:1", expires=5)
    await pool.enqueue_job("not_imported", job_id="a")
    assert seen() == (2, [])
    await pool.enqueue_job("send_mail", job_id="a")
    await pool.enqueue_job(function="send_mail", _job_id=7)
    assert seen() == (2, ["unknown-option", "id-type"])


@pytest.mark.parametrize("decorate", [staticmethod, classmethod])
async def test_a_static_or_class_method_is_checked(seen, decorate):
    class Recorder:
        @decorate
        async def add(*args):
            return len(args)

    assert await Recorder().add("a", {}, BAD) == (3 if decorate is staticmethod else 4)
    assert seen() == (1, ["colon-id"])


async def test_a_fake_from_outside_the_project_is_known_by_its_name(seen):
    names = {"__name__": "kit"}
    exec(compile("class FakeQueue:\n async def add(*args): pass", "/kit/kit.py", "exec"), names)
    await names["FakeQueue"]().add("a", {}, BAD)
    assert seen() == (1, ["colon-id"])


@pytest.mark.parametrize(
    ("base", "expected"), [(object, []), (bullmq.Queue, []), (typing.Protocol, ["colon-id"])]
)
async def test_a_mock_of_the_applications_own_method_is_left_alone(seen, base, expected):
    names = {"__name__": "app", "Base": base}
    source = "class SafeQueue(Base):\n async def add(self, name, data, opts): pass"
    exec(compile(source, "/app.py", "exec"), names)
    await AsyncMock(spec=names["SafeQueue"]).add("a", {}, BAD)
    assert seen()[1] == expected


def test_a_patched_helper_that_is_named_enqueue_is_left_alone(seen):
    enqueue = MagicMock(name="enqueue")
    enqueue(print, job_id="a:1")
    assert seen() == (0, [])


async def test_a_fake_below_the_applications_subclass_is_checked(seen):
    names = {"__name__": "app", "Base": recorder()}
    source = "class Mail(Base):\n async def add(self, *args): await super().add(*args)"
    exec(compile(source, "/app.py", "exec"), names)
    await names["Mail"]().add("a", {}, BAD)
    assert seen() == (1, ["colon-id"])
