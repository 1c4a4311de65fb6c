from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictmocks import Ledger, Projection, Store, StoreError, UniqueViolation
from strictmocks.contract.errors import UsageError


@pytest.fixture
def ledger(strict_ledger):
    strict_ledger.append("c1", 10, tenant="t1", day=1)
    strict_ledger.append("c2", 5, tenant="t2", day=2)
    return strict_ledger


@pytest.fixture
def usage(strict_store):
    return Projection(strict_store, by=["tenant"])


def test_a_ledger_totals_by_label_and_is_unique_by_key(ledger):
    ledger.append("c3", -1)
    with pytest.raises(UniqueViolation, match="ledger_key_key"):
        ledger.append("c1", 10, tenant="other")
    assert [ledger.total(), ledger.total(tenant="t1"), ledger.total(tenant="t3")] == [14, 10, 0]
    assert ledger.total(day=lambda day: day >= 2) == ledger.total(key="c2") == 5
    assert ledger.entries(tenant=None) == [{"key": "c3", "amount": -1, "tenant": None, "day": None}]
    ledger.reset()
    assert ledger.entries() == []


def test_a_misspelt_label_is_no_convincing_zero(ledger, strict_store):
    assert Ledger().total(tennant="t1") == 0
    with pytest.raises(UsageError, match="Did you mean 'tenant'"):
        ledger.total(tennant="t1")
    with pytest.raises(UsageError, match="Did you mean 'tenant'"):
        Projection(strict_store, by=["tennant"]).assert_matches(ledger)


@pytest.mark.parametrize("amount", [0.1, 1.0, True, "1", None, Decimal("NaN"), Decimal("Infinity")])
def test_an_inexact_amount_is_refused(strict_ledger, usage, amount):
    with pytest.raises((TypeError, UsageError), match="an amount"):
        strict_ledger.append("c1", amount)
    with pytest.raises((TypeError, UsageError), match="an amount"):
        usage.add(amount, tenant="t1")
    assert strict_ledger.entries() == usage.rows() == []


def test_sums_are_never_rounded(strict_ledger, usage):
    for key, amount in enumerate([10**30, Decimal("0.01")]):
        strict_ledger.append(key, amount, tenant=None)
        usage.add(amount, tenant=None)
    assert strict_ledger.total() == usage.total() == Decimal(f"{10**30}.01")
    assert len(usage.rows()) == 1


def test_drift_is_shown_group_by_group(ledger, usage):
    for key, tenant, amount in ("c3", "ok", 1), ("c4", "near", 10_000), ("c5", "zero", 0):
        ledger.append(key, amount, tenant=tenant)
    for tenant, amount in ("t1", 24), ("extra", 3), ("ok", 1), ("near", 10_001), ("zero", -2):
        usage.add(amount, tenant=tenant)
    with pytest.raises(AssertionError) as caught:
        usage.assert_matches(ledger)
    assert str(caught.value).splitlines() == [
        "5 of 6 groups by tenant drifted from ledger:",
        "  extra: projection 3, not in the ledger",
        "  near: projection 10001, ledger 10000 (+1)",
        "  t1: projection 24, ledger 10 (2.4x)",
        "  zero: projection -2, ledger 0 (-2)",
        "  t2: missing from the projection, ledger 5",
    ]
    usage.assert_matches(ledger, tenant="ok")


def test_a_long_report_is_cut(strict_ledger, usage):
    for tenant in range(23):
        usage.add(1, tenant=tenant)
    with pytest.raises(AssertionError, match=r"(\n.*not in the ledger){20}\n  \.\.\. and 3 more$"):
        usage.assert_matches(strict_ledger)


def test_a_rebuild_replaces_only_the_chosen_groups(ledger, usage):
    for tenant in "t1", "t2", "t3":
        usage.add(99, tenant=tenant)
    usage.rebuild(ledger, tenant="t1")
    assert [row["amount"] for row in usage.rows()] == [10, 99, 99]
    usage.rebuild(ledger)
    assert usage.rows() == [{"tenant": "t1", "amount": 10}, {"tenant": "t2", "amount": 5}]
    with pytest.raises(UsageError, match="whole groups"):
        usage.rebuild(ledger, day=1)
    assert usage.total() == 15


def test_a_projection_takes_its_grouping_from_its_first_write(strict_projection, ledger):
    strict_projection.reset()
    strict_projection.rebuild(Ledger())
    with pytest.raises(AssertionError, match="t1, 1: missing"):
        strict_projection.assert_matches(ledger)
    strict_projection.add(10, tenant="t1")
    with pytest.raises(UsageError, match=r"groups by \['tenant'\], not by \['day'\]"):
        strict_projection.add(1, day=1)
    strict_projection.reset()
    assert strict_projection.total() == 0
    with pytest.raises(UsageError, match="groups by labels"):
        Projection(by="tenant")


def test_both_roll_back_with_their_store(strict_store, strict_ledger, strict_projection):
    with pytest.raises(KeyError), strict_store.transaction():
        strict_ledger.append("c1", 1, tenant="t1")
        strict_projection.add(1, tenant="t1")
        raise KeyError
    assert strict_ledger.total() == strict_projection.total() == 0


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(1, 9)), min_size=1))
def test_a_projection_matches_until_an_entry_is_applied_twice(entries):
    store = Store()
    ledger, usage = Ledger(store), Projection(store, by=["tenant"])
    for key, (tenant, amount) in enumerate(entries):
        ledger.append(key, amount, tenant=tenant)
        usage.add(amount, tenant=tenant)
    usage.assert_matches(ledger)
    usage.add(amount, tenant=tenant)
    with pytest.raises(AssertionError, match=f"{tenant}: projection"):
        usage.assert_matches(ledger)
    usage.rebuild(ledger, tenant=tenant)
    usage.assert_matches(ledger)


def test_an_entry_needs_a_key_and_can_be_found_by_its_amount(ledger):
    with pytest.raises(StoreError, match='null value in column "key"'):
        ledger.append(None, 1)
    assert [entry["key"] for entry in ledger.entries(amount=5)] == ["c2"]


def test_a_missing_group_counts_as_zero(strict_ledger, usage):
    strict_ledger.append("c1", 0, tenant="only in the ledger")
    usage.add(0, tenant="only in the projection")
    usage.assert_matches(strict_ledger)
    usage.rebuild(Ledger())
    assert usage.rows() == []


def test_a_first_rebuild_groups_by_every_label(strict_projection, ledger):
    strict_projection.rebuild(ledger)
    for day in range(20):
        strict_projection.add(1, tenant="t3", day=day)
    with pytest.raises(AssertionError, match=r"^20 of 22 groups by tenant, day (?s:.*)the ledger$"):
        strict_projection.assert_matches(ledger)


def test_a_comparison_of_no_groups_would_prove_nothing(ledger, usage):
    usage.add(30, tenant="t1")
    with pytest.raises(AssertionError, match="has a group with tenant='T1', so .* prove nothing"):
        usage.assert_matches(ledger, tenant="T1")
    Projection().assert_matches(Ledger())  # as after a crash before the first write
    Projection(by=["tenant"]).assert_matches(Ledger(), tenant="t1")
