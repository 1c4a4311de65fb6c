import asyncio
import threading
import unittest

import pytest

from strictmocks import ContractError, ContractViolated, expect, scope
from strictmocks.contract import enforce
from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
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
