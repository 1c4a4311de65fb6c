"""Reminding an expert of the questions that still wait."""

from collections.abc import Iterable
from datetime import date

from bullmq import Queue

from askdesk.questions import Question
from strictmocks import job_id

AN_HOUR = 3_600_000


async def remind(mail: Queue, expert: str, questions: Iterable[Question], today: date) -> None:
    """One mail for each open question a day, however often this runs."""
    for question in questions:
        if question.answer is None:
            await mail.add(
                "reminder",
                {"question": question.id, "to": expert},
                {"jobId": job_id("reminder", expert, question.id, today), "delay": AN_HOUR},
            )
