"""The consumer of the outbox's jobs: one push for each answer, however many jobs arrive."""

from collections.abc import Awaitable, Callable

from strictmocks import Store


class Notifier:
    def __init__(self, db: Store, send_push: Callable[[int], Awaitable[None]]) -> None:
        self._marks = db.table("notifications", ["question", "sent"], unique=["question"])
        self._send_push = send_push

    async def notify(self, question: int) -> None:
        self._marks.upsert({"question": question, "sent": False}, on="question", update={})
        # One statement checks the mark and sets it, so only one of two workers gets past.
        if not self._marks.update({"question": question, "sent": False}, sent=True):
            return
        try:
            await self._send_push(question)
        except Exception:
            self._marks.update({"question": question}, sent=False)
            raise
