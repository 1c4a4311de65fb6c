"""Turning a spoken question into text."""

import logging
from collections import Counter

from bullmq import Queue

from askdesk.questions import Question
from strictmocks import job_id

log = logging.getLogger(__name__)
metrics: Counter[str] = Counter()

RETRIES = {"attempts": 3, "backoff": {"type": "exponential", "delay": 1000}}


async def request_transcript(stt: Queue, question: Question) -> None:
    """Never raises: a question is accepted even when its transcript must wait."""
    try:
        await stt.add(
            "transcribe",
            {"question": question.id, "recording": question.recording},
            {"jobId": job_id("stt", question.id), **RETRIES},
        )
    except Exception:
        log.exception("could not request a transcript of question %s", question.id)
        metrics["transcript_request_failures"] += 1
