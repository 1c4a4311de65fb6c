"""`watch`, which loads SQLAlchemy only when it is called."""

from typing import TypeVar

from strictmocks.contract.errors import UsageError
from strictmocks.contract.extras import require

__tracebackhide__ = True

E = TypeVar("E")


def watch(engine: E) -> E:
    """Apply `key-mismatch` and `lost-transaction` to a SQLAlchemy engine, sync or async.

    Its statements also become the points at which the delivery checks switch and crash. It writes
    nothing. It reads the row that a suspicious insert is about to meet, and whether a function or
    a procedure wrote.
    """
    sqlalchemy = require("sqlalchemy", extra="sql")
    from strictmocks.stores.sql.watcher import start_watching

    target = getattr(engine, "sync_engine", engine)
    if not isinstance(target, sqlalchemy.Engine):
        raise UsageError(f"watch takes a SQLAlchemy Engine or AsyncEngine, not {engine!r}")
    start_watching(target)
    return engine
