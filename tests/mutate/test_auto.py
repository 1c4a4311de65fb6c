import ast
import sqlite3
import textwrap
from contextlib import closing

import pytest
import sqlalchemy

from strictmocks.mutate.auto.module import Module
from strictmocks.mutate.auto.plans import find_mutations
from support.projects import Project


def mutants(source):
    """Each kind of bug, and the whole sources that have it."""
    module, found = Module(textwrap.dedent(source)), {}
    for mutation in find_mutations(module):
        text = module.spliced(mutation.splice)
        compile(text, "mutant", "exec")
        found.setdefault(mutation.kind, []).append(text)
    return found


def in_function(statement, imports="import bullmq, rq, arq"):
    return f"{imports}\nasync def f(queue, n, opts):\n    é = 'é'; pass\n    {statement}\n"


def bodies(statement):
    """Each kind of bug, and what becomes of the statement."""
    return {
        kind: [ast.unparse(ast.parse(text).body[1].body[2:]) for text in texts]
        for kind, texts in mutants(in_function(statement)).items()
    }


STAND_IN = "__import__('_strictmocks_stand_in').Queue"


def test_bullmq():
    add = "await queue.add('é', {{}}, {{{}'attempts': 2}})".format
    assert bodies(add("'jobId': f'a-{n}', ")) == {
        "colon-id": [add("'jobId': 'job:' + str(f'a-{n}').replace(':', '-'), ")],
        "integer-id": [add("'jobId': str(__import__('zlib').crc32(str(f'a-{n}').encode())), ")],
        "fixed-id": [add("'jobId': 'fixed-id', ")],
        "dropped-id": [add("")],
        "swallowed-enqueue": [
            "try:\n    " + add("'jobId': f'a-{n}', ") + "\nexcept Exception:\n    pass"
        ],
        "removed-enqueue": [add("'jobId': f'a-{n}', ").replace("queue", f"{STAND_IN}()")],
        "missing-await": [add("'jobId': f'a-{n}', ").removeprefix("await ")],
    }


def test_an_id_in_options_that_were_built_beforehand():
    add = "options = {{{}}}\nawait queue.add('a', {{}}, options)".format
    assert bodies(add("'jobId': n").replace("\n", "; "))["dropped-id"] == [add("")]
    overridden = add("'jobId': n").replace("\n", "; options['jobId'] = 'b'; ")
    assert "dropped-id" not in bodies(overridden)


CALL = {"swallowed-enqueue", "removed-enqueue"}
AWAITED = CALL | {"missing-await"}
BULLMQ_IDS = {"colon-id", "integer-id", "fixed-id"}
RQ = CALL | {"colon-id", "fixed-id", "dropped-id"}


@pytest.mark.parametrize(
    ("statement", "kinds"),
    [
        ("queue.enqueue(f, 1, job_id=n)", RQ),
        ("queue.enqueue_call(func=f, job_id=n)", RQ),
        ("queue.enqueue_in(n, f, job_id=n)", RQ),
        ("queue.enqueue_at(n, f, job_id=n)", RQ),
        ("queue.prepare_data(f, job_id=n)", RQ - CALL),
        ("queue.enqueue(f, **opts)", CALL),
        ("await queue.enqueue_job('f', _job_id=n)", AWAITED | {"fixed-id", "dropped-id"}),
        ("await queue.enqueue_job('f', _job_id='nightly')", AWAITED | {"dropped-id"}),
        ("await queue.enqueue_job('f', _job_id=uuid4().hex)", AWAITED | {"fixed-id"}),
        ("await queue.add('a', {})", AWAITED | BULLMQ_IDS),
        ("await queue.addBulk(opts)", AWAITED),
        ("await queue.addBulk([{'opts': {'jobId': n}}])", AWAITED | BULLMQ_IDS | {"dropped-id"}),
        ("await gather(queue.add('a', {}))", {"removed-enqueue"} | BULLMQ_IDS),
        ("if await queue.enqueue_job('f', **opts): ...", AWAITED - {"swallowed-enqueue"}),
        ("if n: queue.enqueue(f, **opts)", {"removed-enqueue"}),
        ("await queue.add('a', {})  # pragma: no mutate", set()),
        ("seen.add(n)", set()),
    ],
)
def test_each_library_gets_only_its_own_bugs(statement, kinds):
    assert set(bodies(statement)) == kinds


@pytest.mark.parametrize(
    ("statement", "kind", "becomes"),
    [
        ("queue.add('a', {})", "fixed-id", "queue.add('a', {}, {'jobId': 'fixed-id'})"),
        (
            "queue.add('a', data=n)",
            "fixed-id",
            "queue.add('a', data=n, opts={'jobId': 'fixed-id'})",
        ),
        (
            "queue.add('a', n, opts)",
            "fixed-id",
            "queue.add('a', n, {**(opts or {}), 'jobId': 'fixed-id'})",
        ),
        ("queue.add('a', n, dict(jobId=n, a=1))", "dropped-id", "queue.add('a', n, dict(a=1))"),
        ("queue.enqueue(f, n)", "fixed-id", "queue.enqueue(f, n, job_id='fixed-id')"),
        ("queue.enqueue(f, job_id=n, a=1)", "dropped-id", "queue.enqueue(f, a=1)"),
        (
            "await queue.enqueue_job('f')",
            "fixed-id",
            "await queue.enqueue_job('f', _job_id='fixed-id')",
        ),
        ("job = queue.enqueue(f)", "removed-enqueue", f"job = {STAND_IN}().enqueue(f)"),
        (
            "jobs = await queue.addBulk(n)",
            "removed-enqueue",
            f"jobs = await {STAND_IN}().addBulk(n)",
        ),
        (
            "return queue.add('a', n)",
            "removed-enqueue",
            f"return {STAND_IN}().add('a', n)",
        ),
        (
            "job = queue.enqueue(f)",
            "swallowed-enqueue",
            "try:\n    job = queue.enqueue(f)\n"
            f"except Exception:\n    job = {STAND_IN}().enqueue(f)",
        ),
        (
            "return queue.enqueue(f).id",
            "swallowed-enqueue",
            "try:\n    return queue.enqueue(f).id\n"
            f"except Exception:\n    return {STAND_IN}().enqueue(f).id",
        ),
        (
            "return await queue.add('a', n)",
            "missing-await",
            f"return await {STAND_IN}(queue.add, awaited=False).add('a', n)",
        ),
    ],
)
def test_what_an_enqueue_becomes(statement, kind, becomes):
    assert bodies(statement)[kind] == [becomes]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (
            "s.table('t', unique=['a', ('b', 'c')])",
            ["s.table('t', unique=[('b', 'c')])", "s.table('t', unique=['a'])"],
        ),
        ("s.table('t', unique=KEYS)", ["s.table('t', unique=[])"]),
        ("mapped_column(unique=True)", ["mapped_column(unique=False)"]),
        ("sa.Index('i', 'a', unique=True)", ["sa.Index('i', 'a', unique=False)"]),
        ("a = (UniqueConstraint('a'), {})", ["a = ({},)"]),
        ("op.create_unique_constraint('u', 't', ['a'])", ["None"]),
        ("Column(unique=False), lists(unique=True)", []),
        (
            "t.update({'key': n, 'state': None}, state='done')",
            ["t.update({'key': n}, state='done')"],
        ),
        ("t.update({'key': n, 'v': n}, v=n + 1)", ["t.update({'key': n}, v=n + 1)"]),
        ("t.update({'key': n, 'a': State.NEW}, b=1)", ["t.update({'key': n}, b=1)"]),
        ("t.update({'key': n}, key=1), d.update({'a': 1, 'b': 2})", []),
        (
            "update(T).where(T.id == n).where(T.v == n).values(v=2).returning(T.id).c",
            ["update(T).where(T.id == n).where(True).values(v=2).returning(T.id).c"],
        ),
        (
            "run(t.update().where(and_(t.c.id == n, t.c.sent.is_(None))))",
            ["run(t.update().where(and_(t.c.id == n, True)))"],
        ),
        (
            "q.filter(T.id == n, T.state != n).update({T.state: n})",
            ["q.filter(T.id == n, True).update({T.state: n})"],
        ),
        (
            "q.filter_by(id=n, state=n).update({'state': 1})",
            ["q.filter_by(id=n).update({'state': 1})"],
        ),
        (
            "update(T).where(T.id == n).filter_by(sent=None).values(a=1)",
            ["update(T).where(T.id == n).filter_by().values(a=1)"],
        ),
        ("T.o.filter(pk=n, state='new').update(a=1)", ["T.o.filter(pk=n).update(a=1)"]),
        ("T.o.filter(pk=n, due__lt=n).aupdate(due=n)", ["T.o.filter(pk=n).aupdate(due=n)"]),
        ("T.o.filter(**opts, a__in=[1, B]).update(b=1)", ["T.o.filter(**opts).update(b=1)"]),
        ("T.o.filter(Q(pk=n) & Q(a=1)).update(b=1)", ["T.o.filter(Q(pk=n) & Q()).update(b=1)"]),
        (
            "T.o.filter(m.Q(a=n) | ~m.Q(b=n), pk=n).update(a=1)",
            ["T.o.filter(m.Q(), pk=n).update(a=1)"],
        ),
        (
            "T.o.filter(pk=n).exclude(a=1, b=2).update(a=1)",
            ["T.o.filter(pk=n).exclude().update(a=1)"],
        ),
        ("T.o.filter(pk=n, tenant=n).update(a=1), q.filter_by(a=1).update({'a': 2})", []),
        ("update(T).where(T.id == n, T.tenant == n).values(a=1)", []),
        ("update(T).where(T.a == 1).values(a=2), select(T).where(T.a == 1, T.b == 2)", []),
    ],
)
def test_what_an_index_or_a_claim_becomes(statement, expected):
    assert [text for texts in bodies(statement).values() for text in texts] == expected


def test_sqlalchemy_accepts_what_stands_in():
    found = mutants("""
        from sqlalchemy import *
        t = Table("t", MetaData(), Column("a"), Column("b"), UniqueConstraint("a"))
        claim = update(t).where((t.c.b == 0) & (t.c.a == t.c.a)).values(b=1)
    """)
    exec(found["removed-unique"][0], without_index := {})
    assert sqlalchemy.UniqueConstraint not in map(type, without_index["t"].constraints)
    exec(found["removed-condition"][0], without_guard := {})
    assert str(without_guard["claim"]).endswith("WHERE t.a = t.a")


@pytest.mark.parametrize(
    "literal",
    [
        '"CREATE TABLE t (a UNIQUE, b)"',
        '"create table t (a, b, constraint u unique (a, b))"',
        "\"CREATE TABLE t (a CONSTRAINT u UNIQUE, b DEFAULT 'unique') -- unique\"",
        '("CREATE TABLE t (a, b, UNIQUE (a,"\n" b))")',
        '"CREATE TABLE t (a, b);\\nCREATE UNIQUE INDEX unique_a ON t (a)"',
        '"CREATE TABLE t (a UNIQUE ON CONFLICT IGNORE, b)"',
        '"CREATE TABLE t (a, b, UNIQUE (a) INCLUDE (b) DEFERRABLE INITIALLY DEFERRED)"',
        'f"CREATE TABLE {chr(116)} (a UNIQUE, b)"',
    ],
)
def test_sql_without_its_index_takes_a_duplicate(literal):
    (mutant,) = mutants(f"sql = {literal}")["removed-unique"]
    exec(mutant, names := {})
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(names["sql"] + "\n; INSERT INTO t VALUES (1, 1), (1, 1)")
        assert database.execute("SELECT count(*) FROM t").fetchone() == (2,)


@pytest.mark.parametrize(
    ("where", "guards"),
    [
        ("id = ? AND state = ?", ["state = ?"]),
        ("sent IS NULL\n and id = $1 RETURNING a AND b", ["sent IS NULL"]),
        ("id = %s AND kind = 'a AND b' AND n BETWEEN %s AND 2;", ["kind = 'a AND b'"]),
        ("id = :id AND (state = :a OR b < now())", ["(state = :a OR b < now())"]),
        ("id IN (SELECT id FROM u WHERE a = ? AND b = ?) AND NOT state", ["NOT state"]),
        ("id = ? AND tenant = ?", []),
        ("id = ? AND a = 1 OR state = ?", []),
        ("state = 'new'", []),
    ],
)
def test_the_guards_of_an_update_in_sql(where, guards):
    source = f'run("""UPDATE t SET a = (SELECT 1 WHERE x AND y), "state" = ? WHERE {where} """)'
    expected = [source.replace(guard, f"({guard} OR 1 = 1)") for guard in guards]
    assert mutants(source).get("removed-condition", []) == expected


def test_prose_is_not_sql():
    assert mutants('"""CREATE TABLE t (a UNIQUE)"""\nhelp = "Update the unique id"\nn = 1') == {}


APP = """
    import sqlite3
    SCHEMA = "CREATE TABLE t (id UNIQUE, sent)"

    def claim(db):
        return db.execute("UPDATE t SET sent = 1 WHERE id = ? AND sent IS NULL", [1]).rowcount

    def notify(queue, n):
        queue.enqueue(print, job_id=f"n-{n}")

    def remind(queue):
        queue.enqueue(print, job_timeout=1, **{})

    def warm(db):
        db.execute("UPDATE t SET sent = 0 WHERE id = ? AND sent = 2", [2])
"""
TESTS = """
    import sqlite3, subprocess, sys, pytest
    from unittest.mock import Mock
    import app

    @pytest.fixture(scope="module")
    def db():
        db = sqlite3.connect(":memory:")
        db.executescript(app.SCHEMA + "; INSERT INTO t VALUES (1, NULL)")
        app.warm(db)
        return db

    def test_claim(db):
        assert [app.claim(db), app.claim(db)] == [1, 0]

    def test_notify():
        app.notify(queue := Mock(), 1)
        assert queue.enqueue.call_args.kwargs["job_id"] == "n-1"

    def test_notify_in_a_subprocess():
        code = "import app; app.notify(type('Q', (), {'enqueue': lambda *a, **k: 0})(), 1)"
        subprocess.run([sys.executable, "-c", code], check=True)

    def test_red():
        app.remind(None)
"""


def test_auto_runs_only_the_tests_that_reach_each_site(tmp_path):
    files = {"app.py": APP, "test_app.py": TESTS, "old.py": "print 1", "tests/fixtures.py": APP}
    project = Project(tmp_path, files)
    before = project.snapshot()
    ran = project.mutate("--auto", ".", "--jobs", "2")
    notify = ["test_notify", "test_notify_in_a_subprocess"]
    assert {
        name: (bug["verdict"], [test.partition("::")[2] for test in bug["tests"]])
        for name, bug in ran.bugs.items()
    } == {
        "app.py:3:removed-unique": ("survived", ["test_claim", *notify]),
        "app.py:6:removed-condition": ("caught", ["test_claim"]),
        "app.py:9:colon-id": ("caught", notify),
        "app.py:9:fixed-id": ("caught", notify),
        "app.py:9:dropped-id": ("caught", notify),
        "app.py:9:swallowed-enqueue": ("survived", notify),
        "app.py:9:removed-enqueue": ("caught", notify),
        "app.py:12:swallowed-enqueue": ("not-loaded", []),
        "app.py:12:removed-enqueue": ("not-loaded", []),
        "app.py:15:removed-condition": ("survived", ["test_claim", *notify]),
    }
    assert ran.code == 1
    assert "left out old.py, which cannot be parsed" in ran.err
    assert "fail without any bug: test_app.py::test_red" in ran.err
    assert "add `# pragma: no mutate`" in ran.out
    assert project.snapshot() == before


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("calc.py", "no enqueue call, claim or unique index in calc.py"),
        ("..", "no such path inside"),
    ],
)
def test_auto_with_nothing_to_break_is_an_error(tmp_path, path, message):
    ran = Project.calc(tmp_path).mutate("--auto", path)
    assert ran.code == 2
    assert message in ran.err
