"""Transactions at READ COMMITTED: savepoints, failure, and waiting for another's lock."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from strictmocks.contract import effects
from strictmocks.contract.effects import Effect
from strictmocks.contract.enforce import report
from strictmocks.stores.errors import DeadlockDetected, InFailedTransaction, WouldBlock
from strictmocks.stores.rules import lost_transaction

__tracebackhide__ = True

T = TypeVar("T")

LONGEST_WAIT = 10.0  # seconds; PostgreSQL would wait for ever, and hang the test
_HEAD_START = 0.005  # for a deadlock's survivor, whose lock a retry would otherwise take first


class Transaction:
    """Writes go straight to the tables, under locks. This is the log that takes them back."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.undo: list[Callable[[], None]] = []
        self.unlock: list[Callable[[], object]] = []
        self.writes: list[str] = []
        self.savepoint = (0, 0)  # the innermost: how long `undo` and `unlock` were
        self.failure: BaseException | None = None
        self.outage: BaseException | None = None  # a lost connection, which no savepoint survives
        self.waiting_for: Callable[[], Transaction | None] = lambda: None

    def mark(self) -> tuple[int, int]:
        return len(self.undo), len(self.unlock)

    def roll_back(self, mark: tuple[int, int] = (0, 0)) -> None:
        while len(self.undo) > mark[0]:
            self.undo.pop()()
        while len(self.unlock) > mark[1]:
            self.unlock.pop()()

    def commit(self) -> None:
        self.undo.clear()
        self.roll_back()

    def require_usable(self) -> None:
        if self.outage:
            raise self.outage
        if self.failure:
            raise InFailedTransaction() from self.failure


class Blocked(Exception):
    """The statement needs a lock. `holder` gives the transaction that has it, while one does."""

    def __init__(self, holder: Callable[[], Transaction | None]) -> None:
        self.holder = holder


class Transactions:
    """The open transactions of one Store, and the lock that each statement holds."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: dict[object, Transaction] = {}
        self._released: list[threading.Event] = []

    @contextmanager
    def begin(self) -> Iterator[None]:
        actor = _actor()
        if outer := self.open.get(actor):
            with self._savepoint(outer):
                yield
            return
        with self.lock:
            transaction = self.open[actor] = Transaction()
        try:
            yield
            self._commit(transaction)
        finally:
            with self._releasing():
                transaction.roll_back()
                del self.open[actor]

    def run(self, effect: Effect, statement: Callable[[Transaction], T]) -> T:
        """Run one statement in the caller's transaction, or else in one of its own."""
        explicit = self.open.get(_actor()) if self.open else None
        transaction = explicit or Transaction()
        transaction.require_usable()
        self._tell(effects.before, effect, transaction)
        logged = len(transaction.undo)
        try:
            result = self._run_when_free(statement, transaction, commit=explicit is None)
        except BaseException as error:
            # PostgreSQL gives up the failed work and its locks now, not when the block ends.
            with self._releasing():
                transaction.roll_back(transaction.savepoint)
            transaction.failure = error
            if isinstance(error, DeadlockDetected):
                time.sleep(_HEAD_START)
            raise
        if len(transaction.undo) > logged:
            transaction.writes.append(effect.label)
        self._tell(effects.after, effect, transaction)
        return result

    @contextmanager
    def _savepoint(self, transaction: Transaction) -> Iterator[None]:
        transaction.require_usable()
        enclosing, transaction.savepoint = transaction.savepoint, transaction.mark()
        written = len(transaction.writes)
        try:
            yield
        except BaseException:
            with self._releasing():
                transaction.roll_back(transaction.savepoint)
            transaction.failure = None
            del transaction.writes[written:]
            raise
        finally:
            transaction.savepoint = enclosing
        transaction.require_usable()  # RELEASE is a statement too

    def _commit(self, transaction: Transaction) -> None:
        if transaction.outage:
            raise transaction.outage
        if transaction.failure:
            if breach := lost_transaction(transaction.writes, transaction.failure):
                report(breach)
            return
        effect = Effect("commit", ConnectionError, writes=bool(transaction.writes))
        effects.before(effect)
        with self._releasing():
            transaction.commit()
        effects.after(effect)

    def _tell(
        self, hook: Callable[[Effect], None], effect: Effect, transaction: Transaction
    ) -> None:
        try:
            hook(effect)
        except Exception as outage:
            transaction.outage = outage
            with self._releasing():
                transaction.roll_back()
            raise

    def _run_when_free(
        self, statement: Callable[[Transaction], T], transaction: Transaction, *, commit: bool
    ) -> T:
        mark = transaction.mark()
        while True:
            with self.lock:
                try:
                    result = statement(transaction)
                except BaseException as error:
                    transaction.roll_back(mark)
                    if not isinstance(error, Blocked):
                        raise
                    holder = error.holder
                else:
                    if commit:
                        transaction.commit()
                    return result
            transaction.waiting_for = holder
            try:
                self._wait(transaction)
            finally:
                transaction.waiting_for = lambda: None

    def _wait(self, transaction: Transaction) -> None:
        released = threading.Event()
        with self.lock:
            holder = link = transaction.waiting_for()
            for _ in self.open:
                if (link := link and link.waiting_for()) is transaction:
                    transaction.waiting_for = lambda: None  # one victim is enough
                    raise DeadlockDetected("deadlock detected")
            self._released.append(released)
        if holder is None or effects.wait(lambda: transaction.waiting_for() is not holder):
            return
        if holder.thread == threading.get_ident():
            raise WouldBlock(
                "this call must wait for another task's open transaction, and waiting here would"
                " deadlock the event loop. Run the two in threads, or let assert_idempotent_async"
                " overlap them. A task does not join the transaction of the task that started it."
            )
        if not released.wait(LONGEST_WAIT):
            raise WouldBlock(
                f"this call waited {LONGEST_WAIT:g} seconds for another thread's open transaction."
                " A thread does not join the transaction of the thread that started it."
            )

    @contextmanager
    def _releasing(self) -> Iterator[None]:
        with self.lock:
            yield
            while self._released:
                self._released.pop().set()


def _actor() -> object:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:  # no event loop is running
        return threading.current_thread()
