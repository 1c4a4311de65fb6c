import re
import sqlite3
import threading
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import MappingProxyType
from typing import NamedTuple
from unittest.mock import AsyncMock, Mock, call

import pytest

import strictmocks
from strictmocks import assert_idempotent, assert_idempotent_async
from strictmocks.contract.errors import UsageError


def test_a_failure_shows_the_schedule_and_both_states():
    applied = []
    with pytest.raises(AssertionError) as caught:
        assert_idempotent(applied.append, ["a", "b"], observe=lambda: applied)
    assert str(caught.value).splitlines()[:5] == [
        "Delivering m1 again left another state than one delivery does.",
        "  schedule: m1, m1",
        "  m1: 'a'",
        "  after one delivery: ['a']",
        "  after the schedule: ['a', 'a']",
    ]
    assert str(caught.value).endswith('replay="m1, m1"')


def test_a_late_redelivery_must_not_overwrite_a_newer_message():
    state = {}
    with pytest.raises(AssertionError, match="schedule: m1, m1, m2, m2, m2, m1\n"):
        assert_idempotent(lambda name: state.update(name=name), ["a", "b"], observe=state.items)


def test_a_schedule_shrinks_to_the_messages_that_it_needs_and_replays():
    state = []

    def handle(message):
        if message == "pay" and "open" not in state:
            raise LookupError("no account")
        if message == "pay" or message not in state:
            state.append(message)

    messages = ["x", "open", "y", "pay", "z"]
    check = {"observe": lambda: state, "reset": state.clear}
    for replay in None, "m2, m4, m4":
        with pytest.raises(AssertionError, match="schedule: m2, m4, m4\n"):
            assert_idempotent(handle, messages, **check, replay=replay)
    assert_idempotent(handle, messages, **check, replay="m2, m2")
    assert state == ["open"]


def test_a_redelivery_that_raises_is_never_acknowledged_even_on_a_real_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE seen (key UNIQUE)")

        def check(verb):
            assert_idempotent(
                lambda key: database.execute(f"{verb} INTO seen VALUES (?)", [key]),
                iter(["a", "b"]),
                observe=lambda: database.execute("SELECT * FROM seen"),
                reset=lambda: database.execute("DELETE FROM seen"),
            )

        check("INSERT OR IGNORE")
        with pytest.raises(AssertionError, match="again raised IntegrityError") as caught:
            check("INSERT")
    assert isinstance(caught.value.__cause__, sqlite3.IntegrityError)


def test_a_check_that_would_prove_nothing_fails():
    with pytest.raises(AssertionError, match="no messages"):
        assert_idempotent(print, [], observe=list)
    seen = set()
    with pytest.raises(AssertionError, match="first delivery of m2, 'ab', changed nothing"):
        assert_idempotent(lambda key: seen.add(key[0]), ["aa", "ab"], observe=lambda: seen)
    with pytest.raises(AssertionError, match="first delivery of m1, 'a', raised ValueError"):
        assert_idempotent(int, ["a"], observe=list)


def test_each_delivery_gets_its_own_copy_of_the_message():
    seen, message = set(), {"key": "a"}
    assert_idempotent(lambda m: seen.add(m.pop("key")), [message], observe=lambda: seen)
    assert message == {"key": "a"}


LOCK = threading.Lock()


@pytest.mark.parametrize(
    "view",
    [
        lambda send: send.call_args_list,
        lambda send: [(LOCK, call) for call in send.mock_calls],
        lambda send: MappingProxyType({"calls": send.call_count}),
    ],
)
def test_observe_may_give_live_objects(view):
    send = Mock()
    assert_idempotent(lambda key: send.called or send(key), ["a"], observe=lambda: view(send))
    with pytest.raises(AssertionError, match="m1, m1"):
        assert_idempotent(send, ["a"], observe=lambda: view(send))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"messages": {"key": "a"}}, "as a list"),
        ({"handler": AsyncMock()}, "await assert_idempotent_async"),
        ({"observe": AsyncMock()}, "await assert_idempotent_async"),
        ({"observe": count().__next__}, "no delivery in between"),
        ({"replay": "m2"}, "messages up to m1"),
        ({"replay": "m1 | m2"}, "cannot replay 'm1 | m2'"),
        ({"replay": "m1 | m1"}, "needs reset="),
    ],
)
def test_a_mistake_in_the_call_is_named(arguments, message):
    seen = set()
    usual = {"handler": seen.add, "messages": ["a"], "observe": lambda: seen}
    with pytest.raises(UsageError, match=re.escape(message)):
        assert_idempotent(**usual | arguments)


def test_a_state_that_differs_after_each_reset_is_named():
    ids, rows = count(), {}
    with pytest.raises(UsageError, match="random ids"):
        assert_idempotent(
            lambda key: rows.setdefault(key, next(ids)), ["a"], observe=rows.items, reset=rows.clear
        )


async def test_the_async_twin_awaits_all_three_functions():
    state = []
    handler, observe = AsyncMock(side_effect=state.append), AsyncMock(return_value=state)
    with pytest.raises(AssertionError, match="schedule: m1, m1\n"):
        await assert_idempotent_async(
            handler, ["a"], observe=observe, reset=AsyncMock(side_effect=state.clear)
        )


def test_the_async_twin_must_be_awaited():
    with strictmocks.expect("not-awaited"):
        assert_idempotent_async(print, ["a"], observe=list)


class Account:
    def __init__(self):
        self.me, self.balance, self._reads = self, 0, count()


@dataclass
class Holder:
    account: Account


class Pair(NamedTuple):
    name: str
    account: Account


@pytest.mark.parametrize(
    "wrap", [lambda a: a, Holder, partial(Pair, "a"), call, lambda a: deque([a]), lambda a: {1: a}]
)
def test_a_change_inside_an_object_is_seen(wrap):
    accounts = {}

    def check(credit):
        def handle(key):
            account = accounts.setdefault(key, Account())
            account.balance = credit(account.balance)

        observe = lambda: list(map(wrap, accounts.values()))  # noqa: E731
        assert_idempotent(handle, ["a"], observe=observe, reset=accounts.clear)

    check(lambda balance: 10)
    with pytest.raises(AssertionError, match="(?s)m1 again.*balance=10.*balance=20"):
        check(lambda balance: balance + 10)


def test_a_replay_that_repeats_no_message_would_prove_nothing():
    applied = []
    with pytest.raises(UsageError, match="delivers no message twice"):
        assert_idempotent(applied.append, ["a", "b"], observe=applied.copy, replay="m1, m2")
