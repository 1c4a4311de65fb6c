"""The edges of `table_from`: what it refuses and in which words, and the rarer things it reads."""

import uuid
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from strictmocks import Store, UniqueViolation
from strictmocks.contract.errors import UsageError


def fake(*parts):
    columns = sa.Column("k", sa.Text), sa.Column("day", sa.Date), sa.Column("n", sa.Integer)
    return Store().table_from(sa.Table("t", sa.MetaData(), *columns, *parts))


def partial_index(where):
    return sa.Index("i", "k", unique=True, postgresql_where=where)


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (lambda: sa.UniqueConstraint("k", deferrable=True), "one is deferrable"),
        (lambda: sa.UniqueConstraint("k", initially="DEFERRED", name="u"), "u is deferrable"),
        (lambda: postgresql.ExcludeConstraint(("k", "=")), "one is an exclusion constraint"),
        (lambda: partial_index("day IN (1)"), "cannot read frozenset({1}) as a value of day"),
        (
            lambda: sa.Column(
                "c", sa.Text().with_variant(postgresql.CITEXT, "postgresql"), unique=True
            ),
            "c is compared by rules of its own (Text())",
        ),
    ],
)
def test_a_refusal_gives_its_reason_and_the_ways_round(part, reason):
    with pytest.raises(UsageError) as caught:
        fake(part())
    assert str(caught.value) == (
        f"a Store cannot honour an index of t: {reason}. Declare the table with store.table() and"
        " a function for that index, or use strict_postgres."
    )


def test_a_predicate_that_cannot_be_written_as_sql_is_refused():
    with pytest.raises(UsageError, match="index of t: No literal value renderer"):
        fake(partial_index(sa.column("k") == sa.literal(object(), sa.types.NullType)))


@pytest.mark.parametrize(
    ("where", "guarded", "free"),
    [
        ("n = '5'", {"n": 5}, {"n": 6}),
        ("n IN ('5', 7)", {"n": 5}, {"n": 6}),
        ("n > 4.5", {"n": 5}, {"n": 4}),
        (sa.column("k").in_(["100%"]), {"k": "100%"}, {"k": "100%%"}),
    ],
)
def test_a_predicate_compares_values_of_the_columns_type(where, guarded, free):
    table = fake(partial_index(where))
    for row in free, free, guarded:
        table.insert(**{"k": "a"} | row)
    with pytest.raises(UniqueViolation):
        table.insert(**{"k": "a"} | guarded)


def test_guards_are_checked_in_postgresqls_order():
    table = fake(
        sa.Column("c", sa.Text(collation="C")),
        sa.Index("b_index", sa.text("c ASC"), unique=True),
        sa.Index("a_index", sa.text("day DESC"), unique=True),
        sa.UniqueConstraint("n", name="z_first"),
        sa.UniqueConstraint("k", name="y_second"),
    )
    row = table.insert(n=1, k=1, day=1, c=1)
    for column, name in ("n", "z_first"), ("k", "y_second"), ("day", "a_index"), ("c", "b_index"):
        with pytest.raises(UniqueViolation, match=f'"{name}"'):
            table.insert(**row)
        row[column] = None


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        (sa.Float, "1.5", 1.5),
        (sa.Numeric, sa.text("'2'::numeric"), Decimal(2)),
        (sa.Text, sa.text("'a::b'::character varying"), "a::b"),
        (sa.Text, sa.text("'a'::TEXT"), "a"),
        (sa.Boolean, "YES", True),
        (sa.Uuid, str(uuid.UUID(int=1)), uuid.UUID(int=1)),
    ],
)
def test_a_constant_default_is_cast(kind, default, value):
    assert repr(fake(sa.Column("c", kind, server_default=default)).insert()["c"]) == repr(value)


@pytest.mark.parametrize(
    ("kind", "default"), [(sa.Date, sa.func.now()), (sa.Date, "2020-01-01"), (sa.Boolean, "maybe")]
)
def test_a_default_of_another_kind_must_be_given(kind, default):
    with pytest.raises(UsageError) as caught:
        fake(sa.Column("c", kind, server_default=default)).insert()
    assert str(caught.value) == "a Store cannot work out the default of t.c: give it a value"


def test_an_unnamed_primary_key_is_named_as_by_postgresql():
    table = fake(sa.PrimaryKeyConstraint("k"))
    table.insert(k="a")
    with pytest.raises(UniqueViolation, match='"t_pkey"'):
        table.insert(k="a")


def test_a_python_default_is_used_as_it_is():
    assert fake(sa.Column("c", sa.JSON, default=[7])).insert()["c"] == [7]
