"""What a feature calls when its rule function has found a breach."""

from collections.abc import Callable, Iterable

from strictmocks.contract import scopes
from strictmocks.contract.callsite import CallSite, call_site
from strictmocks.contract.errors import ContractError, ContractViolated
from strictmocks.contract.violations import Breach, Violation

__tracebackhide__ = True

_INJECTED = "_strictmocks_injected"


def first_enforced(breaches: Iterable[Breach]) -> Breach | None:
    return next((breach for breach in breaches if not scopes.is_allowed(breach.rule)), None)


def refuse(breaches: Iterable[Breach], site: CallSite | None = None) -> None:
    """Record and raise the first breach whose rule is on."""
    if breach := first_enforced(breaches):
        error = ContractError(breach.message, breach.rule)
        violation = Violation(breach, site or call_site(), error)
        error.add_note(f"[{breach.rule}] {violation.explain()}")
        scopes.collect(violation)
        raise error


def report(breach: Breach, site: CallSite | None = None) -> None:
    """Record a breach that stays silent until the scope ends. With no scope open, raise it now."""
    if not scopes.is_allowed(breach.rule):
        violation = Violation(breach, site or call_site())
        if not scopes.collect(violation):
            raise ContractViolated(str(violation))


def must_surface(error: Exception, site: CallSite | None = None) -> None:
    """Record an error that the real library raised, in case the code under test hides it."""
    if isinstance(error, ContractError | ContractViolated) or getattr(error, _INJECTED, False):
        return
    breach = Breach(
        "swallowed-error",
        f"{type(error).__name__}: {error}",
        "The library itself raised this, so it does in production too, and nothing is queued.",
        "correct the call, and let a failed enqueue raise or alert.",
    )
    if not scopes.is_allowed(breach.rule):
        scopes.collect(Violation(breach, site or call_site(), error))


def injected(error: Exception) -> Exception:
    """Mark an error as a fault that the test asked for, which the application may handle."""
    setattr(error, _INJECTED, True)
    return error


def check_at_end(check: Callable[[], None]) -> None:
    """Call `check` once when the current scope is judged. It calls `report` for what it finds."""
    if scope := scopes.innermost():
        scope.checks[check] = None
