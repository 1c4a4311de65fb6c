"""Recording an expert's answer, and telling the person who asked."""

from bullmq import Queue

from askdesk.questions import Question
from strictmocks import job_id

# A finished job must free its id, or a retry after a failed push would be dropped.
FORGET_WHEN_FINISHED = {"removeOnComplete": True, "removeOnFail": True}


async def answer(push: Queue, question: Question, text: str) -> bool:
    """False if the question already has an answer."""
    if question.answer is not None:
        return False
    await push.add(
        "answer",
        {"question": question.id, "to": question.asker},
        {"jobId": job_id("answer-notify", question.id), **FORGET_WHEN_FINISHED},
    )
    question.answer = text
    return True


def withdraw(question: Question) -> None:
    """The push failed for good, so the expert is asked to send the answer again."""
    question.answer = None
