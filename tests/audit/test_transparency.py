"""A suite cannot tell that the audit is on."""

import copy
import inspect
import pickle
import weakref
from unittest import mock
from unittest.mock import AsyncMock, MagicMock

import pytest

pytestmark = pytest.mark.usefixtures("seen")


class Sums:
    def add(self=None, a=1, b=2):
        return a + b

    plus = add


def test_a_watched_method_is_copied_and_pickled_by_name():
    assert copy.copy(Sums.add) is copy.deepcopy(Sums.add) is Sums.add
    assert pickle.loads(pickle.dumps(Sums.add)) is Sums.add


def test_a_watched_method_takes_whatever_it_took():
    assert (Sums.add(), Sums.add(self=Sums(), a=5)) == (3, 7)


def test_a_watched_method_describes_itself_as_before(monkeypatch):
    assert (Sums.add.__module__, vars(Sums.add)) == (__name__, {})
    assert {Sums.add} == {Sums.plus}
    assert inspect.getsource(Sums.add).startswith("    def add(")
    monkeypatch.setattr(Sums.add, "calls", 1, raising=False)
    assert Sums.plus.calls == 1


def test_defining_a_class_keeps_no_local_alive():
    local = Sums()
    reference = weakref.ref(local)

    class More(Sums):
        pass

    del local
    assert reference() is None


def test_a_mock_may_have_any_name():
    assert MagicMock(name=["a"], return_value=7)() == 7


async def test_a_mock_among_the_arguments_is_not_touched():
    queue, given = AsyncMock(), MagicMock()
    await queue.add("a", {}, given)
    await queue.addBulk(given)
    await queue.addBulk([{"name": "a", "opts": given}])
    await queue.add({"name": "a", "queueName": given, "opts": given, "children": given})
    MagicMock().enqueue(f=given)
    assert given.mock_calls == []


async def test_options_that_cannot_be_judged_still_give_the_result():
    queue, circular = AsyncMock(**{"add.return_value": 7}), {}
    circular["parent"] = circular
    assert await queue.add("a", {}, circular) == 7


async def test_reading_the_callers_source_calls_nothing_that_a_test_patches(tmp_path):
    (path := tmp_path / "app.py").write_text("async def go(queue): await queue.add('a', {})")
    exec(compile(path.read_text(), path, "exec"), names := {})
    with mock.patch("os.stat") as stat, mock.patch("builtins.open") as opened:
        await names["go"](AsyncMock())
    assert stat.mock_calls == opened.mock_calls == []
