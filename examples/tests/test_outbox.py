from askdesk.outbox import Outbox
from strictmocks import faults


async def test_an_answer_is_announced(strict_store, strict_queue):
    await Outbox(strict_store, strict_queue).publish(123, "Yes.")
    strict_queue.assert_enqueued("answer", {"question": 123}, times=1)


async def test_a_crash_leaves_no_answer_unannounced(strict_store, strict_queue):
    outbox = Outbox(strict_store, strict_queue)
    for fault in faults():
        with fault:
            await outbox.publish(123, "Yes.")
        await outbox.relay()
        assert len(strict_queue.enqueued) == len(outbox.answers.find())


async def test_each_question_is_announced_once(strict_store, strict_queue):
    outbox = Outbox(strict_store, strict_queue)
    for question in (1, 2, 1):
        await outbox.publish(question, "Yes.")
    assert [job.data["question"] for job in strict_queue.enqueued] == [1, 2]
