import pytest

from strictmocks.stores.sql.statements import summarise, takes_locks


@pytest.mark.parametrize(
    ("sql", "label", "assigns"),
    [
        ('insert into app."XinX" values (1)', "XinX.insert", []),
        ("INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET a = 1", "t.insert", ["a"]),
        ('UPDATE ONLY t AS u SET a=1, "XbX" = 2 WHERE c = 3', "t.update", ["XbX", "a"]),
        ("UPDATE t SET a = 'b = 1' -- , c = 1", "t.update", ["a"]),
        ('WITH x AS (SELECT 1 FOR UPDATE) DELETE FROM "it\'s"', "it's.delete", []),
        ("DELETE/**/FROM t", "t.delete", []),
        ("MERGE INTO t USING u ON true WHEN MATCHED THEN UPDATE SET a = 1", "t.merge", ["a"]),
    ],
)
def test_a_write_is_named_by_its_table(sql, label, assigns):
    table = label.rpartition(".")[0]
    assert summarise(sql) == (label, table, True, set(), set(assigns))
    assert takes_locks(sql)


@pytest.mark.parametrize(
    ("sql", "label", "reads", "locks"),
    [
        ('SELECT 1 FROM app."XaX" JOIN b ON true', "XaX.select", {"XaX", "b"}, False),
        ("SELECT 1 FROM a FOR NO KEY UPDATE OF a", "a.select", {"a"}, True),
        ("SELECT pg_advisory_xact_lock(1)", "", set(), True),
        ("SET lock_timeout = '1s'", "", set(), False),
    ],
)
def test_a_read_is_named_by_its_first_table(sql, label, reads, locks):
    assert summarise(sql) == (label, label.partition(".")[0], False, reads, set())
    assert takes_locks(sql) is locks
