"""Scopes stack rules and collect violations.

The stack belongs to the process, as a `mock.patch` does: a context variable would be empty in
threads, and stale in a task that started before the scope opened.
"""

import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, TracebackType
from typing import Self

from strictmocks.contract import settings, witness
from strictmocks.contract.callsite import outside_frame
from strictmocks.contract.errors import ContractViolated
from strictmocks.contract.rules import expand
from strictmocks.contract.violations import Violation, describe

__tracebackhide__ = True

_open: list["Scope"] = []
_lock = threading.RLock()


class Scope:
    """Fails at its end with every violation that the test did not see. See `scope`."""

    def __init__(self, allow: Iterable[str] = (), *, owner: CodeType | None = None) -> None:
        self.allowed = expand(allow)
        self.owners = {owner} if owner else set()  # an error that reaches one has been seen
        self.violations: list[Violation] = []
        self.checks: dict[Callable[[], None], None] = {}  # an ordered set
        self.remarks: list[Callable[[], str]] = []  # asked only when the scope fails
        self.cleanups = ExitStack()
        self._watching = False

    def __enter__(self) -> Self:
        with _lock:
            _open.append(self)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self.judge(error)
        finally:
            self.close()

    def judge(self, failure: BaseException | None) -> None:
        """Raise the violations so far, or add them to the failure that is already on its way."""
        if failure is not None:
            _forgive(failure)
        unseen = self._take_unseen()
        if failure is None and unseen:
            raise ContractViolated("\n\n".join([describe(unseen), *self._remarks()]))
        if failure is not None:
            notes = getattr(failure, "__notes__", ())
            for note in (describe(unseen), *self._remarks()):
                if note and note not in notes:
                    failure.add_note(note)
            # The failure may yet be caught, and must not take the violations with it.
            outer = [scope for scope in _open if scope is not self]
            if outer and not isinstance(self, TestScope):
                outer[-1].violations += unseen

    def close(self) -> None:
        with _lock:
            _open.remove(self)
        self.cleanups.close()

    def _take_unseen(self) -> list[Violation]:
        while self.checks:
            checks, self.checks = self.checks, {}
            for check in checks:
                check()
        with _lock:
            violations, self.violations = self.violations, []
        owners = {owner for scope in _open for owner in scope.owners}
        seen = {
            violation.identity
            for violation in violations
            if violation.seen
            or (violation.error and witness.passed_through(violation.error, owners))
        }
        return [violation for violation in violations if violation.identity not in seen]

    def _remarks(self) -> list[str]:
        return [text for remark in self.remarks if (text := remark())]

    def _collect(self, violation: Violation) -> None:
        self.violations.append(violation)
        if violation.error is not None:
            (running_test() or self)._watch_expectations()

    def _watch_expectations(self) -> None:
        if not self._watching:
            self._watching = True
            self.cleanups.enter_context(witness.watch_expectations(_forgive))


class TestScope(Scope):
    """The scope around one whole test, its set-up and teardown included."""

    __test__ = False

    def take_over(self) -> None:
        """Become the innermost scope, so that those left open by fixtures report to the test."""
        with _lock:
            for scope in _open[_open.index(self) + 1 :]:
                self.violations += scope.violations
                self.checks |= scope.checks
                scope.violations, scope.checks = [], {}
            _open.remove(self)
            _open.append(self)


class Expectation(Scope):
    """A scope in which one rule must be broken. See `expect`."""

    def __init__(self, rule: str, *, owner: CodeType | None = None) -> None:
        super().__init__(owner=owner)
        self._rule = rule
        self.expected = expand([rule])
        self.caught: list[Violation] = []

    def __exit__(  # type: ignore[override]
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        members = list(witness.family(error)) if error else []
        # A failed assertion is the test's own, even one made while the error was being handled.
        absorbed = not isinstance(error, AssertionError) and any(
            violation.error is member for violation in self.caught for member in members
        )
        super().__exit__(kind, None if absorbed else error, trace)
        if error is None and not self.caught:
            raise ContractViolated(f"expected a {self._rule} violation, and none happened")
        return absorbed


def scope(*, allow: Iterable[str] = ()) -> Scope:
    """Open a scope: violations inside it fail it at its end, and the `allow` rules are off.

    pytest opens one for each test. Open your own in a script, or inside a Hypothesis test, so that
    each example is judged by itself.
    """
    running_test()  # under unittest, the test's own scope must be the outer one
    return Scope(allow, owner=outside_frame().f_code)


def expect(rule: str) -> Expectation:
    """This rule must be broken inside the block, and is then forgiven, raised or swallowed."""
    return Expectation(rule, owner=outside_frame().f_code)


def is_allowed(rule: str) -> bool:
    """Whether the rule is off. An open `expect` turns its rule on."""
    for scope in _open[::-1]:
        if rule in scope.allowed:
            return True
        if isinstance(scope, Expectation) and rule in scope.expected:
            return False
    return rule in settings.allowed_in(settings.run.root or Path.cwd())


def innermost() -> Scope | None:
    return _open[-1] if _open else None


def running_test() -> Scope | None:
    """The scope that lasts as long as the running test: pytest's, or else the outermost."""
    outermost = None
    for outermost in _open[::-1]:
        if isinstance(outermost, TestScope):
            break
    return outermost or _adopt_test_case()


def _adopt_test_case() -> Scope | None:
    """Under plain unittest, open a scope that ends with the TestCase that is calling."""
    import unittest

    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_varnames[:1] == ("self",):
            case = frame.f_locals.get("self")
            if isinstance(case, unittest.TestCase):
                method = inspect.unwrap(getattr(case, case._testMethodName))
                return case.enterContext(TestScope(owner=getattr(method, "__code__", None)))
    return None


def collect(violation: Violation) -> bool:
    """Hand a violation to the scope that answers for it. False if none is open."""
    with _lock:
        for scope in reversed(_open):
            if isinstance(scope, Expectation) and violation.breach.rule in scope.expected:
                scope.caught.append(violation)
                return True
        if _open:
            _open[-1]._collect(violation)
        return bool(_open)


def _forgive(error: BaseException) -> None:
    members = {id(member) for member in witness.family(error)}
    for scope in _open[:]:
        for violation in scope.violations:
            violation.seen = violation.seen or id(violation.error) in members
