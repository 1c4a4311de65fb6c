"""Which Redis a call reaches: the innermost Broker's, or else the running test's own."""

import atexit
from contextvars import ContextVar

from strictmocks.contract import scopes, settings
from strictmocks.server.backend import LOCK, Backend
from strictmocks.server.local import LocalBackend

brokers: list[Backend] = []

# Set in a worker and inherited by its tasks, so that one that outlives its Broker reaches nothing.
tethered_to: ContextVar[Backend | None] = ContextVar("strictmocks_backend", default=None)

_of_tests: dict[scopes.Scope | None, Backend] = {}


def new_backend(url: str | None = None) -> Backend:
    if url := url or settings.run.redis_url:
        from strictmocks.server.remote import RemoteBackend  # which imports this module

        return RemoteBackend(url)
    return LocalBackend()


def broker_backend() -> Backend | None:
    return tethered_to.get() or (brokers[-1] if brokers else None)


def existing_backend() -> Backend | None:
    return broker_backend() or _of_tests.get(scopes.running_test())


def current_backend() -> Backend:
    return existing_backend() or _open_for(scopes.running_test())


def _open_for(test: scopes.Scope | None) -> Backend:
    with LOCK:
        if test not in _of_tests:
            _of_tests[test] = new_backend()
            at_the_end = test.cleanups.callback if test else atexit.register
            at_the_end(lambda: _of_tests.pop(test).close())
        return _of_tests[test]
