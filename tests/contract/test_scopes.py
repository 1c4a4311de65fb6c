import asyncio
import contextlib
import sys
import threading
import unittest
from collections import Counter
from pathlib import Path

import pytest

from strictmocks import ContractError, ContractViolated, expect, scope
from strictmocks.contract import enforce, scopes, witness
from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import CallSite, call_site
from strictmocks.contract.violations import Breach


def refuse(rule="colon-id", message="refused"):
    enforce.refuse([Breach(rule, message, "why", "how")])


def swallow(action=refuse, *args):
    try:
        action(*args)
    except Exception:
        return


def translate():
    try:
        refuse()
    except ContractError as error:
        raise KeyError from error


def test_a_swallowed_error_fails_the_scope_with_the_applications_line():
    with pytest.raises(ContractViolated) as raised, scope():
        swallow()
        swallow()
    where = f"tests/contract/test_scopes.py:{refuse.__code__.co_firstlineno + 1} in refuse"
    first, second, *rest = str(raised.value).splitlines()
    assert first == "[colon-id] refused"
    assert second.startswith("  at ") and second.endswith(where)
    assert rest == [
        '      enforce.refuse([Breach(rule, message, "why", "how")])',
        "  why",
        "  Fix: how",
        '  To allow it: @pytest.mark.strictmocks(allow=["colon-id"])',
        "  The error never reached the test.",
        "  It happened 2 times.",
    ]


def test_a_long_report_is_cut():
    with pytest.raises(ContractViolated, match=r"\.\.\. and 2 more\.$"), scope():
        for line in range(12):
            enforce.report(Breach("colon-id", "m", "", ""), call_site()._replace(line=line))


def test_a_violation_in_a_thread_counts():
    with pytest.raises(ContractViolated), scope():
        thread = threading.Thread(target=swallow)
        thread.start()
        thread.join()


def in_a_helper(action, kind):
    with pytest.raises(kind):
        action()


def in_a_group():
    try:
        refuse()
    except ContractError as error:
        held = error
    raise ExceptionGroup("several", [held])


@pytest.mark.parametrize(
    "see",
    [
        lambda: in_a_helper(refuse, ContractError),
        lambda: in_a_helper(translate, KeyError),
        lambda: in_a_helper(in_a_group, ExceptionGroup),
        lambda: unittest.TestCase().assertRaises(KeyError, translate),
    ],
    ids=["raises", "cause", "group", "assertRaises"],
)
def test_an_accepted_error_forgives_only_its_own_repeats(see):
    with pytest.raises(ContractViolated) as raised, scope():
        swallow()
        see()
        swallow(refuse, "colon-id", "another")
    assert str(raised.value).startswith("[colon-id] another")
    assert "times" not in str(raised.value)


def test_an_error_that_the_test_catches_is_seen():
    with scope():
        try:
            refuse()
        except ContractError as error:
            rule = error.rule
    assert rule == "colon-id"


def test_a_failure_carries_the_violations_and_cannot_hide_them():
    with pytest.raises(ContractViolated, match="refused"), scope():
        with pytest.raises(KeyError) as raised, scope():
            swallow()
            raise KeyError
        assert raised.value.__notes__[0].startswith("[colon-id] refused")


def test_allowing_stacks_and_ends():
    with scope(allow=["node-only"]), scope(allow=["id-type"]):
        for rule in ("colon-id", "integer-id", "queue-name", "node-option", "id-type"):
            refuse(rule)
        with pytest.raises(ContractError):
            refuse("reserved-id")
    with pytest.raises(ContractError):
        refuse()


@pytest.mark.parametrize(
    ("allow", "message"),
    [
        (["colon_id"], "unknown rule 'colon_id'. Did you mean 'colon-id'?"),
        (["zzz"], "unknown rule 'zzz'. `strictmocks rules` lists them."),
        ("colon-id", "give rule names as a list, as in ['colon-id']"),
    ],
)
def test_an_unknown_rule_is_an_error(allow, message):
    with pytest.raises(ValueError) as raised:
        scope(allow=allow)
    assert str(raised.value) == message


@pytest.mark.parametrize("action", [refuse, swallow, translate])
def test_expect_forgives_what_it_names(action):
    with scope(allow=["colon-id"]), expect("colon-id") as expectation:
        action()
    assert len(expectation.caught) == 1


def test_expect_fails_if_nothing_happens():
    with pytest.raises(ContractViolated, match="expected a colon-id violation"), expect("colon-id"):
        pass


def test_expect_forgives_nothing_else():
    with pytest.raises(ContractViolated, match=r"\[id-type\]"), expect("colon-id"):
        swallow()
        swallow(refuse, "id-type")
    with pytest.raises(OSError), expect("colon-id"):
        swallow()
        raise OSError
    with pytest.raises(AssertionError, match="own"), expect("colon-id"):
        try:
            refuse()
        except ContractError as error:
            raise AssertionError("own") from error


def test_an_injected_error_is_no_violation():
    with pytest.raises(ContractViolated, match="OSError: real") as raised, scope():
        enforce.must_surface(enforce.injected(OSError("injected")))
        enforce.must_surface(OSError("real"))
        with scope(allow=["swallowed-error"]):
            enforce.must_surface(OSError("allowed"))
    assert "times" not in str(raised.value)


async def test_only_a_coroutine_that_never_ran_is_reported():
    with pytest.raises(ContractViolated) as raised, scope():
        assert await must_await("first", call_site(), lambda: asyncio.sleep(0, 7)) == 7
        must_await("second", call_site(), lambda: asyncio.sleep(0))
    assert str(raised.value).startswith("[not-awaited] second() was never awaited")
    assert "first" not in str(raised.value)


@pytest.fixture
def unscoped(monkeypatch):
    """As in a script, where pytest has opened no scope."""

    @contextlib.contextmanager
    def unscoped():
        with monkeypatch.context() as patcher:
            patcher.setattr(scopes, "_open", [])
            yield

    return unscoped


def text_of(block):
    with pytest.raises(ContractViolated) as raised, scope():
        block()
    return str(raised.value)


SITE = CallSite("/elsewhere/app.py", 3, "send")


def test_how_the_silent_rules_read():
    def block():
        must_await("add", SITE, lambda: None)
        enforce.must_surface(OSError("no"), SITE)
        scopes.innermost().remarks += [lambda: "A remark.", lambda: ""]

    assert text_of(block) == (
        "[swallowed-error] OSError: no\n"
        "  at /elsewhere/app.py:3 in send\n"
        "  The library itself raised this, so it does in production too, and nothing is queued.\n"
        "  Fix: correct the call, and let a failed enqueue raise or alert.\n"
        '  To allow it: @pytest.mark.strictmocks(allow=["swallowed-error"])\n'
        "  The error never reached the test.\n\n"
        "[not-awaited] add() was never awaited\n"
        "  at /elsewhere/app.py:3 in send\n"
        "  The call made a coroutine that never ran, so nothing happened.\n"
        "  Fix: await it. If it runs as a task, keep the task and await that.\n"
        '  To allow it: @pytest.mark.strictmocks(allow=["not-awaited"])\n\n'
        "A remark."
    )


def test_ten_entries_are_all_listed():
    def block():
        for line in range(10):
            enforce.report(Breach("colon-id", "m", "", ""), SITE._replace(line=line))

    assert "more." not in text_of(block)


def test_a_path_under_the_working_directory_is_shown_short():
    assert str(SITE._replace(path=str(Path.cwd() / "app.py"))) == "app.py:3 in send"


def test_the_site_can_be_asked_for_a_given_frame():
    frame = sys._getframe()
    assert (lambda: call_site(frame))().function == frame.f_code.co_name
    assert eval("call_site()", {"call_site": call_site}).path == "<string>"


async def test_an_allowed_coroutine_may_be_awaited_later():
    with scope(allow=["not-awaited"]):
        later = must_await("add", SITE, lambda: asyncio.sleep(0, 7))
    assert await later == 7


async def test_an_awaited_call_leaves_nothing_in_the_scope():
    with scope() as opened:
        await must_await("add", SITE, lambda: asyncio.sleep(0))
        assert opened.checks == {}


def test_strictmocks_own_errors_are_not_recorded_twice():
    with scope() as opened:
        enforce.must_surface(ContractError("m"))
        enforce.must_surface(ContractViolated("m"))
        assert opened.violations == []


@pytest.mark.parametrize("open_scope", [scope, lambda: scope()])
def test_only_the_function_that_opens_a_scope_sees_what_it_catches(unscoped, open_scope):
    def script():
        with open_scope():
            try:
                refuse()
            except ContractError:
                return "seen"

    with unscoped():
        try:
            outcome = script()
        except ContractViolated:
            outcome = "swallowed"
    assert outcome == ("seen" if open_scope is scope else "swallowed")


def test_so_does_the_function_that_opens_an_expectation(unscoped):
    with unscoped(), expect("id-type") as expectation:
        swallow(refuse, "id-type")
        try:
            refuse()
        except ContractError as error:
            rule = error.rule
    assert (rule, len(expectation.caught)) == ("colon-id", 1)


def test_with_no_scope_a_silent_rule_raises_at_once(unscoped):
    with unscoped():
        assert scopes.innermost() is scopes.running_test() is None
        enforce.check_at_end(refuse)
        with pytest.raises(ContractViolated, match=r"^\[retained-id\] m\n  at /elsewhere"):
            enforce.report(Breach("retained-id", "m", "", ""), SITE)


def test_the_outermost_scope_stands_for_the_test(unscoped):
    with unscoped(), scope() as outer, scope():
        assert scopes.running_test() is outer
        with scopes.TestScope() as test, scopes.TestScope() as inner, scope():
            assert scopes.running_test() is inner is not test


def test_under_unittest_a_scope_opens_by_itself(unscoped):
    class Case(unittest.TestCase):
        def setUp(self):
            (lambda: scopes.running_test())()

        def test_swallowed(self):
            swallow()

        def test_seen(self):
            try:
                refuse()
            except ContractError as error:
                assert error.rule == "colon-id"

    with unscoped():
        result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
        assert scopes.innermost() is None
    assert [case._testMethodName for case, _ in result.failures + result.errors] == [
        "test_swallowed"
    ]


def test_a_test_takes_over_what_its_fixtures_scopes_hold(unscoped):
    with unscoped(), scope(), scopes.TestScope() as test:
        swallow(refuse, "id-type")
        with scope():
            enforce.report(Breach("retained-id", "m", "", ""), SITE)
            must_await("add", SITE, lambda: None)
            test.take_over()
            assert scopes.innermost() is test
        with pytest.raises(ContractViolated, match=r"(?s)id-type.*retained-id.*not-awaited"):
            test.judge(None)


def test_a_failed_test_hands_nothing_on():
    with scope() as outer:
        with pytest.raises(KeyError), scopes.TestScope():
            swallow()
            raise KeyError
        assert outer.violations == []


def test_notes_are_added_once_and_never_for_the_error_itself(unscoped):
    with unscoped():
        with pytest.raises(KeyError) as raised, scope(), expect("id-type"):
            swallow()
            raise KeyError
        assert [note.splitlines()[0] for note in raised.value.__notes__] == ["[colon-id] refused"]
        with pytest.raises(KeyError) as raised, scopes.Scope():
            translate()
        assert not hasattr(raised.value, "__notes__")


def test_an_expected_error_does_not_carry_other_violations_away():
    with pytest.raises(ContractViolated, match="id-type"), expect("colon-id"):
        swallow(refuse, "id-type")
        refuse()


def test_assert_raises_still_gives_its_exception_and_is_left_unpatched():
    fill = pytest.ExceptionInfo.fill_unfilled
    with scopes.TestScope():
        with unittest.TestCase().assertRaises(ContractError) as context:
            refuse()
        assert context.exception.rule == "colon-id"
    assert context.exception.rule == "colon-id"
    assert pytest.ExceptionInfo.fill_unfilled is fill


def test_a_family_is_listed_once_whatever_its_shape():
    first, second, cause = KeyError(), OSError(), ValueError()
    group = ExceptionGroup("g", [first, second])
    second.__cause__ = second.__context__ = cause
    cause.__context__ = group
    assert Counter(witness.family(group)) == Counter([group, first, second, cause])
