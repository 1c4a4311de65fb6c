from contextlib import suppress

import pytest

import strictmocks
from strictmocks import Store, UniqueViolation, faults
from strictmocks.contract import effects
from strictmocks.contract.errors import UsageError


@pytest.fixture
def rows(strict_store):
    return strict_store.table("rows", ["id", "key"], unique=["key"], serial="id")


def keys(table):
    return "".join(row["key"] for row in table.find())


def test_each_call_fails_before_and_each_write_after(strict_store, rows):
    left = {}
    for fault in faults():
        with fault:
            rows.insert(key="a")
            with suppress(UniqueViolation):
                rows.insert(key="a")
            with strict_store.transaction():
                rows.find()
                rows.upsert({"key": "b"}, on="key")
        left[str(fault)] = keys(rows)
    assert left == {
        "no crash": "ab",
        "crash before rows.insert": "",
        "crash after rows.insert": "a",
        "crash before rows.insert #2": "a",
        "crash before rows.find": "a",
        "crash before rows.upsert": "a",
        "crash after rows.upsert": "a",
        "crash before commit": "a",
        "crash after commit": "ab",
    }
    assert effects.observers == []


def test_each_run_starts_as_the_first_did_and_other_data_is_left_alone(strict_store, rows):
    other, elsewhere = strict_store.table("other", ["key"]), Store().table("rows", ["key"])
    for table in rows, other, elsewhere:
        table.insert(key="s")
    for fault in faults():
        assert rows.insert(key="a")["id"] == 2
        with fault:
            rows.delete(key="s")
        assert keys(rows) in ("a", "sa")
    assert keys(rows) == keys(other) == keys(elsewhere) == "s"


def test_a_fake_that_cannot_be_restored_is_emptied_only_if_it_is_used():
    class Queue(list):
        reset = list.clear

        def add(self, job):
            effects.fakes.add(self)
            effects.before(effect := effects.Effect("mail.add", TimeoutError))
            self.append(job)
            effects.after(effect)

    used, unused, sizes = Queue(), Queue(), []
    unused.add("keep")
    for fault in faults():
        with fault, suppress(TimeoutError):
            used.add("job")
        sizes.append(len(used))
    assert (sizes, unused) == ([1, 0, 1], ["keep"])


def retry_blindly(table, **options):
    for fault in faults(**options):
        with fault:
            try:
                table.insert(key=None)
            except ConnectionError:
                table.insert(key=None)
            assert len(table.find()) == 1


@pytest.mark.parametrize("replay", [None, "crash after rows.insert"])
def test_a_failure_shows_the_crash_and_the_states_and_can_be_replayed(rows, replay):
    with pytest.raises(AssertionError) as caught:
        retry_blindly(rows, replay=replay)
    assert caught.value.__notes__[0].splitlines() == [
        "schedule: crash after rows.insert",
        "  at the crash:",
        "    rows: id=1, key=None",
        "  at the end:",
        "    rows: id=1, key=None",
        "    rows: id=2, key=None",
        'To run only this schedule: faults(replay="crash after rows.insert")',
    ]


def test_a_replay_tries_nothing_else(rows):
    retry_blindly(rows, replay="crash before rows.insert")
    with pytest.raises(UsageError, match="The block has: crash before rows.insert, crash after"):
        retry_blindly(rows, replay="crash")


def test_an_assertion_after_the_block_is_explained_too(pytester):
    pytester.makepyfile("""
        from strictmocks import faults

        def test_it(strict_store):
            rows = strict_store.table("rows", ["key"])
            for key in range(12):
                rows.insert(key=key)
            for fault in faults():
                with fault:
                    rows.delete()
                assert not rows.find()
    """)
    result = pytester.runpytest("-p", "no:asyncio")
    result.stdout.fnmatch_lines(["E*schedule: crash before rows.delete", "E*2 older rows, then"])


def test_a_lost_connection_takes_its_transaction_with_it(strict_store, rows):
    for fault in faults():
        with fault, strict_store.transaction():
            rows.insert(key="a")
            with suppress(ConnectionError), strict_store.transaction():
                rows.insert(key="b")
        assert keys(rows) == ("ab" if str(fault) in ("no crash", "crash after commit") else "")


def test_an_error_raised_from_the_crash_ends_the_block_and_any_other_fails(rows):
    for fault in faults():
        with fault:
            try:
                rows.insert(key="a")
            except ConnectionError as error:
                raise RuntimeError("try later") from error
        assert keys(rows) in ("", "a")
    for mistake in KeyError, AssertionError:
        with pytest.raises(mistake):
            for fault in faults():
                with fault:
                    with suppress(ConnectionError):
                        rows.find()
                    if fault.error:
                        raise mistake from (fault.error if mistake is AssertionError else None)


def test_a_check_that_would_prove_nothing_fails(rows):
    with pytest.raises(AssertionError, match="none to fail"):
        for _ in faults():
            rows.find()
    with pytest.raises(AssertionError, match="crash before rows.insert left the block"):
        for fault in faults():
            with fault:
                rows.insert(key="a")
                assert keys(rows) == "a"
    with pytest.raises(AssertionError, match="Every crash left the block"):
        for fault in faults():
            with strictmocks.scope():
                assert keys(rows) == ""
                with fault:
                    assert keys(rows) == ""


def test_state_outside_the_fakes_needs_a_reset(rows):
    seen = set()

    def check(**options):
        for fault in faults(**options):
            with fault:
                if not seen:
                    seen.add(rows.insert(key=None)["id"])
            assert len(seen) <= 1

    with pytest.raises(AssertionError, match="never made that call"):
        check()
    check(reset=seen.clear)


def test_an_async_reset_is_refused_with_a_public_error():
    async def seed():
        pass

    with pytest.raises(UsageError, match=r"seed is async: .*must be sync") as caught:
        next(faults(reset=seed))
    assert caught.type is UsageError
