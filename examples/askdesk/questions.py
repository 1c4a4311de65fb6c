"""The questions, kept in memory for brevity."""

from dataclasses import dataclass


@dataclass
class Question:
    id: int
    asker: str
    text: str = ""
    recording: str | None = None
    answer: str | None = None
