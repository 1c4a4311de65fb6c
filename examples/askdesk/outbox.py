"""Publishing an answer through a transactional outbox. A Store stands in for the database."""

from contextlib import suppress

from bullmq import Queue

from strictmocks import Store, UniqueViolation, job_id


class Outbox:
    def __init__(self, db: Store, push: Queue) -> None:
        self._db = db
        self._push = push
        self.answers = db.table("answers", ["question", "text"], unique=["question"])
        self._pending = db.table("outbox", ["id", "question"], serial="id")

    async def publish(self, question: int, text: str) -> None:
        """The answer and the duty to announce it are committed together, or neither is."""
        with suppress(UniqueViolation), self._db.transaction():
            self.answers.insert(question=question, text=text)
            self._pending.insert(question=question)
        await self.relay()

    async def relay(self) -> None:
        """Also runs on a timer. After a crash it may add a job again, which its id then drops."""
        for row in self._pending.find():
            options = {"jobId": job_id("outbox", row["id"])}
            await self._push.add("answer", {"question": row["question"]}, options)
            self._pending.delete(id=row["id"])
