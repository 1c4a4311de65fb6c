from collections import Counter

import pytest
from hypothesis import find, given

from strictmocks.contract.errors import UsageError
from strictmocks.delivery.strategies import delivery_schedules


@given(delivery_schedules("abc", max_deliveries=2))
def test_every_message_comes_at_least_once(schedule):
    assert set(schedule) == set("abc")
    assert max(Counter(schedule).values()) <= 2


@given(delivery_schedules("abc", ordered=True))
def test_ordered_first_deliveries(schedule):
    assert list(dict.fromkeys(schedule)) == list("abc")


def test_schedules_repeat_and_reorder_and_shrink_to_the_least_of_each():
    assert find(delivery_schedules("abc"), lambda _: True) == list("abc")
    assert find(delivery_schedules("ab"), lambda found: found[0] == "b") == list("ba")
    assert find(delivery_schedules("ab", ordered=True), lambda found: found[-1] == "a") == list(
        "aba"
    )
    assert find(delivery_schedules("a"), lambda found: len(found) > 2) == list("aaa")


@pytest.mark.parametrize(("messages", "most"), [("", 3), ("a", 0)])
def test_an_empty_schedule_is_refused(messages, most):
    with pytest.raises(UsageError, match="needs a message"):
        delivery_schedules(messages, max_deliveries=most)
