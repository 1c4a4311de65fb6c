"""A Hypothesis strategy for what an at-least-once queue may deliver."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from strictmocks.contract.errors import UsageError
from strictmocks.contract.extras import require

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

M = TypeVar("M")


def delivery_schedules(
    messages: Iterable[M], *, ordered: bool = False, max_deliveries: int = 3
) -> "SearchStrategy[list[M]]":
    """Lists in which each message comes at least once, in any order. They shrink to `messages`.

    With `ordered`, first deliveries keep their order, and only the repeats come late.
    """
    require("hypothesis", extra="hypothesis")
    from hypothesis import strategies as st

    once = list(messages)
    if not once or max_deliveries < 1:
        raise UsageError("a schedule needs a message, and max_deliveries of at least 1")

    @st.composite
    def schedules(draw: "DrawFn") -> list[M]:
        positions = list(range(len(once)))
        schedule = positions[:] if ordered else list(draw(st.permutations(positions)))
        for position in positions:
            for _ in range(draw(st.integers(0, max_deliveries - 1))):
                earliest = schedule.index(position) + 1
                schedule.insert(draw(st.integers(earliest, len(schedule))), position)
        return [once[position] for position in schedule]

    return schedules()
