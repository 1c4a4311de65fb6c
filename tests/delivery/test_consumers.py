import re

import pytest

from strictmocks import assert_idempotent
from support import consumers
from support.consumers import BUGGY, CORRECT, EVENTS, World, run_every_check


@pytest.mark.parametrize("consumer", CORRECT)
def test_a_correct_consumer_passes_every_check(consumer):
    run_every_check(consumer)


@pytest.mark.parametrize("consumer", BUGGY)
def test_a_buggy_consumer_fails_for_its_own_reason(consumer):
    with pytest.raises(AssertionError, match=re.escape(BUGGY[consumer])):
        run_every_check(consumer)


def test_failures_counted_under_the_wrong_key_never_become_dead_letters():
    with pytest.raises(AssertionError, match="No dead letter came of 3 deliveries"):
        run_every_check(consumers.claims_by_insert, consumers.counts_failures_by_tenant)


def test_a_fold_of_the_duplicated_stream_agrees_with_the_drift_and_a_ledger_does_not():
    world, stream = World(), [EVENTS[0]] * 3
    world.ledger.append("e1", 10, tenant="t1")
    for event in stream:
        consumers.has_no_guard(world, event)
    assert world.usage.total() == sum(event.units for event in stream)
    with pytest.raises(AssertionError, match=r"t1: projection 30, ledger 10 \(3x\)"):
        world.usage.assert_matches(world.ledger)
    with pytest.raises(ValueError, match="same duplicates"):
        world.usage.assert_matches(stream)


def test_a_blind_lookup_with_a_forgiving_fallback_both_drifts_and_is_explained(pytester):
    pytester.makepyfile("""
        from contextlib import suppress
        from strictmocks import UniqueViolation, assert_idempotent

        def test_usage(strict_store, strict_projection):
            columns = ["group", "key", "tenant"]
            inbox = strict_store.table("inbox", columns, unique=[("group", "key")])

            def handle(key):
                if inbox.get(tenant="t1", key=key) is None:
                    with suppress(UniqueViolation):
                        inbox.insert(group="g", key=key)
                    strict_projection.add(10, tenant="t1")

            assert_idempotent(handle, ["e1"], observe=strict_projection.total)
    """)
    result = pytester.runpytest("-p", "no:asyncio")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["*schedule: m1, m1", "*after the schedule: 20", "*key-mismatch] A lookup on inbox*"]
    )


def test_the_cost_of_a_check_grows_in_step_with_the_messages():
    def deliveries(count):
        world, calls = World(), []

        def handle(event):
            calls.append(event)
            consumers.claims_by_insert(world, event)

        events = [EVENTS[0]._replace(key=f"e{number}") for number in range(count)]
        assert_idempotent(handle, events, observe=world.usage.total, reset=world.store.reset)
        return len(calls)

    assert deliveries(10) <= 11 * deliveries(1)
