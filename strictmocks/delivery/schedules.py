"""Schedules of deliveries, and the text that prints and replays them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from strictmocks.contract.errors import UsageError

_STEP = re.compile(r"m([1-9]\d*)(?:\s*(\|)\s*m\1((?:\s*@\d+)*))?")


class Step(NamedTuple):
    """One delivery, "m1", or two that overlap and switch at these points, "m1 | m1 @2 @3"."""

    message: int  # its position in the list of messages
    switches: tuple[int, ...] | None = None

    @property
    def name(self) -> str:
        return f"m{self.message + 1}"

    def __str__(self) -> str:
        if self.switches is None:
            return self.name
        return " ".join([self.name, "|", self.name, *(f"@{point}" for point in self.switches)])


def show(schedule: Sequence[Step]) -> str:
    return ", ".join(map(str, schedule))


def has_duplicate(schedule: Sequence[Step]) -> bool:
    return len(set(schedule)) < len(schedule) or any(step.switches is not None for step in schedule)


def parse(text: str, messages: int) -> list[Step]:
    schedule = []
    for word in text.split(","):
        step = _STEP.fullmatch(word.strip())
        if step is None or int(step[1]) > messages:
            raise UsageError(
                f"cannot replay {word.strip()!r}: give a schedule as a failure prints it, such as"
                f' "m1, m1", with messages up to m{messages}'
            )
        switches = tuple(map(int, step[3].split("@")[1:])) if step[2] else None
        schedule.append(Step(int(step[1]) - 1, switches))
    return schedule


def redeliveries(messages: int) -> list[Step]:
    """Each message twice in a row; then all again, late, newest first and oldest first."""
    once = [Step(message) for message in range(messages)]
    return [step for step in once for _ in range(2)] + once[::-1] + once
