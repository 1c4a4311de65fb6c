from decimal import Decimal

import pytest

from strictmocks import Unique
from strictmocks.stores.conditions import constant

FLAGS, WORDS = [True, False, None], ["a", "it's", None]


@pytest.mark.parametrize(
    ("predicate", "values", "guarded"),
    [
        ("X", FLAGS, [True]),
        ('NOT "X"', FLAGS, [False]),
        ("X is  not true", FLAGS, [False, None]),
        ("X IS NULL", FLAGS, [None]),
        ("X != false", FLAGS, [True]),
        ("X < 0.5", FLAGS, [False]),
        ("(X <= 0) AND (X > -1)", FLAGS, [False]),
        ("X IN (TRUE)", FLAGS, [True]),
        ("X = 'it''s'", WORDS, ["it's"]),
        ("X in ('a', 'b')", WORDS, ["a"]),
        ("X NOT IN ('a')", WORDS, ["it's"]),
        ({"X": Decimal(1)}, FLAGS, [True]),
        ({"X": None}, FLAGS, [None]),
    ],
)
def test_a_predicate_has_three_valued_logic(predicate, values, guarded):
    index = Unique("k", where=predicate)
    assert [value for value in values if index.key({"k": "a", "X": value})] == guarded


def test_a_constant_keeps_its_type():
    assert repr([constant(sql) for sql in ("1", "1.0", "NULL")]) == "[1, Decimal('1.0'), None]"
    with pytest.raises(ValueError, match=r"^now\(\)$"):
        constant("now()")


@pytest.mark.parametrize(
    ("part", "value", "key"),
    [
        ("lower(k)", "İΣ", "iσ"),
        ("UPPER( k )", "aß", "Aß"),
        ('trim(lower("k"))', " \tA ", "\ta"),
        ("lower(upper(k))", "a", "a"),
        ("lower(k)", None, None),
        ('"X X"', None, "quoted"),
    ],
)
def test_an_expression_changes_text_as_postgresql_does(part, value, key):
    assert Unique(part).values({"k": value, "X X": "quoted"}) == [key]


@pytest.mark.parametrize(
    ("index", "target", "inferred"),
    [
        (Unique("a", "b"), Unique("b", "a"), True),
        (Unique("a", "b"), Unique("a"), False),
        (Unique("lower(a)"), Unique("LOWER(a)"), True),
        (Unique("lower(a)"), Unique("a"), False),
        (Unique("a"), Unique("a", where="b"), True),
        (Unique("a", where="b"), Unique("a"), False),
        (Unique("a", where="b IS NULL"), Unique("a", where={"b": None}), True),
        (Unique(len), Unique(str), False),
    ],
)
def test_on_conflict_infers_an_index_as_postgresql_does(index, target, inferred):
    assert index.arbitrates(target) is inferred
