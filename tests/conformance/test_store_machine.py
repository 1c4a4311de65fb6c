"""Two clients run random statements on a Store and on PostgreSQL, and must get the same answers.

Both clients are tasks of one thread, so a Store refuses to wait. PostgreSQL gets a short lock
timeout instead, which fails the transaction in the same way.
"""

import asyncio
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from strictmocks import Store, Unique
from strictmocks.stores.errors import WouldBlock
from support.sql_store import SqlStore

LOCK_TIMEOUT = "55P03"
COLUMNS = ["id", "g", "k", "state"]
LIVE = Unique("k", where="state IS NULL", name="live")
FOLDED = Unique("g", "lower(k)", name="folded")
SCHEMAS = {
    "pair": {"unique": ["id", ("g", "k")]},
    "nulls": {"unique": [Unique("g", "k", nulls_distinct=False)]},
    "partial": {"unique": [LIVE], "not_null": ["k"]},
    "several": {"unique": [FOLDED, LIVE]},
}

VALUES = {
    "g": st.sampled_from(["g", "g", "h", None]),
    "k": st.sampled_from(["ž", "ž", "Ž", "b", None]),
    "state": st.sampled_from([None, "done"]),
}
rows = st.fixed_dictionaries(VALUES)
some_values = st.fixed_dictionaries({}, optional=VALUES)
wheres = some_values | rows | st.fixed_dictionaries({"id": st.integers(1, 3)})
clients = st.sampled_from("ab")


class Undo(Exception):
    pass


class Side:
    """One implementation, and its clients' open blocks."""

    def __init__(self, store, table):
        self.store, self.table = store, table
        self.blocks = {"a": [], "b": []}

    def begin(self, client):
        block = self.store.transaction()
        block.__enter__()
        self.blocks[client].append(block)

    def end(self, client, *, commit):
        if self.blocks[client]:
            failure = (None, None, None) if commit else (Undo, Undo(), None)
            self.blocks[client].pop().__exit__(*failure)


class Clients:
    """Runs each call in the long-lived task of its client."""

    def __init__(self):
        self._runner = asyncio.Runner()
        self._inboxes = {name: asyncio.Queue() for name in ("a", "b", "reader")}
        loop = self._runner.get_loop()
        self._tasks = [loop.create_task(self._serve(inbox)) for inbox in self._inboxes.values()]
        self.close = self._runner.close

    def run(self, client, call):
        loop = self._runner.get_loop()
        self._inboxes[client].put_nowait((call, answer := loop.create_future()))
        return loop.run_until_complete(answer)

    async def _serve(self, inbox):
        while True:
            call, answer = await inbox.get()
            try:
                answer.set_result(call())
            except WouldBlock:
                answer.set_result(LOCK_TIMEOUT)
            except Exception as error:
                answer.set_result(getattr(error, "sqlstate", None) or error)


@pytest.mark.strictmocks(allow=["key-mismatch", "lost-transaction"])
@pytest.mark.parametrize("schema", SCHEMAS)
def test_the_same_rows_and_the_same_sqlstates(strict_postgres, schema):
    tasks, seen = Clients(), Counter()
    real = SqlStore(strict_postgres.url, lock_timeout="5ms", actor=asyncio.current_task)
    definition = {"name": "t", "columns": COLUMNS, "serial": "id", **SCHEMAS[schema]}
    real_table = tasks.run("reader", lambda: real.table(**definition))

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            tasks.run(
                "reader", lambda: real.execute("DELETE FROM t; ALTER SEQUENCE t_id_seq RESTART")
            )
            store = Store()
            self.sides = Side(store, store.table(**definition)), Side(real, real_table)

        def agree(self, client, call, *, any_row_first=False):
            answers = [tasks.run(client, lambda side=side: call(side)) for side in self.sides]
            ours, theirs = (
                sorted(answer, key=str) if isinstance(answer, list) else answer
                for answer in answers
            )
            seen[ours if isinstance(ours, str) else "ok"] += 1
            # With several bad rows, the error is that of whichever the server happens to visit.
            if not (any_row_first and {str(ours), str(theirs)} == {"23505", LOCK_TIMEOUT}):
                assert ours == theirs

        @rule(client=clients, row=rows)
        def insert(self, client, row):
            self.agree(client, lambda side: side.table.insert(**row))

        @rule(
            client=clients,
            row=rows,
            on=st.sampled_from([*SCHEMAS[schema]["unique"] * 3, "k", ("k", "g"), LIVE]),
            update=st.none() | some_values,
        )
        def upsert(self, client, row, on, update):
            self.agree(client, lambda side: side.table.upsert(row, on=on, update=update))

        @rule(client=clients, where=wheres, changes=some_values.filter(bool))
        def update(self, client, where, changes):
            self.agree(
                client,
                lambda side: side.table.update(where, **changes),
                any_row_first="id" not in where,
            )

        @rule(client=clients, where=wheres, verb=st.sampled_from(["find", "lock", "delete"]))
        def by_lookup(self, client, where, verb):
            self.agree(client, lambda side: getattr(side.table, verb)(**where))

        @rule(client=clients, row=rows)
        def begin_and_insert(self, client, row):
            self.begin(client)
            self.insert(client, row)

        @rule(client=clients)
        def begin(self, client):
            self.agree(client, lambda side: side.begin(client))

        @rule(client=clients, commit=st.booleans())
        def end(self, client, commit):
            self.agree(client, lambda side: side.end(client, commit=commit))

        @invariant()
        def the_same_rows_are_committed(self):
            self.agree("reader", lambda side: side.table.find())
            table = self.sides[0].table
            for row in table.find():  # and each through its index
                assert row in table.find(**row)

        def teardown(self):
            for side in self.sides:
                for client, blocks in side.blocks.items():
                    while blocks:
                        tasks.run(client, lambda s=side, c=client: s.end(c, commit=False))

    try:
        run_state_machine_as_test(
            Machine, settings=settings(max_examples=50, stateful_step_count=25)
        )
    finally:
        real.close()
        tasks.close()
    assert seen.keys() >= {"ok", "23505", "25P02", "42P10", LOCK_TIMEOUT}
