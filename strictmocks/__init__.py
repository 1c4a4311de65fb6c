"""Test doubles that are as strict as the real thing."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strictmocks.contract.errors import ContractError as ContractError
    from strictmocks.contract.errors import ContractViolated as ContractViolated
    from strictmocks.contract.errors import UsageError as UsageError
    from strictmocks.contract.scopes import expect as expect
    from strictmocks.contract.scopes import scope as scope
    from strictmocks.delivery.crashes import faults as faults
    from strictmocks.delivery.dead_letters import assert_dead_letters as assert_dead_letters
    from strictmocks.delivery.dead_letters import (
        assert_dead_letters_async as assert_dead_letters_async,
    )
    from strictmocks.delivery.idempotent import assert_idempotent as assert_idempotent
    from strictmocks.delivery.idempotent import assert_idempotent_async as assert_idempotent_async
    from strictmocks.delivery.retry import assert_retryable as assert_retryable
    from strictmocks.ids import job_id as job_id
    from strictmocks.queues.arq.library import StrictArqRedis as StrictArqRedis
    from strictmocks.queues.broker import Broker as Broker
    from strictmocks.queues.bullmq.library import StrictQueue as StrictQueue
    from strictmocks.queues.rq.library import StrictRQQueue as StrictRQQueue
    from strictmocks.stores.errors import StoreError as StoreError
    from strictmocks.stores.errors import UniqueViolation as UniqueViolation
    from strictmocks.stores.indexes import Unique as Unique
    from strictmocks.stores.ledger import Ledger as Ledger
    from strictmocks.stores.projection import Projection as Projection
    from strictmocks.stores.store import Store as Store
    from strictmocks.stores.table import Table as Table
    from strictmocks.stores.watching import watch as watch

# Loaded on first use: the pytest plugin imports this package in every run.
_HOMES = {
    "ContractError": "contract.errors",
    "ContractViolated": "contract.errors",
    "UsageError": "contract.errors",
    "expect": "contract.scopes",
    "scope": "contract.scopes",
    "job_id": "ids",
    "Broker": "queues.broker",
    "StrictQueue": "queues.bullmq.library",
    "StrictRQQueue": "queues.rq.library",
    "StrictArqRedis": "queues.arq.library",
    "assert_retryable": "delivery.retry",
    "Store": "stores.store",
    "Table": "stores.table",
    "Unique": "stores.indexes",
    "UniqueViolation": "stores.errors",
    "StoreError": "stores.errors",
    "Ledger": "stores.ledger",
    "Projection": "stores.projection",
    "watch": "stores.watching",
    "assert_idempotent": "delivery.idempotent",
    "assert_idempotent_async": "delivery.idempotent",
    "assert_dead_letters": "delivery.dead_letters",
    "assert_dead_letters_async": "delivery.dead_letters",
    "faults": "delivery.crashes",
}

if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        __tracebackhide__ = True
        if name not in _HOMES:
            raise AttributeError(f"module 'strictmocks' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"strictmocks.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted(_HOMES)
