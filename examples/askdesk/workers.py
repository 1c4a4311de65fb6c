"""The workers behind the push and transcription queues."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from bullmq import Job, Worker

from askdesk.answers import withdraw
from askdesk.questions import Question


@dataclass
class Workers:
    questions: Mapping[int, Question]
    send_push: Callable[[str, str], Awaitable[None]]
    recognise: Callable[[str], Awaitable[str]]

    async def push(self, job: Job, token: str) -> None:
        question = self.questions[job.data["question"]]
        try:
            await self.send_push(job.data["to"], f"Your question has an answer: {question.answer}")
        except Exception:
            withdraw(question)
            raise

    async def transcribe(self, job: Job, token: str) -> None:
        self.questions[job.data["question"]].text = await self.recognise(job.data["recording"])

    def start(self, redis_url: str) -> list[Worker]:
        opts = {"connection": redis_url}
        return [Worker("push", self.push, opts), Worker("stt", self.transcribe, opts)]
