"""The tests of test_on_mocks.py with `AsyncMock()` swapped for `StrictQueue()`, and no more."""

from datetime import date

from askdesk.answers import answer
from askdesk.questions import Question
from askdesk.reminders import remind
from askdesk.transcription import request_transcript
from strictmocks import StrictQueue


async def test_an_answer_notifies_the_asker():
    push = StrictQueue()
    await answer(push, Question(123, asker="u1"), "Yes.")
    push.add.assert_awaited_once()


async def test_a_recording_is_sent_for_transcription():
    stt = StrictQueue()
    await request_transcript(stt, Question(123, asker="u1", recording="123.ogg"))
    stt.add.assert_awaited_once()


async def test_an_open_question_gets_a_reminder():
    mail = StrictQueue()
    await remind(mail, "e1", [Question(123, asker="u1")], date(2027, 1, 4))
    mail.add.assert_awaited_once()
