"""What `assert_idempotent` sees of the objects that `observe` returns."""

import asyncio
import enum
import logging
import queue
import threading
import time
from collections import UserList
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID, uuid4

import attrs
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from strictmocks import Store, assert_idempotent
from strictmocks.contract.errors import UsageError
from strictmocks.delivery.states import picture


class Plain:
    def __init__(self):
        self.balance = 0


class Property:
    def __init__(self):
        self._wallet = Plain()

    @property
    def balance(self):
        return self._wallet.balance

    @balance.setter
    def balance(self, balance):
        self._wallet.balance = balance


class Stored:
    def __init__(self):
        self._table = Store().table("balances", ["balance"])
        self._table.insert(balance=0)

    @property
    def balance(self):
        return self._table.get()["balance"]

    @balance.setter
    def balance(self, balance):
        self._table.update({}, balance=balance)


class Slots:
    __slots__ = ("balance", "unset")

    def __init__(self):
        self.balance = 0


class Entity(Plain):
    id = 1

    def __eq__(self, other):
        return self.id == other.id

    def __hash__(self):
        return hash(self.id)


class Callable(Plain):
    def __call__(self):
        return self.balance


class Equipped(Plain):
    def __init__(self):
        super().__init__()
        self._log, self._locks = logging.getLogger(__name__), [threading.Lock()]
        self.numbers, self._format = count(), lambda: self.balance


@dataclass(unsafe_hash=True)
class Record:
    id: int = 1
    balance: int = field(default=0, compare=False)
    loaded: float = field(default_factory=time.monotonic, compare=False)


@pytest.mark.parametrize("wrap", [list, set, dict.fromkeys, UserList])
@pytest.mark.parametrize("kind", [Property, Stored, Slots, Entity, Callable, Equipped, Record])
def test_a_change_is_seen_wherever_an_object_keeps_it(kind, wrap):
    accounts = {}

    def check(credit):
        def handle(key):
            account = accounts.setdefault(key, kind())
            account.balance = credit(account.balance)

        observe = lambda: wrap(accounts.values())  # noqa: E731
        assert_idempotent(handle, ["a"], observe=observe, reset=accounts.clear)

    check(lambda balance: 10)
    with pytest.raises(AssertionError, match="(?s)m1 again.*balance=10.*balance=20"):
        check(lambda balance: balance + 10)


class Colour(enum.Enum):
    RED, BLUE = 1, 2


class Money(Decimal):
    pass


@dataclass
class Node:
    value: int
    links: list = field(default_factory=list)
    read_at: datetime | None = field(default=None, compare=False)

    @cached_property
    def token(self):
        return uuid4()


def clique(value):
    nodes = [Node(value, read_at=datetime.now(UTC)) for _ in range(40)]
    for node in nodes:
        node.links += nodes
    assert nodes[0].token
    return nodes


def loop(value):
    items = [value]
    items.append(items)
    return items


@pytest.mark.parametrize(
    "make",
    [
        *(Decimal, Money, Fraction, Colour, clique, loop),
        lambda n: UUID(int=n),
        lambda n: datetime(2030, 1, n, tzinfo=UTC),
        lambda n: Path(str(n)),
        lambda n: SimpleNamespace(node=Node(n)),
        lambda n: {Plain() for _ in range(n)},
    ],
)
def test_pictures_are_equal_when_the_values_are(make):
    assert picture(make(1)) == picture(make(1)) != picture(make(2))


def test_a_shared_value_is_as_good_as_an_equal_one():
    assert picture([Node(1)] * 2) == picture([Node(1), Node(1)])


class Base(orm.DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id = sa.Column(sa.Integer, primary_key=True)
    _balance = sa.Column("balance", sa.Integer)
    notes = orm.deferred(sa.Column(sa.Text), raiseload=True)
    parent_id = sa.Column(sa.ForeignKey("accounts.id"))
    children = orm.relationship("Account", lazy="raise")


@pytest.fixture
def session():
    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        yield session
    engine.dispose()


@pytest.mark.parametrize(
    "read",
    [
        lambda session, account: account,  # which each commit expires
        lambda session, account: session.execute(sa.select(Account)).all(),
        lambda session, account: session.execute(sa.text("SELECT balance a, 1 a FROM accounts")),
    ],
)
def test_orm_instances_and_rows_are_read_by_their_columns(session, read):
    session.add(account := Account(_balance=0))

    def check(credit):
        def handle(amount):
            account._balance = credit(amount)
            session.commit()

        session.commit()
        assert_idempotent(handle, [10], observe=lambda: read(session, account))

    check(lambda amount: amount)
    with pytest.raises(AssertionError, match="(?s)m1 again.*=20.*=30"):
        check(lambda amount: account._balance + amount)


def test_an_orm_instance_that_can_no_longer_be_read_is_refused(session):
    session.add(account := Account())
    session.commit()
    session.close()
    with pytest.raises(UsageError, match="cannot read Account._balance"):
        picture(account)


@pytest.mark.parametrize("kind", [queue.Queue, asyncio.Queue])
def test_a_private_queue_is_read(kind):
    mailer = SimpleNamespace(_outbox=kind())
    with pytest.raises(AssertionError, match=r"(?s)m1 again.*_outbox=\['a', 'a'\]"):
        assert_idempotent(mailer._outbox.put_nowait, ["a"], observe=lambda: mailer)


@dataclass
class Stamped:
    stamp: object = field(compare=False)


@attrs.define
class StampedByAttrs:
    stamp: object = attrs.field(eq=False)


@pytest.mark.parametrize("kind", [Stamped, StampedByAttrs])
def test_a_time_or_a_random_id_that_equality_ignores_is_left_out(kind):
    for one, other in [(1.8e9, 1.9e9), (uuid4().hex, str(uuid4())), (datetime.now(UTC), uuid4())]:
        assert picture(kind(one)) == picture(kind(other))
    assert picture(kind(10.0)) != picture(kind(20.0))
    assert picture(kind("new")) != picture(kind("done"))
