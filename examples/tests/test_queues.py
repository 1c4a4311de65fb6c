"""What a strict queue can test, and a mock cannot."""

import asyncio
from datetime import date
from unittest.mock import AsyncMock

import pytest
from bullmq import Queue

from askdesk import transcription
from askdesk.answers import answer, withdraw
from askdesk.questions import Question
from askdesk.reminders import remind
from askdesk.workers import Workers
from strictmocks import assert_retryable


@pytest.fixture
def question():
    return Question(123, asker="u1", recording="123.ogg")


@pytest.fixture
def workers(question):
    return Workers({question.id: question}, send_push=AsyncMock(), recognise=AsyncMock())


async def test_an_answer_can_be_sent_again(strict_queue, question):
    await assert_retryable(
        lambda: answer(strict_queue, question, "Yes."),
        strict_queue,
        between=lambda: withdraw(question),
    )


async def test_a_failed_push_is_sent_when_the_expert_retries(strict_queue, question, workers):
    workers.send_push.side_effect = [TimeoutError, None]
    await answer(strict_queue, question, "Yes.")
    await strict_queue.work(workers.push, raise_errors=False)
    assert question.answer is None

    await answer(strict_queue, question, "Yes.")
    worked = await strict_queue.work(workers.push)
    assert len(worked.completed) == 1


async def test_transcription_outlasts_two_outages(strict_queue, question, workers):
    workers.recognise.side_effect = [TimeoutError, TimeoutError, "Is it safe?"]
    await transcription.request_transcript(strict_queue, question)
    await strict_queue.work(workers.transcribe, skip_delays=True, raise_errors=False)
    assert question.text == "Is it safe?"


async def test_a_lost_transcript_request_is_counted(strict_queue, question):
    before = transcription.metrics.total()
    strict_queue.fail_next_add()
    await transcription.request_transcript(strict_queue, question)
    assert transcription.metrics.total() == before + 1


async def test_one_reminder_a_day(strict_queue, question):
    for day in (4, 4, 5):
        await remind(strict_queue, "e1", [question], date(2027, 1, day))
    strict_queue.assert_enqueued("reminder", {"question": 123}, times=2)


async def test_the_real_workers_deliver_the_push(strict_broker, question, workers):
    url = "redis://redis.invalid"
    sent = asyncio.Event()
    workers.send_push.side_effect = lambda *_: sent.set()
    running = workers.start(url)

    await answer(Queue("push", {"connection": url}), question, "Yes.")
    await asyncio.wait_for(sent.wait(), timeout=5)
    for worker in running:
        await worker.close()

    workers.send_push.assert_awaited_once_with("u1", "Your question has an answer: Yes.")
