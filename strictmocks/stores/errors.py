"""The errors of a Store. Those that PostgreSQL also gives carry its SQLSTATE and its words."""

from strictmocks.contract.errors import UsageError


class StoreError(Exception):
    """A statement that PostgreSQL would refuse. It fails the transaction that it is in."""

    sqlstate = ""


class UniqueViolation(StoreError):
    """A row would share its key with another. Catching this is how a claim works."""

    sqlstate = "23505"

    def __init__(self, message: str, constraint_name: str = "") -> None:
        super().__init__(message)
        self.constraint_name = constraint_name


class NotNullViolation(StoreError):
    sqlstate = "23502"


class InFailedTransaction(StoreError):
    sqlstate = "25P02"

    def __init__(
        self,
        message: str = "current transaction is aborted, commands ignored until end of transaction"
        " block",
    ) -> None:
        super().__init__(message)


class DeadlockDetected(StoreError):
    sqlstate = "40P01"


class UndefinedColumn(StoreError, UsageError):
    sqlstate = "42703"


class InvalidConflictTarget(StoreError, UsageError):
    sqlstate = "42P10"


class WouldBlock(UsageError):
    """A statement must wait for a transaction that cannot end while it waits."""
