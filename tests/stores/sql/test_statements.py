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


@pytest.mark.parametrize(
    ("sql", "label"),
    [
        ("SELECT count(*), app.Charge (k) FROM t", "Charge.call"),
        ("SELECT pg_notify('jobs', '')", "pg_notify.call"),
        ("SELECT app.log(1)", "log.call"),
        ("SET LOCAL a = 1; CALL pay(1)", "pay.call"),
        ("TRUNCATE t", "truncate"),
        ("EXECUTE prepared", "execute"),
    ],
)
def test_any_other_statement_that_may_write_is_named(sql, label):
    assert (summarise(sql).label, summarise(sql).writes) == (label, True)


@pytest.mark.parametrize(
    "sql",
    [
        "(SELECT coalesce(sum(n), 0), now() FROM t WHERE k IN (1) AND NOT (a)) UNION (TABLE u)",
        "SELECT CAST(n AS NUMERIC(9, 2)), k::varchar(3), 'f(1)' FROM (VALUES (1)) AS v (n)",
        "WITH RECURSIVE r(n) AS (SELECT 1) SELECT pg_catalog.max(n) OVER (ORDER BY (n)) FROM r;",
        "ROLLBACK TO SAVEPOINT a",
        "PREPARE TRANSACTION 'a'",
        'PRAGMA main.table_info("t")',
    ],
)
def test_a_plain_read_is_no_write(sql):
    assert not summarise(sql).writes
