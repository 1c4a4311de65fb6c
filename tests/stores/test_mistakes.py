"""Each mistake in using a Store gets an error that names its cause and its fix."""

import sys
from decimal import Decimal

import pytest

from strictmocks import Ledger, Projection, Store, Unique
from strictmocks.contract.errors import UsageError

AS_A_LIST = 'give the columns of u as a list, as in ["key", "state"]'
INDEXES = 'give unique as a list of indexes, as in [("group", "key"), "id"]'
NO_COLUMN = 'column "other" of relation "u" does not exist. It has g, k.'
UNREADABLE = ": a Store reads columns compared with constants, joined by AND"
NO_ERROR = (
    " must make an exception from one argument, the UniqueViolation:"
    " write raises=lambda violation: YourError(...)"
)


def define(columns=("g", "k"), **options):
    return Store().table("u", columns, **options)


def twice(make):
    store = Store()
    return make(store), make(store)


MISTAKES = [
    (lambda: Store(raises=str), f"raises={str!r}{NO_ERROR}"),
    (lambda: Store(raises=UnicodeDecodeError), f"raises={UnicodeDecodeError!r}{NO_ERROR}"),
    (lambda: define("key"), AS_A_LIST),
    (lambda: define(not_null="k"), AS_A_LIST),
    (lambda: define([]), "u needs columns with distinct names, not []"),
    (lambda: define(["k", "k"]), "u needs columns with distinct names, not ['k', 'k']"),
    (lambda: define(unique=("g", "k")), INDEXES),
    (lambda: define(unique="k"), INDEXES),
    (lambda: define(unique=Unique("k")), INDEXES),
    (lambda: define(unique=["other"]), NO_COLUMN),
    (lambda: define(unique=[Unique("k", where="other")]), NO_COLUMN),
    (lambda: define(serial="other"), NO_COLUMN),
    (lambda: define(not_null=["other"]), NO_COLUMN),
    (lambda: Unique(), "a unique index needs at least one column"),
    (
        lambda: Unique("md5(k)"),
        "cannot read the index expression 'md5(k)': a Store reads a column, or lower, upper or"
        " trim of one",
    ),
    (lambda: Unique("k", where="a OR b"), f"cannot read the predicate 'a OR b'{UNREADABLE}"),
    (lambda: Unique("k", where="NOT (a)"), f"cannot read the predicate 'NOT (a)'{UNREADABLE}"),
    (
        lambda: Unique("k", where={"a": bool}),
        'write this predicate as SQL, as in where="attempts < 3"',
    ),
    (
        lambda: define().update({"k": 1}),
        'give the new values as keywords: update({"key": "m1"}, state="done")',
    ),
    (
        lambda: define().update("m1", k=1),
        """say which rows with a mapping, as in {"key": "m1"}, not 'm1'""",
    ),
    (lambda: define(unique=["k"]).get(k=[]), "the unique index on (k) cannot hash []"),
    (
        lambda: define().upsert({}, on="k"),
        "there is no unique or exclusion constraint matching the ON CONFLICT specification (k) on"
        " u. A partial index needs its predicate: on=Unique(..., where=...)",
    ),
    (
        lambda: twice(lambda store: Projection(store, by=["a", "b"])),
        "this Store already has a table 'projection_by_a_b': share it, or name another",
    ),
    (
        lambda: Projection(by=["a"], name="usage").add(1, b=1),
        "usage groups by ['a'], not by ['b']",
    ),
    (
        lambda: Projection().assert_matches([]),
        "compare with a Ledger, not a list: a stream of events has the same duplicates as the"
        " projection that was built from it",
    ),
    (lambda: Ledger().append(1, Decimal("NaN")), "an amount must be finite, not Decimal('NaN')"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UsageError) as caught:
        mistake()
    assert str(caught.value) == message


def test_a_float_is_told_what_to_write():
    with pytest.raises(TypeError) as caught:
        Ledger().append(1, 0.1)
    assert str(caught.value) == (
        "an amount is an int or a Decimal, not the float 0.1: only those add up exactly."
        ' Write Decimal("0.10"), or count in cents.'
    )


def test_a_model_needs_the_sql_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ImportError, match=r"^sqlalchemy .*strictmocks\[sql\]"):
        Store().table_from(object)
