import enum
import re
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from strictmocks import Store, StoreError, Unique, UniqueViolation
from strictmocks.contract.errors import UsageError


class State(enum.Enum):
    NEW = "new"
    DONE = "done"


def table(*parts):
    columns = sa.Column("k", sa.Text), sa.Column("gone", sa.Date), sa.Column("s", sa.Enum(State))
    return sa.Table("t", sa.MetaData(), *columns, *parts)


def test_a_model_gives_its_columns_keys_and_defaults(strict_store):
    class Base(DeclarativeBase):
        pass

    class Inbox(Base):
        __tablename__ = "inbox"
        __table_args__ = (sa.UniqueConstraint("group", "key"), sa.Index("plain", "state"))
        id: Mapped[int] = mapped_column(primary_key=True)
        group: Mapped[str] = mapped_column(default="g")
        key: Mapped[str]
        state: Mapped[str | None]

    inbox = strict_store.table_from(Inbox)
    assert inbox.insert(key="a") == {"id": 1, "group": "g", "key": "a", "state": None}
    assert inbox.insert(key="b", state="x") and inbox.insert(key="c", state="x")
    for values, message in [
        ({"key": "a"}, '"inbox_group_key_key"'),
        ({"id": 1, "key": "a"}, '"inbox_pkey"'),
        ({}, 'null value in column "key"'),
    ]:
        with pytest.raises(StoreError, match=message):
            inbox.insert(**values)


def indexes(c):
    """An index, then rows of which only the last is refused."""
    day = datetime(2026, 1, 1).date()
    yield [sa.func.lower(c.k)], {}, [{"k": "Ž"}, {"k": "z"}, {"k": "ž"}]
    yield [sa.text("upper(k)"), c.gone.desc()], {}, [{"k": k, "gone": day} for k in "abA"]
    yield [c.k, c.gone], {"nulls_not_distinct": True}, [{"k": "a"}, {"k": "b"}, {"k": "a"}]
    for where, inside, outside in [
        (c.gone.is_(None), {}, {"gone": day}),
        (sa.text("gone IS NULL"), {}, {"gone": day}),
        (c.s == State.NEW, {"s": State.NEW}, {"s": State.DONE}),
        (c.s.not_in([State.DONE]) & (c.k != "x"), {"s": State.NEW}, {"s": State.DONE}),
    ]:
        yield [c.k], {"where": where}, [{"k": "a", **row} for row in [outside, inside] * 2]


@pytest.mark.parametrize("case", range(7))
def test_an_index_refuses_the_row_that_postgresql_refuses(case, strict_postgres):
    model = table()
    parts, options, rows = list(indexes(model.c))[case]
    options = {f"postgresql_{name}": value for name, value in options.items()}
    model.append_constraint(sa.Index("guard", *parts, unique=True, **options))
    fake = Store(raises=sa.exc.IntegrityError).table_from(model)
    with strict_postgres.engine(model.metadata).connect() as real:
        for insert in fake.insert, lambda **row: real.execute(model.insert(), row):
            for row in rows[:-1]:
                insert(**row)
            with pytest.raises(sa.exc.IntegrityError, match='"guard"') as caught:
                insert(**rows[-1])
            assert caught.value.orig.sqlstate == "23505"


def test_an_upsert_names_a_models_partial_index_by_its_predicate(strict_store):
    where = sa.text("gone IS NULL")
    fake = strict_store.table_from(table(sa.Index("i", "k", unique=True, postgresql_where=where)))
    fake.insert(k="a")
    assert fake.upsert({"k": "a"}, on=Unique("k", where={"gone": None}), update={}) is None
    with pytest.raises(UniqueViolation):
        fake.insert(k="a")


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (lambda: sa.Index("i", sa.text("md5(k)"), unique=True), "expression 'md5(k)'"),
        (lambda: sa.Index("i", sa.text("other"), unique=True), "other is not a column"),
        (
            lambda: sa.Index("i", "k", unique=True, postgresql_where="k = 'a' OR s IS NULL"),
            "predicate",
        ),
        (
            lambda: sa.Index("i", "k", unique=True, postgresql_where="gone > '2020-01-01'"),
            "of gone",
        ),
        (lambda: sa.UniqueConstraint("k", deferrable=True), "deferrable"),
        (lambda: postgresql.ExcludeConstraint(("k", "="), name="apart"), "apart is an exclusion"),
        (lambda: sa.Column("c", postgresql.CITEXT, unique=True), "rules of its own"),
        (lambda: sa.Column("c", sa.Text(collation="nocase"), unique=True), "rules of its own"),
        (lambda: sa.Column("c", sa.Text, sa.Computed("lower(k)"), unique=True), "c is computed"),
    ],
)
def test_an_index_that_cannot_be_honoured_is_refused(strict_store, part, reason):
    with pytest.raises(UsageError, match=f"cannot honour an index of t: .*{re.escape(reason)}"):
        strict_store.table_from(table(part()))


def test_only_a_model_or_a_table_is_read(strict_store):
    with pytest.raises(UsageError, match="model class or Table"):
        strict_store.table_from("inbox")


def default_of(kind, **options):
    return Store().table_from(table(sa.Column("c", kind, **options))).insert()["c"]


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        (sa.Integer, "0", 0),
        (sa.Numeric, sa.text("1.50"), Decimal("1.50")),
        (sa.Text, "now()", "now()"),
        (sa.Text, sa.text("'it''s'::text"), "it's"),
        (sa.Text, sa.text("NULL"), None),
        (sa.Boolean, "f", False),
        (sa.Boolean, sa.true(), True),
        (sa.Enum(State), "DONE", State.DONE),
        (postgresql.JSONB, sa.text("'{}'::jsonb"), {}),
    ],
)
def test_a_server_default_has_the_columns_type(kind, default, value):
    assert repr(default_of(kind, server_default=default)) == repr(value)


def test_defaults_that_are_worked_out_for_each_row(time_machine):
    time_machine.move_to(now := datetime(2026, 1, 1, tzinfo=UTC), tick=False)
    assert default_of(sa.DateTime(timezone=True), server_default=sa.func.now()) == now
    assert default_of(sa.DateTime, default=sa.func.now()) == now.replace(tzinfo=None)
    assert default_of(sa.Uuid, server_default=sa.text("gen_random_uuid()")).version == 4
    assert default_of(sa.Uuid, default=uuid.uuid4).version == 4


@pytest.mark.parametrize(
    "options",
    [
        {"server_default": sa.text("random()")},
        {"server_default": sa.FetchedValue()},
        {"default": lambda context: context.get_current_parameters()["k"]},
    ],
)
def test_an_unknown_default_is_an_error_only_when_it_is_needed(strict_store, options):
    fake = strict_store.table_from(table(sa.Column("c", sa.Float, **options)))
    assert fake.insert(c=1)["c"] == 1
    with pytest.raises(UsageError, match="default of t.c"):
        fake.insert()


@pytest.mark.parametrize(
    "counter",
    [
        lambda: sa.Identity(),
        lambda: sa.Identity(start=1000, increment=5),
        lambda: sa.Identity(start=0, minvalue=0),
        lambda: sa.Identity(minvalue=7),
        lambda: sa.Identity(increment=-2),
        lambda: sa.Identity(increment=-2, maxvalue=9),
        lambda: sa.Sequence("ids", start=50, increment=10),
    ],
)
def test_identities_count_as_in_postgresql(strict_store, strict_postgres, counter):
    model = table(
        sa.Column("id", sa.Integer, counter(), primary_key=True),
        sa.Column("number", sa.Integer, sa.Identity(start=300, increment=3)),
    )
    fake = strict_store.table_from(model)
    with strict_postgres.engine(model.metadata).begin() as connection:
        for values in {}, {"id": 99}, {}:
            real = connection.execute(model.insert().values(values).returning(model)).one()
            assert fake.insert(**values) == real._asdict()
    first = fake.find()[0]
    fake.reset()
    assert fake.insert() == first
