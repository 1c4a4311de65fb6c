from unittest.mock import AsyncMock

import pytest

from askdesk.notifications import Notifier
from strictmocks import assert_idempotent_async


async def test_a_second_job_sends_no_second_push(strict_store):
    send_push = AsyncMock()
    notifier = Notifier(strict_store, send_push)
    for _ in range(2):
        await notifier.notify(123)
    send_push.assert_awaited_once_with(123)


async def test_two_workers_at_once_send_one_push(strict_store):
    send_push = AsyncMock()

    def reset():
        strict_store.reset()
        send_push.reset_mock()

    notify = Notifier(strict_store, send_push).notify
    await assert_idempotent_async(notify, [123], observe=lambda: send_push.await_count, reset=reset)


async def test_a_failed_push_is_sent_on_the_retry(strict_store):
    send_push = AsyncMock(side_effect=[TimeoutError, None])
    notifier = Notifier(strict_store, send_push)
    with pytest.raises(TimeoutError):
        await notifier.notify(123)
    await notifier.notify(123)
    assert send_push.await_count == 2
