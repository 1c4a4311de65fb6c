"""Consumers of usage events, right and wrong, and every check that a consumer should pass."""

import threading
from contextlib import suppress
from typing import NamedTuple

import strictmocks
from strictmocks import (
    Ledger,
    Projection,
    Store,
    Unique,
    UniqueViolation,
    assert_dead_letters,
    assert_idempotent,
    faults,
)


class Event(NamedTuple):
    key: str
    tenant: str
    units: int


EVENTS = [Event("e1", "t1", 10), Event("e2", "t1", 5), Event("e3", "t2", 7)]
POISON = Event("e9", "t1", 0.5)
GROUP = "usage"


class World:
    def __init__(self):
        self.store = store = Store()
        self.transaction = store.transaction
        columns = ["group", "key", "tenant", "state", "deleted_at", "token"]
        self.inbox = store.table("inbox", columns, unique=[("group", "key")])
        self.live = store.table(
            "live", columns, unique=[Unique("lower(key)", where={"deleted_at": None})]
        )
        self.failures = store.table("failures", ["key", "tenant", "count"], unique=["key"])
        self.ledger = Ledger(store)
        self.usage = Projection(store, by=["tenant"])
        self.mutex = threading.Lock()

    def apply(self, event):
        self.usage.add(event.units, tenant=event.tenant)

    def count_failure(self, event):
        more = {"count": lambda row: row["count"] + 1}
        self.failures.upsert({"key": event.key, "count": 1}, on="key", update=more)

    def dead_letters(self):
        return self.failures.find(count=lambda count: count >= 3)


def run_every_check(consumer, count_failure=World.count_failure):
    world = World()

    def handle(event):
        try:
            consumer(world, event)
        except TypeError:
            count_failure(world, event)
            raise

    with strictmocks.scope():
        assert_idempotent(handle, EVENTS, observe=world.usage.rows, reset=world.store.reset)
        world.store.reset()
        for fault in faults():
            with fault:
                handle(EVENTS[0])
            handle(EVENTS[0])
            assert world.usage.total() == 10, "lost or doubled"
        assert_dead_letters(handle, POISON, within=3, observe=world.dead_letters)


# Correct consumers


def claims_by_insert(world, event):
    with suppress(UniqueViolation), world.transaction():
        world.inbox.insert(group=GROUP, key=event.key)
        world.apply(event)


def claims_in_a_savepoint(world, event):
    with world.transaction():
        try:
            with world.transaction():
                world.inbox.insert(group=GROUP, key=event.key)
        except UniqueViolation:
            return
        world.apply(event)


def swallows_its_first_statement(world, event):
    with world.transaction():
        try:
            world.inbox.insert(group=GROUP, key=event.key)
        except UniqueViolation:
            return
        world.apply(event)


def claims_by_do_nothing(world, event):
    with world.transaction():
        if world.inbox.upsert({"group": GROUP, "key": event.key}, on=("group", "key"), update={}):
            world.apply(event)


def looks_first_and_lets_the_race_raise(world, event):
    if world.inbox.get(group=GROUP, key=event.key, tenant=event.tenant) is None:
        with world.transaction():
            world.inbox.insert(group=GROUP, key=event.key, tenant=event.tenant)
            world.apply(event)


def filters_on_state_then_updates_conditionally(world, event):
    claim = {"group": GROUP, "key": event.key}
    if world.inbox.get(**claim, state="done"):
        return
    with suppress(UniqueViolation):
        world.inbox.insert(**claim)
    with world.transaction():
        if world.inbox.update({**claim, "state": None}, state="done"):
            world.apply(event)


def falls_back_to_rows_without_a_tenant(world, event):
    find = world.inbox.find
    if not (find(tenant=event.tenant, key=event.key) or find(tenant=None, key=event.key)):
        claims_by_insert(world, event)


def locks_the_row(world, event):
    claim = {"group": GROUP, "key": event.key}
    world.inbox.upsert(claim, on=("group", "key"), update={})
    with world.transaction():
        [row] = world.inbox.lock(**claim)
        if row["state"] != "done":
            world.apply(event)
            world.inbox.update(claim, state="done")


def claims_by_the_ledger(world, event):
    with suppress(UniqueViolation), world.transaction():
        world.ledger.append(event.key, event.units, tenant=event.tenant)
        world.apply(event)


def rebuilds_from_the_ledger(world, event):
    with suppress(UniqueViolation):
        world.ledger.append(event.key, event.units, tenant=event.tenant)
    world.usage.rebuild(world.ledger, tenant=event.tenant)


def claims_under_a_partial_expression_index(world, event):
    with suppress(UniqueViolation), world.transaction():
        world.live.insert(key=event.key)
        world.apply(event)


def holds_a_lock_of_its_own(world, event):
    with world.mutex, world.transaction():
        if not world.inbox.get(group=GROUP, key=event.key):
            world.apply(event)
            world.inbox.insert(group=GROUP, key=event.key)


CORRECT = [
    claims_by_insert,
    claims_in_a_savepoint,
    swallows_its_first_statement,
    claims_by_do_nothing,
    looks_first_and_lets_the_race_raise,
    filters_on_state_then_updates_conditionally,
    falls_back_to_rows_without_a_tenant,
    locks_the_row,
    claims_by_the_ledger,
    rebuilds_from_the_ledger,
    claims_under_a_partial_expression_index,
    holds_a_lock_of_its_own,
]


# Buggy consumers


def has_no_guard(world, event):
    world.apply(event)


def looks_up_by_a_tenant_that_is_never_stored(world, event):
    if world.inbox.get(tenant=event.tenant, key=event.key) is None:
        claims_by_insert(world, event)


def gets_or_creates_by_more_than_the_key(world, event):
    fields = {"group": GROUP, "key": event.key, "token": object()}
    if world.inbox.get(**fields) is None:
        with world.transaction():
            world.inbox.insert(**fields)
            world.apply(event)


def hides_soft_deleted_claims_from_its_check(world, event):
    claim = {"group": GROUP, "key": event.key}
    if world.inbox.get(**claim, deleted_at=None) is None:
        world.apply(event)
        world.inbox.upsert(claim, on=("group", "key"), update={})
        world.inbox.update(claim, deleted_at="now")


def leaves_a_column_of_the_index_null(world, event):
    with suppress(UniqueViolation), world.transaction():
        world.inbox.insert(key=event.key)
        world.apply(event)


def shares_its_claims_with_another_group(world, event):
    for effect in (lambda event: None), world.apply:
        with suppress(UniqueViolation), world.transaction():
            world.live.insert(key=event.key)
            effect(event)


def checks_now_and_marks_later(world, event):
    claim = {"group": GROUP, "key": event.key}
    world.inbox.upsert(claim, on=("group", "key"), update={})
    with world.transaction():
        if world.inbox.get(**claim)["state"] is None:
            world.apply(event)
            world.inbox.update(claim, state="done")


def commits_the_claim_before_the_effect(world, event):
    with suppress(UniqueViolation):
        world.inbox.insert(group=GROUP, key=event.key)
        world.apply(event)


def remembers_only_the_last_message(world, event):
    with world.transaction():
        if not world.inbox.get(group=GROUP, key="last", token=event.key):
            last = {"group": GROUP, "key": "last", "token": event.key}
            world.inbox.upsert(last, on=("group", "key"))
            world.apply(event)


def swallows_a_violation_after_a_write(world, event):
    with world.transaction():
        world.inbox.upsert({"group": "audit", "key": event.key}, on=("group", "key"))
        try:
            world.inbox.insert(group=GROUP, key=event.key)
        except UniqueViolation:
            return
        world.apply(event)


def counts_failures_by_tenant(world, event):
    world.failures.upsert({"key": event.key, "count": 1}, on="key", update={})
    where = {"key": event.key, "tenant": event.tenant}
    world.failures.update(where, count=lambda row: row["count"] + 1)


# Each with the words of the failure that it must cause.
BUGGY = {
    has_no_guard: "schedule: m1, m1\n",
    looks_up_by_a_tenant_that_is_never_stored: "[key-mismatch]",
    gets_or_creates_by_more_than_the_key: "again raised UniqueViolation",
    hides_soft_deleted_claims_from_its_check: "schedule: m1, m1\n",
    leaves_a_column_of_the_index_null: "schedule: m1, m1\n",
    shares_its_claims_with_another_group: "changed nothing",
    checks_now_and_marks_later: "schedule: m1 | m1 @",
    commits_the_claim_before_the_effect: "lost or doubled",
    remembers_only_the_last_message: "schedule: m2, m3, m2\n",
    swallows_a_violation_after_a_write: "[lost-transaction]",
}
