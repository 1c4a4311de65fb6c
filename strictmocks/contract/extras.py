"""Importing the optional libraries, with one clear line when that fails."""

import importlib
from types import ModuleType

from strictmocks.contract.errors import MissingDependency

__tracebackhide__ = True


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, which the extra of this name installs."""
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingDependency(
            f"{error.name} is not installed: pip install 'strictmocks[{extra}]'"
        ) from None
    if not isinstance(found, ModuleType) or found.__spec__ is None:
        raise MissingDependency(
            f"sys.modules[{module!r}] is a stand-in, and strictmocks runs the real {module}:"
            " remove that mock"
        )
    return found
