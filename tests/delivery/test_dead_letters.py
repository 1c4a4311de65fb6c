from itertools import count
from unittest.mock import AsyncMock

import pytest

import strictmocks
from strictmocks import assert_dead_letters, assert_dead_letters_async
from strictmocks.contract.errors import UsageError


def gives_up_after(attempts, dead):
    deliveries = count(1)
    return lambda message: dead.append(message) if next(deliveries) == attempts else 1 / 0


def test_it_counts_the_deliveries_and_stops_at_the_dead_letter():
    dead = ["older"]
    assert assert_dead_letters(gives_up_after(3, dead), "bad", within=5, observe=dead.copy) == 3
    assert dead == ["older", "bad"]


def test_one_delivery_too_many_fails_with_the_last_error():
    dead = ["older"]
    with pytest.raises(AssertionError) as caught:
        assert_dead_letters(gives_up_after(3, dead), "bad", within=2, observe=lambda: dead)
    assert str(caught.value).splitlines()[:6] == [
        "No dead letter came of 2 deliveries.",
        "  schedule: m1, m1",
        "  m1: 'bad'",
        "  before: ['older']",
        "  after:  ['older']",
        "  the last delivery raised ZeroDivisionError('division by zero')",
    ]
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_losing_the_old_dead_letters_is_not_gaining_one():
    dead = ["older"]
    with pytest.raises(AssertionError, match=r"(?s)1 delivery\..*raised nothing"):
        assert_dead_letters(lambda _: dead.clear(), "bad", within=1, observe=lambda: dead)


def test_mistakes_in_the_call_are_not_taken_for_poison():
    with pytest.raises(UsageError, match="at least 1"):
        assert_dead_letters(print, "bad", within=0, observe=list)
    with pytest.raises(UsageError, match="await assert_dead_letters_async"):
        assert_dead_letters(AsyncMock(), "bad", within=1, observe=list)
    with strictmocks.expect("not-awaited"):
        assert_dead_letters_async(print, "bad", within=1, observe=list)


async def test_the_async_twin():
    dead = []
    handler, observe = AsyncMock(side_effect=gives_up_after(3, dead)), AsyncMock(return_value=dead)
    with pytest.raises(AssertionError, match="No dead letter"):
        await assert_dead_letters_async(handler, "bad", within=1, observe=observe)
    assert await assert_dead_letters_async(handler, "bad", within=2, observe=observe) == 2
