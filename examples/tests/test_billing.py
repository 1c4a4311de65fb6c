import pytest

from askdesk.billing import Billing
from askdesk.inbox import MAX_ATTEMPTS, Event
from strictmocks import assert_dead_letters, assert_idempotent, faults

EVENTS = [
    Event("e1", "t1", "monday", 10),
    Event("e2", "t1", "tuesday", 5),
    Event("e3", "t2", "tuesday", 7),
]


@pytest.fixture
def billing(strict_store):
    return Billing(strict_store)


def deliver(billing, events):
    for event in events:
        billing.charge(event)
        billing.inbox.consume(event)


def test_usage_is_shown(billing):
    deliver(billing, EVENTS)
    assert billing.usage.total(tenant="t1") == 15


def test_an_event_counts_once(billing, strict_store):
    assert_idempotent(
        billing.inbox.consume, EVENTS, observe=billing.usage.rows, reset=strict_store.reset
    )


def test_the_usage_page_agrees_with_the_ledger_after_redelivery(billing):
    deliver(billing, EVENTS * 3)
    billing.usage.assert_matches(billing.ledger)


def test_a_crash_neither_loses_nor_doubles_usage(billing):
    for fault in faults():
        with fault:
            deliver(billing, EVENTS[:1])
        deliver(billing, EVENTS[:1])
        assert billing.usage.total() == billing.ledger.total() == 10


def test_a_poison_event_becomes_a_dead_letter(billing):
    poison, inbox = Event("e9", "t1", "monday", "ten"), billing.inbox
    assert_dead_letters(inbox.consume, poison, within=MAX_ATTEMPTS, observe=inbox.dead_letters)


def test_the_hourly_job_repairs_recent_days(billing):
    deliver(billing, EVENTS)
    billing.usage.add(14, tenant="t1", day="tuesday")
    billing.repair(["tuesday"])
    billing.usage.assert_matches(billing.ledger)
