import re
from contextlib import nullcontext
from itertools import count
from unittest.mock import ANY, Mock

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from strictmocks import Store, StoreError, Unique, UniqueViolation
from strictmocks.contract.errors import UsageError


@pytest.fixture
def inbox(strict_store):
    return strict_store.table("inbox", ["group", "key", "state", "data"], unique=[("group", "key")])


def test_rows_come_back_whole_and_oldest_first(inbox):
    first = inbox.insert(group="g", key="b")
    second = inbox.insert(group="g", key="a", state="done")
    inbox.update({"key": "b"}, data=None)
    assert first == {"group": "g", "key": "b", "state": None, "data": None}
    assert inbox.find() == inbox.find(group="g") == [first, second]
    assert inbox.find(state=None) == [first]
    assert inbox.find(key="c") == []
    assert repr(inbox) == "<Table inbox (group, key, state, data)>"


def test_get_gives_the_same_answers_when_it_is_repeated(inbox):
    row = inbox.insert(group="g", key="a", state="new")
    unguarded = inbox.insert(group=None, key="a", state="new")
    for _ in range(2):
        inbox.insert()
        assert inbox.get(group="g", key="a", state="new") == row
        assert inbox.get(group="g", key="a", state=str.islower) == row
        assert inbox.get(group=str.islower, key="a", state="new") == row
        assert inbox.get(group=None, key="a", state="new") == unguarded
        assert inbox.get(group="g", key="a", state="done") is None
        assert inbox.get(group="g", key="b", state="new") is None
    with pytest.raises(UsageError, match=r"inbox.get\(key='a'\) matches 2 rows"):
        inbox.get(key="a")


def test_functions_test_and_compute_values(inbox):
    for key, data in ("a", 1), ("b", 5), ("c", None):
        inbox.insert(key=key, data=data)
    assert inbox.update({"data": lambda data: data < 3}, data=lambda row: row["data"] + 1) == 1
    assert [row["data"] for row in inbox.find()] == [2, 5, None]
    assert inbox.delete(data=lambda data: data > 0) == 2


def test_nothing_outside_shares_a_stored_value(inbox):
    given_away = {"tags": ["a"]}
    rows = [inbox.insert(group="g", key="a", data=given_away)]
    rows += [inbox.get(group="g", key="a") for _ in range(2)] + inbox.find() + inbox.lock()
    rows += [inbox.upsert({"group": "g", "key": "a"}, on=("group", "key"))]
    inbox.update({}, state=lambda row: row["data"]["tags"].append("b"))
    given_away["tags"].append("c")
    for row in rows:
        row["data"]["tags"].append("d")
        row["key"] = "z"
    assert inbox.find() == [{"group": "g", "key": "a", "state": None, "data": {"tags": ["a"]}}]


def test_changing_a_plain_row_changes_nothing_stored(inbox):
    inbox.insert(group="g", key="a")["state"] = "x"
    for _ in range(2):
        inbox.get(group="g", key="a")["state"] = "x"
    assert inbox.get()["state"] is None


@pytest.mark.parametrize(
    "call",
    [
        lambda table: table.insert(stat=1),
        lambda table: table.get(stat=1),
        lambda table: table.find(stat=1),
        lambda table: table.lock(stat=1),
        lambda table: table.delete(stat=1),
        lambda table: table.update({"stat": 1}, key=1),
        lambda table: table.update({}, stat=1),
        lambda table: table.upsert({"stat": 1}, on=("group", "key"), update={}),
        lambda table: table.upsert({}, on="stat"),
        lambda table: table.upsert({}, on=("group", "key"), update={"stat": 1}),
    ],
)
def test_an_unknown_column_is_an_error_even_in_an_empty_table(inbox, call):
    message = 'column "stat" of relation "inbox" does not exist. Did you mean \'state\'?'
    with pytest.raises(StoreError, match=re.escape(message)):
        call(inbox)
    assert inbox.find() == []


def test_defaults_fill_only_what_is_left_out():
    defaults = {"state": "new", "n": count(5).__next__, "tags": []}
    table = Store().table("t", ["id", "state", "n", "tags"], defaults=defaults, serial="id")
    table.insert()["tags"].append("x")
    assert table.insert(state=None) == {"id": 2, "state": None, "n": 6, "tags": []}


def test_upsert_inserts_overwrites_computes_or_does_nothing(inbox):
    key, on = {"group": "g", "key": "a"}, ("group", "key")
    assert inbox.upsert({**key, "data": 1}, on=on)["data"] == 1
    assert inbox.upsert({**key, "data": 5}, on=on)["data"] == 5
    assert inbox.upsert(key, on=on, update={"data": lambda row: row["data"] + 1})["data"] == 6
    assert inbox.upsert({**key, "data": 0}, on=on, update={}) is None
    assert [row["data"] for row in inbox.find()] == [6]


def test_an_index_may_be_made_of_functions():
    index = Unique(lambda row: row["n"] % 10, where=lambda row: row["n"] > 0)
    table = Store().table("t", ["n"], unique=[index])
    for n in 1, -9, -9:
        table.insert(n=n)
    with pytest.raises(UniqueViolation, match=r"t_expr_key.*\n.*\(expression\)=\(1\)"):
        table.insert(n=11)
    assert table.upsert({"n": 21}, on=index) == table.get(n=21)
    with pytest.raises(StoreError, match="ON CONFLICT"):
        table.upsert({"n": 1}, on=Unique(*index.parts))


def test_a_refused_row_leaves_nothing_in_the_other_indexes():
    table = Store().table("t", ["a", "b"], unique=["a", "b"])
    table.insert(a=1, b=1)
    with pytest.raises(UniqueViolation):
        table.insert(a=2, b=1)
    with pytest.raises(UsageError, match=r"index on \(b\) cannot hash \[\]"):
        table.insert(a=2, b=[])
    assert table.insert(a=2, b=2) == table.get(a=2)


def test_reset_empties_rows_indexes_and_serials():
    store = Store()
    table = store.table("t", ["id", "k"], unique=["k"], serial="id")
    table.insert(k="a")
    store.reset()
    assert [table.insert(k="a")] == table.find() == [{"id": 1, "k": "a"}]


def test_a_store_raises_the_applications_own_error():
    class Taken(Exception):
        pass

    table = Store(raises=Taken).table("t", ["k"], unique=["k"])
    table.insert(k="a")
    with pytest.raises(Taken, match="t_k_key") as caught:
        table.insert(k="a")
    assert caught.value.__cause__.constraint_name == "t_k_key"


small = st.sampled_from([None, "a", "A", "b"])


@given(st.lists(st.tuples(st.sampled_from(["insert", "update", "delete"]), small, small, small)))
def test_an_index_finds_what_a_scan_finds(statements):
    uniques = [("g", "k"), Unique("lower(k)", where="g <> 'b'")]
    table = Store().table("t", ["g", "k"], unique=uniques)
    for verb, g, k, new in statements:
        before = table.find()
        try:
            if verb == "update":
                table.update({"g": g}, k=new)
            else:
                getattr(table, verb)(g=g, k=k)
        except UniqueViolation:
            assert table.find() == before
        assert table.find(g=g, k=new) == [row for row in table.find() if row == {"g": g, "k": new}]


@pytest.mark.parametrize("value", [len, Mock()], ids=["function", "mock"])
@pytest.mark.parametrize(
    "call",
    [
        lambda table, value: table.insert(data=value),
        lambda table, value: table.upsert({"data": value}, on=("group", "key")),
        lambda table, value: table.update({}, data=lambda row: value),
    ],
    ids=["insert", "upsert", "update"],
)
def test_a_function_or_a_mock_is_never_stored(inbox, call, value):
    row = inbox.insert()
    with pytest.raises(UsageError, match=r"^inbox.data cannot hold <.*>: a function or a mock is"):
        call(inbox, value)
    assert inbox.find() == [row]


@pytest.mark.parametrize("verb", ["get", "find", "lock", "delete"])
def test_a_mock_in_a_lookup_does_not_match_every_row(inbox, verb):
    inbox.insert(key="a")
    with pytest.raises(UsageError, match=r"^cannot look up inbox.key by <Mock .*>: give the mock"):
        getattr(inbox, verb)(key=Mock().id)
    assert len(inbox.find(key=ANY)) == 1


def test_a_store_raises_sqlalchemys_error_around_the_violation():
    model = sa.Table("t", sa.MetaData(), sa.Column("k", sa.Text, unique=True))
    table = Store(raises=sa.exc.IntegrityError).table_from(model)
    table.insert(k="a")
    with pytest.raises(sa.exc.IntegrityError) as caught:
        table.insert(k="a")
    assert (caught.value.statement, caught.value.orig.sqlstate) == (None, "23505")


def test_a_violation_reads_as_postgresqls():
    table = Store().table("t", ["g", "k"], unique=[Unique("g", "upper(k)", nulls_distinct=False)])
    table.insert(k="a")
    with pytest.raises(UniqueViolation) as caught:
        table.insert(k="A")
    assert str(caught.value) == (
        'duplicate key value violates unique constraint "t_g_k_key"\n'
        "DETAIL:  Key (g, upper(k))=(null, A) already exists."
    )
    assert UniqueViolation("made by a test").constraint_name == ""


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_lookup_by_a_unique_key_reads_no_other_row(strict_store, in_transaction):
    table = strict_store.table("t", ["n", "g", "k"], unique=["lower(g)", ("g", "k")])
    read = []
    with strict_store.transaction() if in_transaction else nullcontext():
        rows = [table.insert(n=n, g=f"g{n}", k="a") for n in range(3)]
        assert table.find(n=lambda n: not read.append(n), g="g1") == [rows[1]]
        assert table.get(g="g1", k="a") == rows[1]
        assert table.get(g="g1", k="a", n=2) is table.get(g="G1") is None
    assert read == [1]


def test_an_update_sees_each_row_as_it_was_and_a_failed_one_changes_none(strict_store):
    table = strict_store.table("t", ["a", "b"], unique=["a", "b"], not_null=["b"])
    rows = [table.insert(a=n, b=-n) for n in (1, 2)]
    with pytest.raises(UniqueViolation):
        table.update({}, a=9)
    with pytest.raises(StoreError) as caught:
        table.update({}, b=None)
    assert str(caught.value) == (
        'null value in column "b" of relation "t" violates not-null constraint'
    )
    assert table.lock() == rows
    assert table.update({}, a=lambda row: row["b"], b=lambda row: row["a"]) == 2
    assert table.find(a=-2) == table.find(b=2) == [{"a": -2, "b": 2}]
    assert table.insert(a=1, b=9)


def test_a_snapshot_shows_its_newest_rows():
    table = Store().table("t", ["n"], serial="n")
    shown = [str(table.snapshot())] + [str(table.insert() and table.snapshot()) for _ in range(11)]
    assert shown[0] == "t: empty"
    assert shown[10].splitlines() == [f"t: n={n}" for n in range(1, 11)]
    assert shown[11].splitlines() == ["t: 1 older rows, then", *(f"t: n={n}" for n in range(2, 12))]
