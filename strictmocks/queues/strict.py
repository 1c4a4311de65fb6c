"""What turns a library's queue class into a strict one."""

import itertools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, ClassVar
from unittest import mock

from strictmocks.contract import scopes
from strictmocks.contract.awaits import must_await
from strictmocks.contract.callsite import call_site
from strictmocks.contract.errors import UsageError
from strictmocks.queues import working
from strictmocks.queues.adapter import UNNAMED, Address, Library, Runner
from strictmocks.queues.handle import QueueHandle
from strictmocks.queues.journal import Journal, current_journal
from strictmocks.queues.mockable import MockableClass, Spied
from strictmocks.queues.recorder import as_calls
from strictmocks.queues.spies import Calls, Registry, Spy
from strictmocks.server.current import broker_backend

__tracebackhide__ = True

_unnamed = itertools.count(1)


def unique_name() -> str:
    return f"{UNNAMED}{next(_unnamed)}"


class Strict(QueueHandle, metaclass=MockableClass):
    _is_protocol = False  # asked of every class that has this metaclass
    _library: ClassVar[Library]
    _stands_for_all = False  # as a patched class's `return_value` does

    def __init_subclass__(cls, library: Library | None = None) -> None:
        if library is not None:
            cls._library = library
            for name, method in library.methods.items():
                setattr(cls, name, Spied(method))

    @property
    def mock_calls(self) -> Any:
        return as_calls(self._calls.log, named=True)

    method_calls = mock_calls

    def assert_has_calls(self, calls: Sequence[Any], any_order: bool = False) -> None:
        parent = mock.Mock()
        parent.mock_calls = self.mock_calls
        parent.assert_has_calls(calls, any_order)

    def configure_mock(self, **settings: Any) -> None:
        mock.NonCallableMock.configure_mock(self, **settings)  # type: ignore[arg-type]

    def reset_mock(self, *, return_value: bool = False, side_effect: bool = False) -> None:
        """Forget the calls. The jobs stay."""
        self._calls.log.clear()
        for recorder in self._calls.recorders.values():
            assigned: list[Any] = (
                [recorder._stand_in] if isinstance(recorder._stand_in, mock.Mock) else []
            )
            for each in (recorder, *assigned):
                each.reset_mock(return_value=return_value, side_effect=side_effect)

    def _attach(self, *, any_database: bool) -> None:
        """Call once the library's own constructor has run."""
        self._address = self._library.address(self)
        self._any_database = any_database  # it names none, so it answers for its name in each
        self._adopted: set[Address] = set()  # queues whose method was patched with one of ours
        self._spies: dict[str, Spy] = {}
        self._home = current_journal()
        self._home.meet(self._address, self)
        self._first_calls = self._named_calls(self._address.name)

    @property
    def _calls(self) -> Calls:
        """An unnamed queue keeps its record, as a mock does. A name's belongs to the test."""
        if self._stands_for_all:
            return self._named_calls(None)
        if self._address.name.startswith(UNNAMED):
            self._journal()  # notes where its jobs are going
            return self._first_calls
        return self._named_calls(self._address.name)

    def _named_calls(self, name: str | None) -> Calls:
        return self._journal().backend.companion(Registry).calls(self._library, name)

    def _journal(self) -> Journal:
        journal = current_journal()
        if journal is self._home:
            return journal
        # After `with Broker():`, assertions are still about what happened inside it.
        if broker_backend() is None and self._home.is_over_but(scopes.running_test()):
            return self._home
        self._home = journal
        return journal

    def _covers(self, address: Address) -> bool:
        if self._stands_for_all:
            return address.kind == self._address.kind
        return address in self._adopted or self._is_at(address, self._address)

    def _is_at(self, address: Address, own: Address) -> bool:
        return address == (own._replace(db=address.db) if self._any_database else own)

    def _operand(self) -> Any:
        """The queue that has the jobs which this one answers for."""
        others = {address for address in self._journal().used if self._covers(address)}
        if len(others) > 1:
            names = ", ".join(sorted(repr(address.name) for address in others))
            raise UsageError(f"this stands for several queues ({names}): build the one to run")
        return self._library.open(others.pop()) if others - {self._address} else self

    def _libraries(self) -> list[Library]:
        return [self._library]

    def _runner(self, processor: Any, opts: Mapping[str, Any] | None) -> Runner:
        return self._library.runner(self._operand(), processor, opts or {})

    async def _finish(
        self, job_id: str, result: object, error: Exception | None, opts: Mapping[str, Any] | None
    ) -> Any:
        if not isinstance(job_id, str | int):
            raise UsageError(f"give the job's id, not {job_id!r}")
        attempt = await self._runner(None, opts).finish(str(job_id), result, error)
        if attempt.error is not None and attempt.error is not error:
            raise attempt.error
        return attempt.job


class AsyncStrict(Strict):
    def work(
        self,
        processor: Any,
        *,
        skip_delays: bool = False,
        raise_errors: bool = True,
        limit: int | None = None,
        worker_opts: Mapping[str, Any] | None = None,
    ) -> Coroutine[Any, Any, working.Worked]:
        """Run the jobs that are ready through the real worker, one at a time.

        `skip_delays` moves the clock to each delayed job in turn. The first error is raised again,
        unless `raise_errors` is false. More than `limit` deliveries is an error.
        """
        return _checked(
            "work",
            lambda: working.work(
                self._runner(processor, worker_opts),
                skip_delays=skip_delays,
                raise_errors=raise_errors,
                limit=limit,
            ),
        )

    def complete(
        self, job_id: str, result: object = None, *, worker_opts: Mapping[str, Any] | None = None
    ) -> Coroutine[Any, Any, Any]:
        """Complete this job now, through the real worker, and return it."""
        return _checked("complete", lambda: self._finish(job_id, result, None, worker_opts))

    def fail(
        self,
        job_id: str,
        error: Exception | type[Exception] | None = None,
        *,
        worker_opts: Mapping[str, Any] | None = None,
    ) -> Coroutine[Any, Any, Any]:
        """Fail this job now and for good, whatever attempts it has left, and return it."""
        return _checked("fail", lambda: self._finish(job_id, None, failure(error), worker_opts))


def failure(error: Exception | type[Exception] | None) -> Exception:
    return error() if isinstance(error, type) else error or RuntimeError("failed by the test")


def _checked(label: str, start: Callable[[], Coroutine[Any, Any, Any]]) -> Coroutine[Any, Any, Any]:
    return must_await(label, call_site(), start)
