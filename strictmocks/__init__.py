"""Test doubles that are as strict as the real thing."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strictmocks.contract.errors import ContractError as ContractError
    from strictmocks.contract.errors import ContractViolated as ContractViolated
    from strictmocks.contract.scopes import expect as expect
    from strictmocks.contract.scopes import scope as scope

# Loaded on first use: the pytest plugin imports this package in every run.
_HOMES = {
    "ContractError": "contract.errors",
    "ContractViolated": "contract.errors",
    "expect": "contract.scopes",
    "scope": "contract.scopes",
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
