"""The producers on plain mocks. These stay green with bugs A to E: that is the problem."""

from datetime import date
from unittest.mock import AsyncMock

from askdesk.answers import answer
from askdesk.questions import Question
from askdesk.reminders import remind
from askdesk.transcription import request_transcript


async def test_an_answer_notifies_the_asker():
    push = AsyncMock()
    await answer(push, Question(123, asker="u1"), "Yes.")
    push.add.assert_awaited_once()


async def test_a_recording_is_sent_for_transcription():
    stt = AsyncMock()
    await request_transcript(stt, Question(123, asker="u1", recording="123.ogg"))
    stt.add.assert_awaited_once()


async def test_an_open_question_gets_a_reminder():
    mail = AsyncMock()
    await remind(mail, "e1", [Question(123, asker="u1")], date(2027, 1, 4))
    mail.add.assert_awaited_once()
