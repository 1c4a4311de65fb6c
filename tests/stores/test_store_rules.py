import enum
import subprocess
import sys
from contextlib import suppress

import pytest

import strictmocks
from strictmocks import ContractViolated, UniqueViolation

Step = enum.Enum("Step", "DONE")


@pytest.fixture
def inbox(strict_store):
    columns = ["group", "key", "tenant", "state", "mark"]
    inbox = strict_store.table("inbox", columns, unique=[("group", "key")])
    inbox.insert(group="g", key="m1")
    return inbox


def claim(inbox, key="m1"):
    with suppress(UniqueViolation):
        inbox.insert(group="g", key=key)


def test_a_key_mismatch_shows_the_lookup_the_index_and_the_row(inbox):
    with pytest.raises(ContractViolated) as caught, strictmocks.scope():
        inbox.get(tenant="t1", key="m1", mark=1)
        claim(inbox)
    lines = [line.strip() for line in str(caught.value).splitlines()]
    assert lines[0] == (
        "[key-mismatch] A lookup on inbox could never see the row that inbox_group_key_key guards"
    )
    assert lines[2:8] == [
        'inbox.get(tenant="t1", key="m1", mark=1)',
        "lookup: tenant='t1', key='m1', mark=1",
        "index:  unique on (group, key)",
        "stored: group='g', key='m1', tenant=None, state=None, mark=None",
        "The row has NULL in tenant and mark, so the lookup says that it is new, and the"
        " insert then meets it.",
        "Fix: look the row up by (group, key), or claim it by inserting.",
    ]


@pytest.mark.parametrize(
    "steps",
    [
        lambda t: (t.find(group="g", key="m1", tenant="t1"), claim(t)),
        lambda t: (t.lock(key="m1", tenant="t1", state="done"), claim(t)),
        lambda t: (t.get(key="m1", tenant="t1"), t.get(key="m2"), claim(t)),
        lambda t: (t.get(mark=1), t.find(), t.get(key="m1", tenant="t1"), claim(t)),
        lambda t: (t.get(key="m1", tenant="t1"), claim(t), t.get(key="m1")),
        lambda t: (t.get(key="m1", tenant="t1"), claim(t), t.update({}, tenant=None, state="x")),
        lambda t: (
            t.get(key="m1", tenant="t1"),
            t.upsert({"group": "g", "key": "m1"}, on=("group", "key"), update={}),
        ),
    ],
    ids=["extra", "locking", "unrelated", "earlier hit", "later hit", "never filled", "do nothing"],
)
def test_a_blind_lookup_is_reported(inbox, steps):
    with strictmocks.expect("key-mismatch"):
        steps(inbox)


CORRECT = {
    "claim by insert": claim,
    "a true race": lambda t: (
        t.get(key="m2", tenant="t1"),
        t.upsert({"group": "g", "key": "m2", "tenant": "t1"}, on=("group", "key")),
        claim(t, "m2"),
    ),
    "a filter on state": lambda t: (t.get(group="g", key="m1", state="done"), claim(t)),
    "a filter on a flag": lambda t: (t.get(key="m1", mark=True), claim(t)),
    "a filter on an enum": lambda t: (t.get(key="m1", mark=Step.DONE), claim(t)),
    "a filter by function": lambda t: (t.get(key="m1", mark=bool), claim(t)),
    "a column filled later": lambda t: (t.get(key="m1", mark=1), claim(t), t.update({}, mark=1)),
    "a fallback": lambda t: (t.get(key="m1", tenant="t1"), t.get(key="m1", tenant=None), claim(t)),
    "a fallback by the key": lambda t: (
        t.get(group="g", key="m1"),
        t.get(key="m1", tenant="t1"),
        t.get(group="g", key="m1"),
        claim(t),
    ),
    "a fallback first": lambda t: (
        t.get(key="none"),
        t.get(tenant=None),
        t.get(key="m1", tenant="t1"),
        claim(t),
    ),
    "a lookup for another key": lambda t: (t.get(key="m2", tenant="t1"), claim(t)),
    "a listing": lambda t: (t.find(tenant="t1"), claim(t)),
    "an old lookup": lambda t: (t.get(key="m1", tenant="t1"), claim(t, "m2"), claim(t)),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_raises_no_alarm(inbox, name):
    with strictmocks.scope():
        CORRECT[name](inbox)
    assert inbox.find(key="m1")


@pytest.mark.parametrize("tenants", [("t1", None), (None, "t1")])
def test_a_race_between_two_lookups_and_a_write_raises_no_alarm(inbox, tenants):
    inbox.insert(group="g", key="other")
    with strictmocks.scope():
        assert not any(inbox.get(key="m2", tenant=tenant) for tenant in tenants)
        inbox.update({"key": "other"}, key="m2")
        claim(inbox, "m2")


def test_a_lost_transaction_names_its_writes_and_the_error(strict_store, inbox):
    with pytest.raises(ContractViolated) as caught, strictmocks.scope(), strict_store.transaction():
        inbox.insert(group="g", key="m2")
        with strict_store.transaction():
            inbox.insert(group="g", key="m3")
        inbox.delete(key="m2")
        claim(inbox)
        with suppress(Exception):
            inbox.find()
    assert "A commit discarded inbox.insert (2 times), inbox.delete\n" in str(caught.value)
    assert [line.strip() for line in str(caught.value).splitlines()[-4:-1]] == [
        "This error was caught inside the transaction: duplicate key value violates unique"
        ' constraint "inbox_group_key_key"',
        "PostgreSQL turns the commit of a failed transaction into a rollback, and raises nothing.",
        "Fix: put the statement that may fail in a savepoint, and catch the error outside that;"
        " or use ON CONFLICT DO NOTHING.",
    ]
    assert len(inbox.find()) == 1


def test_nothing_is_lost_if_nothing_was_written(strict_store, inbox):
    with strictmocks.scope(), strict_store.transaction():
        inbox.lock()
        assert inbox.update({"key": "none"}, state="x") == 0
        with suppress(KeyError), strict_store.transaction():
            inbox.delete()
            raise KeyError
        claim(inbox)


@pytest.mark.strictmocks(allow=["key-mismatch", "lost-transaction"])
def test_both_rules_can_be_allowed(strict_store, inbox):
    with strict_store.transaction():
        inbox.insert(group="g", key="m2")
        inbox.get(tenant="t1", key="m1")
        claim(inbox)
    assert inbox.get(key="m2") is None


def test_a_script_hears_at_once_and_needs_no_optional_library():
    script = """
import sys, strictmocks
table = strictmocks.Store().table("t", ["key", "tenant"], unique=["key"])
table.insert(key=1)
strictmocks.assert_idempotent, strictmocks.faults, strictmocks.watch
print({"sqlalchemy", "greenlet", "hypothesis", "redis"} & set(sys.modules))
table.get(key=1, tenant=1)
table.insert(key=1)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "set()\n"
    assert "ContractViolated: [key-mismatch]" in result.stderr
