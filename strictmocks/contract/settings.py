"""The `[tool.strictmocks]` table of pyproject.toml, and what the command line adds."""

import functools
from pathlib import Path
from typing import NamedTuple

from strictmocks.contract.errors import UsageError
from strictmocks.contract.rules import did_you_mean, expand


class Run(NamedTuple):
    root: Path | None = None  # pytest's root directory; the working directory otherwise
    redis_url: str | None = None  # a real Redis for every test


run = Run()


@functools.cache
def allowed_in(directory: Path) -> frozenset[str]:
    """The rules turned off by the nearest `[tool.strictmocks]`, here or in a parent directory."""
    for folder in (directory, *directory.parents):
        path = folder / "pyproject.toml"
        # Other tools' files are not ours to parse, or to reject.
        if path.is_file() and b"strictmocks" in (content := path.read_bytes()):
            import tomllib  # not at the top: every pytest run imports this module

            try:
                table = (
                    tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("strictmocks")
                )
                if table is not None:
                    return _allowed_by(table)
            except ValueError as error:
                raise UsageError(f"{path}: {error}") from None
    return frozenset()


def _allowed_by(table: object) -> frozenset[str]:
    if not isinstance(table, dict):
        raise UsageError("[tool.strictmocks] must be a table")
    for key in table.keys() - {"allow"}:
        raise UsageError(f"[tool.strictmocks] has no key {key!r}.{did_you_mean(key, ['allow'])}")
    names = table.get("allow", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UsageError(f'allow must be a list of rule names, as in ["colon-id"], not {names!r}')
    return expand(names)
